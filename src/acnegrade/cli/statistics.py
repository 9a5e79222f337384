"""The commands that give statistics: compare, evaluate and endpoints."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from acnegrade.api import functions
from acnegrade.api.arguments import with_options_of
from acnegrade.api.options import AsJson, FirstGrade, ScaleName, start_runtime
from acnegrade.errors import NOTICE
from acnegrade.settings import parse_scale, shipped_scales
from acnegrade.store.records import with_format


def compare(
    file: Annotated[Path, Argument(help="CSV, TSV, xlsx or Parquet, with a row for each photo.")],
    truth: Annotated[str, Option(help="The column of true grades.")],
    subject: Annotated[
        str | None, Option(help="The column that tells who is shown, if not `subject`.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(help="A model's column. Without it: all that hold grades.")
    ] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    resamples: Annotated[int, Option(min=100, max=100_000, hidden=True)] = 5000,
    seed: Annotated[int, Option(min=0, hidden=True)] = 0,
    as_json: AsJson = False,
) -> None:
    """Score any tools' grades against the truth, and test each pair of them."""
    from acnegrade.evaluation.comparison import compare_sheet, read_grade_sheet
    from acnegrade.evaluation.intervals import Resampling
    from acnegrade.report.headline import comparison_text

    scales = [parse_scale(scale)] if scale else list(shipped_scales().values())
    sheet = read_grade_sheet(file, truth, subject, model or (), scales, first_grade)
    result = compare_sheet(sheet, Resampling(resamples, seed))
    figures = json.dumps(with_format("comparison", result), indent=1, allow_nan=False)
    print(figures if as_json else comparison_text(result))


@with_options_of(functions.evaluate)
def evaluate(
    out: Annotated[Path, Option(help="Gets report.html and predictions.csv.")],
    as_json: Annotated[
        bool, Option("--json", help="Print the headline figures, with shares as fractions.")
    ] = False,
    **options: Any,
) -> None:
    """Test a bundle on your own graded photos, and write a report."""
    start_runtime(options["cache"] or out / "cache", bar=True)
    from acnegrade.report.evaluation import REPORT_FILE

    figures = functions.evaluate(out=out, **options)
    text, _ = figures.pop("summary"), figures.pop("predictions")
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        print(f"{text}\nReport: {out / REPORT_FILE}\n{NOTICE}")


@with_options_of(functions.endpoints)
def endpoints(
    out: Annotated[Path, Option(help="Gets the page, tables and plots.")] = Path("endpoints"),
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Give a treatment study's change from baseline and its successes, by arm."""
    from acnegrade.report.endpoints import PAGE_FILE, endpoints_text

    result = functions.endpoints(out=out, **options)
    if as_json:
        print(json.dumps(result, indent=1, allow_nan=False))
    else:
        print(f"{endpoints_text(result)}\nTables and plots: {out / PAGE_FILE}")
