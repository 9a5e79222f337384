"""A study's endpoints as a page, a folder of files, and text for the terminal."""

from collections.abc import Iterator
from pathlib import Path

from acnegrade.blocks import (
    Block,
    Cautions,
    Section,
    Table,
    align_columns,
    format_estimate,
    format_interval,
    format_number,
)
from acnegrade.errors import NOTICE, some
from acnegrade.longitudinal.imputation import IMPUTATIONS
from acnegrade.longitudinal.measures import CLINICIAN, REVIEWED, SAME_SKIN, measure_kind, rater_of
from acnegrade.report.endpoint_plots import diary_plots, plots_over_time
from acnegrade.report.endpoint_tables import (
    REASONS,
    agreement_table,
    effect_tables,
    flow_table,
    left_out_table,
    measure_name,
    next_trial_table,
    on_off_table,
    sensitivity_tables,
)
from acnegrade.report.publishing import publish
from acnegrade.report.reviewed_tables import summary_sentences
from acnegrade.report.schedule import schedule_table
from acnegrade.store.records import Record, write_record

FIGURES_FILE = "endpoints.json"
PAGE_FILE = "endpoints.html"
FILES_FOLDER = "paper"
NAMES = (FIGURES_FILE, PAGE_FILE)
MOST_NOTICES = 20
WHOSE = {CLINICIAN: " by the clinicians", REVIEWED: " after review", "": ""}
COMPARED = {
    "parallel": "At each visit, the change from baseline was compared between arms by least "
    "squares, with the terms that each table names and robust (HC3) standard errors. Adjusted "
    "changes are at the terms' means. Shares have Wilson's interval. Their differences have "
    "Newcombe's interval or, with covariates, that of such a regression.",
    "split_face": "At each visit, the two sides were compared within each subject: the difference "
    "between their changes, or between their successes, was fitted by least squares with the terms "
    "that each table names and robust (HC3) standard errors. Shares have Wilson's interval. "
    "Nothing allows for a treatment that also acts on the other side.",
}
IMPUTED = (
    "All randomised subjects were analysed in the arm that they were given. Missing values were "
    f"imputed {IMPUTATIONS} times by chained Bayesian linear regressions on the arm, the other "
    "visits and the covariates, as far as the trial's size allowed, and the results were pooled by "
    "Rubin's rules. Grades were also imputed from the count, and rounded. This assumes that "
    "values are missing at random, given those that were seen."
)
ON_OFF = (
    "Each person was compared with themselves. An unbroken run of visits under one treatment is a "
    "period, and the periods' means were compared by least squares, which for two treatments is "
    "Student's t-test. Intervals are 95%, and p-values are two-sided and not adjusted. Nothing "
    "allows for an effect that lasts into the next period, or for a steady trend."
)


def write_endpoints(result: Record, out: Path) -> None:
    write_record(out / FIGURES_FILE, "endpoints", result)
    title = f"endpoints of {Path(result['table']).name}"
    drawn = ["the model's training set"] * result["synthetic"]
    publish(
        title,
        lambda _: _sections(result),
        drawn,
        out / PAGE_FILE,
        out / FILES_FOLDER,
        "endpoints.html",
    )


def endpoints_text(result: Record) -> str:
    parts = ["The model learnt from SYNTHETIC photos.\n"] * result["synthetic"]
    parts.append(f"{result_sentence(result)} {_verdict(result)}".strip() + "\n")
    parts += [f"{text}\n" for text in _sources(result)]
    for table in (*_main_tables(result), *_further_tables(result)):
        rows = [list(map(str, row)) for row in table.cells]
        parts += [f"{table.caption}\n{align_columns([table.header, *rows])}"] if rows else []
    return "\n".join([*parts, *_notices(result), f"Intervals are 95%. {NOTICE}"])


def result_sentence(result: Record) -> str:
    """Give the result of the primary endpoints, or else of the first count and the first grade."""
    if result["design"] == "on_off":
        first = [row for row in result["effects"] if row["difference"]][:1]
        if not first:
            return "No subject has values both on and off a treatment."
        who = f"For subject {first[0]['subject']}" + ", the first in the table" * (
            len({r["subject"] for r in result["effects"]}) > 1
        )
        return f"{who}, {_clause(first[0], f'the {_in_words(first[0])}', result)}."
    visit = result["primary_visit"]
    rows = [
        row
        for measure in result["headline"]
        for row in result["success" if measure_kind(measure) == "grade" else "change"]
        if (row["measure"], row["visit"]) == (measure, visit)
    ]
    clauses = []
    for row in [row for row in rows if row["difference"]] or rows:
        what = f"the change in the {_in_words(row)}"
        if "share" in row:
            share = (
                "IGA success" if result["success_is"] == "iga" else "the share two grades better"
            )
            what = share + WHOSE[rater_of(row["measure"])]
        clauses.append(_clause(row, what, result))
    sides = 2 if result["design"] == "split_face" else 1
    subjects = sum(result["arms"].values()) // sides
    analysed, imputed = (
        [sum(row[key] for row in rows if row["measure"] == name) for name in result["headline"]]
        for key in ("subjects", "imputed")
    )
    if (fewest := min(analysed)) < sum(result["arms"].values()):
        who = f"only {fewest // sides} of {subjects} subjects"
    else:
        values = f"{max(imputed)} {'sides ' * (sides - 1)}with imputed values"
        who = f"all {subjects} subjects" + f" ({values})" * any(imputed)
    return f"At {visit}, in {who}, {'; '.join(clauses) or 'nothing could be estimated'}."


def _in_words(row: Record) -> str:
    name, _, rater = measure_name(row["measure"]).lower().partition(", ")
    return f"clinicians' {name}" if rater == "clinician" else f"{name} {rater}".strip()


def _clause(row: Record, what: str, result: Record) -> str:
    kind, unit = ("percent", " percentage points") if "share" in row else ("amount", "")
    if not (difference := row["difference"]):
        level = row.get("share") or row.get("adjusted")
        return (
            f"{what} was {format_estimate(level, kind)}{' percent' * bool(unit)} with {row['arm']}"
        )
    is_lower = difference["value"] < 0
    size = (
        f"{format_number(abs(difference['value']), kind)}{unit} {'lower' if is_lower else 'higher'}"
    )
    how_sure = "too few subjects for an interval"
    if difference["low"] is not None:
        p = format_number(row["p"], "p")
        interval = f"95% interval of the difference {format_interval(difference, kind)}"
        how_sure = f"{interval}, p {p}" if "<" in p else f"{interval}, p = {p}"
    return f"{what} was {size} with {row['arm']} than with {result['control']} ({how_sure})"


def _sections(result: Record) -> Iterator[Section]:
    def section(title: str, *blocks: Block, summary: str = "") -> Section:
        kept = [b for b in blocks if b and (not isinstance(b, Table) or b.rows)]
        return Section(title, kept, result["synthetic"], summary)

    is_on_off, notices = result["design"] == "on_off", _notices(result)
    plots = diary_plots(result) if is_on_off else [plots_over_time(result)]
    cautions = [Cautions("Notices", notices)] if notices else []
    said = result_sentence(result), _verdict(result), *_sources(result)
    yield section("Result", *said, *plots, *_main_tables(result), *cautions)
    yield section(
        "Further analyses", *_further_tables(result), summary="How far the result can be relied on."
    )
    if not is_on_off:
        others = effect_tables(result, at_primary=False)
        yield section("Other visits", *others, summary="The same comparisons at each visit.")
    missing = flow_table(result.get("flow", ())), left_out_table(result["left_out"])
    yield section("Missing values", *missing, summary="Who was left out, and why.")
    yield section("Methods", *_methods(result), summary="The analysis, in words for a paper.")


def _main_tables(result: Record) -> list[Table]:
    if result["design"] == "on_off":
        return [on_off_table(result)]
    return effect_tables(result, at_primary=True)


def _further_tables(result: Record) -> list[Table]:
    if result["design"] == "on_off":
        return [agreement_table(result, "the changes from one period to the next")]
    agreement = agreement_table(result, f"the change at {result['primary_visit']}")
    return [
        *sensitivity_tables(result),
        agreement,
        next_trial_table(result),
        schedule_table(result),
    ]


def _verdict(result: Record) -> str:
    """Say for each arm whether all primary endpoints differ from the control's."""
    several = len(result.get("headline", ())) > 1
    holm = ", after Holm's correction for the arms" * (len(result.get("primary", ())) > 1)
    return " ".join(
        f"The primary test of {row['arm']} against {result['control']} is "
        f"{'' if row['all_significant'] else 'not '}significant ({'largest ' * several}p{holm}: "
        f"{format_number(row['p'], 'p')})."
        for row in result.get("primary", ())
    )


def _sources(result: Record) -> list[str]:
    """Say which values are not the model's own."""
    review = " ".join(summary_sentences(result["review"])) if result.get("review") else ""
    return list(filter(None, [result.get("edited"), review]))


def _methods(result: Record) -> Iterator[str]:
    if result["design"] == "on_off":
        yield ON_OFF
    else:
        yield COMPARED[result["design"]]
        if any(row["imputed"] for row in result["change"]):
            yield IMPUTED
        named = "; ".join(map(measure_name, result["headline"]))
        yield "Intervals are 95%, and p-values are two-sided. " + (
            f"The primary endpoints, at {result['primary_visit']}, were: {named}. Each had to be "
            "significant at 5%. All other p-values are not adjusted for their number."
            if result["primary"]
            else "No endpoint was named as primary, and no p-value is adjusted for the number of "
            "arms, visits or measures."
        )
    if SAME_SKIN in result["measures"]:
        yield (
            "The same skin count is the baseline's count plus the change on the skin that both "
            "photos show. Where they did not register, it is the plain count."
        )
    if result["bundles"]:
        yield f"The photos were graded by the bundle {some(result['bundles'])}."
    deferred = "were kept" if result["deferred_are_kept"] else "count as missing in its measures"
    grades = ", ".join(f"{name} {number}" for number, name in enumerate(result["scale"] or ()))
    yield (
        f"Visits that a model deferred {deferred}. Visits with other views than the subject's "
        "usual ones count as missing. A count whose `coverage` is a sum of views has their overlap "
        "twice." + f" In means and changes, the grades are numbered {grades}." * bool(grades)
    )


def _notices(result: Record) -> list[str]:
    """List the first few notices, and whose values are missing."""
    lines: list[str] = result["notices"][:MOST_NOTICES]
    if rest := result["notices"][MOST_NOTICES:]:
        lines.append(f"{len(rest)} more notices are in endpoints.json.")
    # What the model deferred and a reader then reviewed is missing only from the model's own.
    is_reviewed = any(name.startswith(REVIEWED) for name in result["measures"])
    left = [
        row
        for row in result["left_out"]
        if not (is_reviewed and row["reason"] == "deferred") or any(map(rater_of, row["measures"]))
    ]

    def named_visit(row: Record) -> str:
        has_some = row["reason"] == "no_value" and len(row["measures"]) < len(result["measures"])
        return f"{row['subject']} at {row['visit']}" + " (for some measures)" * has_some

    for reason, words in REASONS.items():
        if visits := [named_visit(row) for row in left if row["reason"] == reason]:
            lines.append(f"{words}: {some(visits)}.")
    if any(row["reason"] == "deferred" for row in left):
        lines.append("Deferred visits count as missing. --keep-deferred shows whether it matters.")
    thin = [r for r in result.get("change", ()) if r["subjects"] < result["arms"][r["arm"]]]
    if named := list(dict.fromkeys(f"{row['measure']} at {row['visit']}" for row in thin)):
        lines.append(f"Too few values to impute from, so only completers count: {some(named)}.")
    return lines
