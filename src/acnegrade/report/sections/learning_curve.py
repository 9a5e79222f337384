"""How many labels are enough: accuracy against graded photos, and against boxed ones."""

from collections.abc import Iterator

from acnegrade.pages.blocks import Block, Plot, Table, cell
from acnegrade.pages.numbers import heading
from acnegrade.report.figures import GREY, bands
from acnegrade.report.study_results import StudyResults
from acnegrade.store.records import Record, read_record

CURVE_FILE = "learning_curve.json"
SERIES = {"graded": "Graded photos, with no boxes", "boxed": "Boxed photos, beside all grades"}


def learning_curve(results: StudyResults) -> Iterator[Block]:
    curve = read_record(results.path("learning_curve") / CURVE_FILE, "learning_curve")
    yield curve_plot(curve)
    rows = (
        {
            "Labels": SERIES[point["labels"]],
            "Photos": point["photos"],
            **{
                heading(metric): cell(point.get(metric), metric) for metric in ("accuracy", "kappa")
            },
        }
        for point in curve["points"]
    )
    yield Table.from_rows("learning_curve", "The points of the learning curve.", rows)


def curve_plot(curve: Record) -> Plot:
    series: dict[str, dict[int, Record]] = {}
    for point in curve["points"]:
        series.setdefault(SERIES[point["labels"]], {})[point["photos"]] = point["accuracy"]
    caption = (
        f"The model {curve['model']}, trained again on fewer labels, and scored on the same "
        f"{curve['tested']} test {curve['unit']}s each time. The 95% intervals cover the chance in "
        "who was tested, and not in which photos were drawn for training."
    )
    figure = bands(series, "Photos to learn from", heading("accuracy"))
    figure.axes[0].axhline(100 * curve["baseline"], color=GREY, linewidth=1)
    return Plot("learning_curve", f"{caption} The line is for the commonest grade.", figure)
