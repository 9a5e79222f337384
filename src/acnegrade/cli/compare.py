"""`acnegrade compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from acnegrade.cli.options import AsJson, FirstGrade, ScaleName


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
    from acnegrade.config.files import scale_from, with_shipped
    from acnegrade.evaluation.bootstrap import Resampling
    from acnegrade.evaluation.comparison import compare_sheet
    from acnegrade.evaluation.grade_sheet import read_grade_sheet
    from acnegrade.report.headline import comparison_text
    from acnegrade.scale import Scale
    from acnegrade.store.records import stamped

    scales = (
        [scale_from(scale)] if scale else [Scale(**s) for s in with_shipped()["scales"].values()]
    )
    sheet = read_grade_sheet(file, truth, subject, model or (), scales, first_grade)
    result = compare_sheet(sheet, Resampling(resamples, seed))
    figures = json.dumps(stamped("comparison", result), indent=1, allow_nan=False)
    print(figures if as_json else comparison_text(result))
