"""A study's endpoints as a page, a folder of files, and text for the terminal."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from acnegrade.blocks import Block, Cautions, Plot, Section, Table
from acnegrade.errors import NOTICE, some
from acnegrade.longitudinal.visit_sheet import measure_kind
from acnegrade.report.endpoint_blocks import (
    REASONS,
    agreement,
    by_arm,
    change_table,
    diary,
    flow_table,
    label,
    left_out,
    on_off,
    percent_change,
    success_table,
)
from acnegrade.report.headline import aligned
from acnegrade.report.publishing import publish
from acnegrade.store.records import Record, write_record

# MERGED treatment.outline: What the page of endpoints says, and the part of it that the terminal shows.

MOST_DIARIES = 12
MOST_NOTICES = 20
PARALLEL = (
    "At each visit, the change from baseline was compared between arms by analysis of covariance, "
    "with the baseline value as the covariate, in the subjects who had both values. Adjusted "
    "changes are at the mean baseline. Shares have Wilson's interval, and their differences have "
    "Newcombe's interval and Fisher's exact test. Intervals are 95%, and p-values are two-sided "
    "and not adjusted for the number of arms, visits or measures."
)
ON_OFF = (
    "Each person was compared with themselves. An unbroken run of visits under one treatment is a "
    "period, and the periods' means were compared by least squares, which for two treatments is "
    "Student's t-test. Intervals are 95%, and p-values are two-sided and not adjusted. Nothing "
    "allows for an effect that lasts into the next period, or for a steady trend."
)


def headline(result: Record) -> list[Table]:
    control = result["control"]
    if result["design"] == "on_off":
        between = "the changes from one period to the next"
        found = [on_off(result["effects"], control)]
        found += [agreement(result["agreement"], between)]
    else:
        visit = result["primary_visit"]
        change, success, flow = (
            [row for row in result[key] if row["visit"] == visit]
            for key in ("change", "success", "flow")
        )
        found = [
            change_table(change, control),
            percent_change(change, control),
            success_table(success, result["success_is"]),
            agreement(result["agreement"], f"the change at {visit}"),
            flow_table(flow),
        ]
    return [table for table in found if table.rows]


def notices(result: Record) -> list[str]:
    """The first few, and who is left out."""
    lines: list[str] = result["notices"][:MOST_NOTICES]
    if rest := result["notices"][MOST_NOTICES:]:
        lines.append(f"{len(rest)} more notices are in endpoints.json.")
    if left := result["left_out"]:
        named = {
            reason: [
                f"{row['subject']} at {row['visit']}" for row in left if row["reason"] == reason
            ]
            for reason in REASONS
        }
        lines += [
            f"Left out ({reason.replace('_', ' ')}): {some(subjects)}."
            for reason, subjects in named.items()
            if subjects
        ]
    if any(row["reason"] == "deferred" for row in left):
        lines.append("Deferred visits are left out. --keep-deferred shows whether that matters.")
    return lines


def sections(result: Record) -> Iterator[Section]:
    def section(title: str, *blocks: Block) -> Section:
        kept = [b for b in blocks if b and (not isinstance(b, Table) or b.rows)]
        return Section(title, kept, result["synthetic"])

    control, told = result["control"], notices(result)
    cautions = [Cautions("Notices", told)] if told else []
    if result["design"] == "on_off":
        yield section("On and off the treatment", *headline(result), *_diaries(result), *cautions)
        yield section("Who is left out", left_out(result["left_out"]))
    else:
        yield section("Over time", _over_time(result))
        yield section(f"At {result['primary_visit']}", *headline(result), *cautions)
        yield section(
            "At every visit",
            change_table(result["change"], control, "change_by_visit"),
            percent_change(result["change"], control, "percent_change_by_visit"),
            success_table(result["success"], result["success_is"], "success_by_visit"),
        )
        by_visit = flow_table(result["flow"], "flow_by_visit")
        yield section("Who is left out", by_visit, left_out(result["left_out"]))
    deferred = "were kept" if result["deferred_are_kept"] else "were left out of its measures"
    yield section(
        "Methods",
        ON_OFF if result["design"] == "on_off" else PARALLEL,
        f"Visits that a model deferred {deferred}. Visits with other views than the subject's "
        "usual ones were left out. A count that adds several views counts their overlap twice. "
        "Grades are numbered from 0.",
    )


def _over_time(result: Record) -> list[Plot]:
    def series(rows: Sequence[Record], measure: str, key: str) -> dict[str, dict[str, Record]]:
        measured = [row for row in rows if row["measure"] == measure and row[key]]
        return {a: {r["visit"]: r[key] for r in measured if r["arm"] == a} for a in result["arms"]}

    found, visits = [], result["visits"]
    for measure in result["measures"]:
        words = label(measure)
        if measure_kind(measure) == "grade":
            what = "IGA success" if result["success_is"] == "iga" else "Two grades better"
            figure = by_arm(series(result["success"], measure, "share"), visits, f"{what}, %", 100)
            figure.axes[0].set_ylim(-3, 103)
            caption = f"{words}: the share of successes as observed, with 95% intervals."
            found.append(Plot(f"success_{measure}", caption, figure))
        else:
            changes = series(result["change"], measure, "adjusted")
            caption = f"{words}: change from baseline, adjusted for baseline, with 95% intervals."
            name = "change_" + re.sub(r"[^\w-]", "_", measure)
            found.append(Plot(name, caption, by_arm(changes, visits, f"Change in {words.lower()}")))
    return found


def _diaries(result: Record) -> Iterator[Block]:
    people = [(s, list(group)) for s, group in groupby(result["course"], lambda p: p["subject"])]
    arms = list(dict.fromkeys([result["control"], *(point["arm"] for point in result["course"])]))
    diaries = [
        (s, points, m)
        for s, points in people
        for m in result["measures"]
        if any(m in p["values"] for p in points)
    ]
    yield [
        Plot(
            f"diary_{number}",
            f"{label(measure)} of subject {subject}. A line is the mean of a period.",
            diary(points, measure, arms, label(measure)),
        )
        for number, (subject, points, measure) in enumerate(diaries[:MOST_DIARIES], start=1)
    ]
    if diaries[MOST_DIARIES:]:
        yield f"Only the first {MOST_DIARIES} plots are drawn. Choose subjects with --where."


# MERGED treatment.writing: A study's endpoints as a folder of files, and as text.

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
