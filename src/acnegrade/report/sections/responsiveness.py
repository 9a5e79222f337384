"""Whether a model's count follows the lesions that are grafted onto a photo, and not the light."""

from collections.abc import Iterator

from acnegrade.blocks import Block, Cautions, Cell, NamedRow, Table, cell, worst_first
from acnegrade.report.findings import responsiveness_findings
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record
from acnegrade.text import counted

COPIES = {"plain": "", "grafted": ", grafted", "dark": ", darkened", "relit": ", relit"}


def responsiveness_blocks(results: CohortResults) -> Iterator[Block]:
    if not (models := results.responsiveness):
        return
    first = next(iter(models.values()))
    source = "They were cut from other test photos, and never trained on."
    if drawn := first["drawn"]:
        source = f"{'They' if drawn == first['photos'] else 'Some'} were drawn, for want of boxes."
    yield (
        f"{first['grafts']} lesions were grafted onto the smooth skin of "
        f"{counted(first['photos'], 'test photo')}, and onto the same skin darkened. {source} "
        "Each photo was also relit: dimmer, tinted and shaded on one side."
    )
    if not all(scores["is_score"] for scores in models.values()):
        yield "A good count takes up 100% of the grafts, and is otherwise unchanged."
    for is_score, what in enumerate(["count", "score"]):
        rows = (_row(name, s, what) for name, s in models.items() if s["is_score"] == is_score)
        yield Table.from_rows(f"responsiveness_{what}", f"The {what} of changed photos.", rows)
    if any(scores["is_score"] for scores in models.values()):
        yield "A score has no unit, so it can only be asked to rise, and not by how much."
    findings = (f for name, s in models.items() for f in responsiveness_findings(s, name))
    yield Cautions("Where it falls short", worst_first(findings))
    yield (
        "Grafts lie apart on smooth skin, and a model may have trained on grafts and darkened skin "
        "of the same make. So it may follow real lesions, and real dark skin, less well."
    )


def _row(name: str, scores: Record, what: str) -> NamedRow:
    row: dict[str, str | Cell] = {"Model": name}
    for skin, words in {"own": "", "dark": " on darkened skin"}.items():
        if scores["is_score"]:
            row[f"Rises with grafts{words}"] = f"{scores['rose'][skin]} of {scores['photos']}"
        else:
            row[f"Grafts counted{words}, %"] = cell(scores["counted"][skin], "percent")
    return row | {
        f"Mean {what}{words}": cell(scores["means"][key]) for key, words in COPIES.items()
    }
