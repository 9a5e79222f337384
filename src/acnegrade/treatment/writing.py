"""A study's endpoints as a folder of files, and as text."""

from pathlib import Path

from acnegrade.errors import NOTICE
from acnegrade.report.headline import aligned
from acnegrade.report.publishing import publish
from acnegrade.store.records import Record, write_record
from acnegrade.treatment.outline import headline, notices, sections

FIGURES_FILE = "endpoints.json"
PAGE_FILE = "endpoints.html"
FILES_FOLDER = "paper"
NAMES = (FIGURES_FILE, PAGE_FILE)


def write_endpoints(result: Record, out: Path) -> None:
    write_record(out / FIGURES_FILE, "endpoints", result)
    title = f"endpoints of {Path(result['table']).name}"
    drawn = ["the model's training set"] * result["synthetic"]
    publish(title, lambda _: sections(result), drawn, out / PAGE_FILE, out / FILES_FOLDER)


def endpoints_text(result: Record) -> str:
    parts = ["The model learnt from SYNTHETIC photos.\n"] * result["synthetic"]
    for table in headline(result):
        rows = [list(map(str, row)) for row in table.cells]
        parts.append(f"{table.caption}\n{aligned([table.header, *rows])}")
    return "\n".join([*parts, *notices(result), f"Intervals are 95%. {NOTICE}"])
