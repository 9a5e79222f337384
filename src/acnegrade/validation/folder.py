"""The files that an evaluation writes. Its folder may hold the user's own files too."""

from pathlib import Path

from acnegrade.errors import UserError
from acnegrade.store.atomic import remove
from acnegrade.store.records import read_record

REPORT_FILE = "report.html"
REPORT_FOLDER = "report"
PREDICTIONS_FILE = "predictions.csv"
STATISTICS_FILE = "statistics.json"
FIGURES_FILE = "evaluation.json"
WRITTEN = (REPORT_FILE, REPORT_FOLDER, PREDICTIONS_FILE, STATISTICS_FILE, FIGURES_FILE)


def holds_evaluation(folder: Path) -> bool:
    try:
        read_record(folder / FIGURES_FILE, "evaluation")
    except (UserError, OSError):
        return False
    return True


def require_free(out: Path) -> None:
    taken = [out / name for name in WRITTEN if (out / name).exists()]
    if taken and not holds_evaluation(out):
        raise UserError(
            f"{taken[0]}: is not from `acnegrade evaluate`, and would be replaced. Choose another "
            "--out."
        )


def remove_evaluation(folder: Path) -> None:
    for name in WRITTEN:
        remove(folder / name)
        remove(folder / f".partial-{name}")
