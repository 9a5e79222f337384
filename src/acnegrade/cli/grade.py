"""The commands that use a bundle: grade and export."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import fill
from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from acnegrade.api.options import (
    Baseline,
    BundleFolder,
    ColumnPairs,
    ConfigFiles,
    DateFormat,
    Device,
    OneFold,
    RealValues,
    VisitOrder,
    Where,
    parse_columns,
    parse_conditions,
    parse_timing,
    start_runtime,
)
from acnegrade.cohorts.discovery import passed_over, passed_over_notices
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import NOTICE
from acnegrade.features.regions import REGIONS
from acnegrade.inference.counting import Protocol
from acnegrade.inference.grade import Grade
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.inference.guards import DOUBTS, REFUSALS, REMEDIES
from acnegrade.inference.language_model import LanguageModel
from acnegrade.inference.routing import main_cause
from acnegrade.report.course import COURSE_PAGE, COURSE_PICTURES
from acnegrade.report.grade_folder import GRADES_FILE, grade_into
from acnegrade.report.review import REVIEW_FOLDER
from acnegrade.text import counted

SOME_UNGRADED = 3
# What whoever runs the command can do about a cause.
FOR_THE_SITE = {
    "unreadable": "Copy it again, or save it as a JPEG.",
    "close_up": "To grade close-ups, teach the model yours with `acnegrade finetune`.",
    "shift": "If your usual photos look so, teach the model your camera with `acnegrade adapt`.",
    "beyond_site": "Have a clinician grade it, and recalibrate with worse cases too.",
    "wide_set": "Have a clinician choose among them.",
}


def grade(
    bundle: BundleFolder,
    paths: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    out: Annotated[Path, Option(help="Gets grades.csv.")],
    table: Annotated[
        Path | None, Option(help="With the columns image, subject and maybe visit, date and view.")
    ] = None,
    column: ColumnPairs = None,
    where: Where = None,
    visits: VisitOrder = None,
    date_format: DateFormat = None,
    baseline: Baseline = None,
    real: RealValues = None,
    split_face: Annotated[
        bool, Option("--split-face", help="Keep the sides apart, in a table that has no arms.")
    ] = False,
    leave_out: Annotated[
        list[str] | None, Option(help=f"A region that does not count: {', '.join(REGIONS)}.")
    ] = None,
    count_outside: Annotated[
        bool, Option("--count-outside", help="Count the neck, ears, lips and eyes too.")
    ] = False,
    mirrored: Annotated[
        bool, Option("--mirrored", help="The photos are mirror images, as some selfies are.")
    ] = False,
    review: Annotated[bool, Option("--review", help="Write a page that needs no server.")] = False,
    fold: OneFold = None,
    routing: Annotated[Path | None, Option(help="Your own routing rules and wording.")] = None,
    llm_url: Annotated[
        str | None, Option(help="An OpenAI-compatible endpoint, to word the messages.")
    ] = None,
    llm_model: Annotated[str | None, Option(help="The language model's name there.")] = None,
    device: Device = "auto",
    cache: Annotated[
        Path | None, Option(envvar="ACNEGRADE_CACHE", help="Without it: cache/ in --out.")
    ] = None,
    configfile: ConfigFiles = None,
) -> None:
    """Grade new photos, for research: it is no diagnosis. Exits with 3 if some got no grade."""
    runtime = start_runtime(cache or out / "cache", device, bar=True)
    if bool(llm_url) != bool(llm_model):
        raise BadParameter("--llm-url and --llm-model go together.")
    if (where or visits or date_format or baseline or split_face) and not table:
        raise BadParameter(
            "--where, --visits, --date-format, --baseline and --split-face need --table."
        )
    language_model = LanguageModel(llm_url, llm_model) if llm_url and llm_model else None
    withdrawn = find_withdrawn(filter(None, [bundle, *paths, table, out]), configfile or ())
    opened, protocol = (
        open_for_grading(bundle),
        Protocol(tuple(leave_out or ()), count_outside, mirrored),
    )
    grader = Grader(opened, runtime, fold, routing, language_model, protocol=protocol)
    column, date = _without_date(column or [])
    columns, chosen = parse_columns(column), parse_conditions(where)
    stated = parse_timing(visits, date_format, baseline)
    grades = grade_into(
        out,
        grader,
        paths,
        table,
        columns,
        review,
        withdrawn,
        chosen,
        stated,
        date,
        split_face,
        real or (),
    )
    ungraded = [grade for grade in grades if grade.grade is None]
    for result in ungraded[:10]:
        print(f"No grade for {result.image}, as {result.reason}.")
    tally = ", ".join(f"{n} {status}" for status, n in Counter(g.status for g in grades).items())
    print(f"{counted(len(grades), 'photo')}: {tally}. See {out / GRADES_FILE}")
    for notice in passed_over_notices(passed_over(paths, out)):
        print(notice)
    if (out / COURSE_PAGE).exists() and table:
        print(f"Each subject's course: {out / COURSE_PAGE}")
    if any(out.glob(COURSE_PICTURES)):
        print(f"{out} now holds pictures of faces. Protect it as you protect the photos.")
    if review:
        print(f"Review page: {out / REVIEW_FOLDER / 'index.html'}")
    print(f"To check and correct the grades: acnegrade review {shlex.quote(str(out))}")
    for line in _causes(grades):
        print(line)
    if grader.bundle.config.synthetic:
        print("This model learnt from SYNTHETIC photos.")
    print(NOTICE)
    raise Exit(SOME_UNGRADED if ungraded else 0)


def export(
    bundle: BundleFolder,
    out: Annotated[Path, Option(help="A new folder, for the export.")],
    precision: Annotated[
        Literal["fp32", "int8"] | None,
        Option(
            help="Of the encoders. int8 is smaller and faster, and changes a few grades.",
            show_default="the bundle's own",
            case_sensitive=False,
        ),
    ] = None,
) -> None:
    """Write a bundle whose networks are ONNX. It grades with no torch and no network."""
    runtime = start_runtime(None, "cpu", bar=True)
    from acnegrade.inference.exporting import export_bundle
    from acnegrade.inference.packing import new_bundle
    from acnegrade.report.bundle_cards import write_exported_card

    original = open_for_grading(bundle)
    with new_bundle(out) as folder:
        change = write_exported_card(original, export_bundle(original, folder, runtime, precision))
    megabytes = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
    outcome = change or "It gives the original's answers on its probe."
    print(f"Exported to {out} ({megabytes:,.0f} MB). {outcome}")


def _causes(grades: Iterable[Grade]) -> Iterator[str]:
    """Say why photos were not simply graded, the commonest cause first, and what to do."""
    reasons = REFUSALS | DOUBTS | {"unreadable": "the file is missing or cannot be read"}
    causes = Counter((g.status, main_cause(g)) for g in grades if g.status != "graded")
    for (status, cause), photos in causes.most_common():
        outcome = "deferred" if status == "deferred" else "with no grade"
        remedy = " ".join(filter(None, [REMEDIES.get(cause), FOR_THE_SITE.get(cause)]))
        line = f"{counted(photos, 'photo')} {outcome}, as {reasons[cause]}. {remedy}"
        yield fill(line, 100, subsequent_indent="  ")


def _without_date(pairs: list[str]) -> tuple[list[str], str | None]:
    """Return the other values of --column, and the name that `date=NAME` gives."""
    dates = [pair for pair in pairs if pair.partition("=")[0].strip().lower() == "date"]
    if len(dates) > 1:
        raise BadParameter("`date` is given twice.", param_hint="--column")
    name = dates[0].partition("=")[2].strip() if dates else None
    return [pair for pair in pairs if pair not in dates], name
