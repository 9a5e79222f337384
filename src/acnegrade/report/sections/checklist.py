"""The items of TRIPOD+AI and CLAIM, each with its place in this report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from acnegrade.blocks import Block, Section, Table, number_blocks

AUTHORS = "The authors' to write."


def checklist_blocks(
    sections: Sequence[Section], cohorts: Sequence[str], trained: bool
) -> Iterator[Block]:
    """Tabulate the items. The models of the `cohorts` were `trained` here, or came as bundles."""
    titles = {section.title: f"section-{n}" for n, section in enumerate(sections, start=1)}
    numbered = number_blocks(sections)
    links = titles | {label: label.lower().replace(" ", "-") for label in numbered.values()}

    def places(key: str) -> list[str]:
        if key[0].isupper():
            return [title for title in titles if title.startswith(key)]
        names = {f"{cohort}_{key}" for cohort in cohorts}
        return [label for (_, name), label in numbered.items() if name in names]

    yield (
        "The wording is short, and this project's own, so go by the guidelines themselves when "
        "you submit. Only you can say what the last column asks for."
    )
    text = Path(__file__).with_name("checklist.yaml").read_text(encoding="utf-8")
    for name, guideline in yaml.safe_load(text).items():
        rows = []
        for number, item in guideline["items"].items():
            keys = item.get("in", ()) if trained else item.get("bundles", item.get("in", ()))
            where = [place for key in keys for place in places(key)]
            left = item.get("add", "") if where else AUTHORS
            rows.append([str(number), item["asks"], "; ".join(where), left])
        header = ["Item", "What it asks for", "Where it is", "What is left"]
        yield Table(name, guideline["title"], header, rows, links=links)
