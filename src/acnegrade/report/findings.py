"""What limits the meaning of a result, and how grave it is, for the terminal, report and card."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from statistics import mean
from typing import NamedTuple

import numpy as np

from acnegrade.blocks import in_percent, model_label, number, span, with_span
from acnegrade.cohorts.audit import doubts, findings
from acnegrade.evaluation.bootstrap import FEWEST_SUBJECTS
from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.report.results import BundleResults, CohortResults, StudyResults
from acnegrade.report.written_card import UNKNOWN_TONE
from acnegrade.scale import first_severe
from acnegrade.store.records import Record
from acnegrade.store.tables import read_facts

# MERGED report.alarms: What must stand beside a score wherever it is shown: in the terminal, the report and the card.

NO_TEST = (
    "There is no test: the given splits put the subject or a duplicate of every test photo into "
    "training. Correct them, or set the cohort's `splits: drawn`."
)


def always(scores: Record, grades: Sequence[str]) -> str:
    """The baseline's name."""
    return f"always saying {grades[scores['baseline']['grade']]}"


def baseline_score(scores: Record, grades: Sequence[str]) -> str:
    accuracy = scores["baseline"]["metrics"]["accuracy"]["value"]
    return f"{always(scores, grades)} gives {number(accuracy, 'accuracy')}%"


def with_leaked(statistics: Record, model: str) -> str:
    """What stands beside a model's score where some test photos are leaked."""
    if not (scores := statistics["with_leaked"]) or not statistics["test"]:
        return ""
    return (
        f"Left out as leaked, because their subject or a duplicate was trained on: "
        f"{scores['photos'] - statistics['test']['photos']} of the {scores['photos']} photos that "
        "the given splits name for testing. With them, as papers on these splits count, the "
        f"accuracy is {in_percent(scores['models'][model]['metrics']['accuracy'])}."
    )


def alarms(statistics: Record, models: Iterable[str]) -> Iterator[str]:
    """Yield a warning for each alarming figure in a cohort's statistics."""
    yield from untaught_grades(statistics)
    if not statistics["test"]:
        yield NO_TEST
        return
    labels = {name: model_label(name, statistics) for name in models}
    yield from score_alarms(statistics["test"], statistics["scale"]["grades"], labels)


def untaught_grades(statistics: Record) -> Iterator[str]:
    for grade, folds in statistics["untaught"].items():
        some = len(folds) < len({part["fold"] for part in statistics["characteristics"]} - {None})
        where = f" in fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}" * some
        yield (
            f"No training photo{where} is {grade}. A model cannot learn that grade, and may give "
            "such a face another one, with no flag."
        )


def score_alarms(scores: Record, grades: Sequence[str], labels: Mapping[str, str]) -> Iterator[str]:
    """Of any graders' scores on the same photos. The `labels` say what to call each."""
    if (subjects := scores["subjects"]) < FEWEST_SUBJECTS:
        yield (
            f"Test subjects: only {subjects}. That is too few to judge a model by, and to give "
            "most figures an interval."
        )
    for name, label in labels.items():
        is_said = subjects < FEWEST_SUBJECTS and scores["baseline"]["gains"][name]["value"] > 0
        if (text := shortfall(scores, grades, name)) and not is_said:
            yield f"{label} {text}"


def shortfall(scores: Record, grades: Sequence[str], model: str) -> str:
    """What to say after its name, unless it clearly beats the baseline."""
    gain = scores["baseline"]["gains"][model]
    if gain["low"] > 0:
        return ""
    verdict = "is not clearly better than" if gain["value"] > 0 else "does not beat"
    difference = with_span(gain, "accuracy")
    return f"{verdict} {always(scores, grades)}: the difference in accuracy is {difference} points."


# MERGED report.limits: What a model's own results say against it, and how grave each thing is.

SMALL_GROUP = 10
SMALL_TEST = 30
POOR_RECALL = 0.6
NOTABLE_LESIONS, NOTABLE_BIAS = 2, 0.1  # of a count's mean error: in all, and as a share of it


class Rank(IntEnum):
    VOID = 0  # the scores do not show what they seem to
    HARM = 1  # a patient who needs care may not get it
    WEAK = 2  # the model is poor at something else
    FLATTERED = 3  # the scores may be too high
    UNSURE = 4  # the data are too few to tell
    NOTE = 5


class Limit(NamedTuple):
    rank: Rank
    text: str
    share: float = 0  # how much it touches, from 0 to 1, which orders those of one rank


def worst_first(limits: Iterable[Limit]) -> list[str]:
    return [limit.text for limit in sorted(limits, key=lambda limit: (limit.rank, -limit.share))]


def severe_grades(grades: Sequence[str]) -> str:
    return " or ".join(grades[first_severe(len(grades)) :])


def model_limits(statistics: Record, name: str) -> Iterator[Limit]:
    """Those that the statistics alone show, so that a bundle's card can state them too."""
    yield from (Limit(Rank.VOID, text) for text in alarms(statistics, [name]))
    if statistics["test"]:
        yield from grade_limits(statistics, name)
        yield from _of_subgroups(statistics, name)
        yield from _of_sizes(statistics, name)


def unknown_skin_tone(statistics: Record) -> str:
    """Why there are no scores by skin tone, if there are none."""
    columns = statistics["skin_tones"]
    if not columns:
        return f"{UNKNOWN_TONE} The report has no column for it, such as `fitzpatrick`."
    if set(columns) <= set(statistics["ungrouped"]):
        return (
            f"{UNKNOWN_TONE} The column {columns[0]} lacks two levels of {FEWEST_IN_LEVEL} test "
            "subjects each."
        )
    return ""


def peak_shares(peaks: Record) -> tuple[float, float]:
    """The share of a detector's peaks that lie on a lesion, and of the lesions that have one."""
    return peaks["hits"] / max(peaks["all"], 1), peaks["found"] / peaks["lesions"]


def lesion_finding(statistics: Record, model: str, density_map: str | None) -> str:
    """How well a model counts and, if it reads a map, how well that points at lesions."""
    sentences, errors = [], statistics["test"]["models"][model]["count_errors"]
    if errors and errors["icc"]:
        sentences.append(
            f"Its counts agree with the rater's at an ICC of {with_span(errors['icc'], 'score')}."
        )
    if peaks := statistics["peaks"].get(density_map):
        on_lesions, found = peak_shares(peaks)
        sentences.append(
            f"Of the peaks of its map, {on_lesions:.0%} lie on a lesion that the rater boxed, and "
            f"they mark {found:.0%} of those lesions."
        )
    return " ".join(sentences)


def grade_limits(statistics: Record, name: str) -> Iterator[Limit]:
    grades, unit = statistics["scale"]["grades"], statistics["unit"]
    scores, label = statistics["test"]["models"][name], model_label(name, statistics)
    if missed := (referral := scores["referral"])["missed"]:
        text = (
            f"{label} gives a lower grade to {missed} of the {referral['severe']} {unit}s that are "
            f"{severe_grades(grades)}. By the grade alone, they would not be referred."
        )
        yield Limit(Rank.HARM, text, missed / referral["severe"])
    for k, row in enumerate(scores["confusion"]):
        if sum(row) >= SMALL_GROUP and row[k] < POOR_RECALL * sum(row):
            usual = grades[np.argmax([*row[:k], 0, *row[k + 1 :]])]
            text = (
                f"{label} is right on only {row[k]} of the {sum(row)} {grades[k]} {unit}s. Its "
                f"commonest mistake there is {usual}."
            )
            yield Limit(Rank.WEAK, text, 1 - row[k] / sum(row))
    for k, errors in enumerate(
        scores["count_errors"]["by_grade"] if scores["count_errors"] else ()
    ):
        if bias := errors["bias"]:
            is_clear = bias["low"] is not None and bias["low"] * bias["high"] > 0
            share = abs(bias["value"]) / max(errors["true_mean"], 1)
            if is_clear or share >= NOTABLE_BIAS:
                detail = f"they have about {errors['true_mean']:.0f}"
                yield from miscount(label, grades, k, unit, bias["value"], detail, min(share, 1))


def miscount(
    name: str, grades: Sequence[str], k: int, unit: str, bias: float, detail: str, share: float
) -> Iterator[Limit]:
    if abs(bias) >= NOTABLE_LESIONS:
        text = (
            f"On {grades[k]} {unit}s, {name} counts {abs(bias):.1f} lesions too "
            f"{'few' if bias < 0 else 'many'} on average ({detail})."
        )
        is_harmful = bias < 0 and k >= first_severe(len(grades))
        yield Limit(Rank.HARM if is_harmful else Rank.WEAK, text, share)


def _of_subgroups(statistics: Record, name: str) -> Iterator[Limit]:
    overall = statistics["test"]["models"][name]["metrics"]["accuracy"]["value"]
    for group in statistics["subgroups"]:
        accuracy = group["models"].get(name, {}).get("accuracy")
        if accuracy and accuracy["high"] < overall and group["subjects"] >= SMALL_GROUP:
            text = (
                f"Accuracy is lower where {group['column']} is {group['level']}: "
                f"{in_percent(accuracy)}, n = {group['units']}. Among many subgroups, "
                "one can be low by chance."
            )
            yield Limit(Rank.WEAK, text, overall - accuracy["value"])


def _of_sizes(statistics: Record, name: str) -> Iterator[Limit]:
    test, groups, unit = statistics["test"], statistics["subgroups"], statistics["unit"]
    scores = test["models"][name]
    if FEWEST_SUBJECTS <= test["subjects"] < SMALL_TEST:
        text = (
            f"Test subjects: only {test['subjects']}. The true accuracy may be anything from "
            f"{span(scores['metrics']['accuracy'], 'accuracy')}%."
        )
        yield Limit(Rank.UNSURE, text, 1)
    sizes = zip(statistics["scale"]["grades"], map(sum, scores["confusion"]), strict=True)
    if small := [f"{grade} ({size})" for grade, size in sizes if size < SMALL_GROUP]:
        text = f"Grades with fewer than {SMALL_GROUP} test {unit}s: {', '.join(small)}."
        yield Limit(Rank.UNSURE, text, len(small) / len(scores["confusion"]))
    if text := unknown_skin_tone(statistics):
        yield Limit(Rank.UNSURE, text)
    if few := sum(group["subjects"] < SMALL_GROUP for group in groups):
        text = f"Subgroups with fewer than {SMALL_GROUP} subjects: {few} of {len(groups)}."
        yield Limit(Rank.UNSURE, text)


# MERGED report.trial_limits: What the trials of a bundle and of a detector say against them.

OFTEN_FLAGGED = 0.2
POOR_ECE = 0.05
NOTABLE_LOSS = 0.02  # of accuracy
POOR_AP50 = 0.3
USELESS_AP50 = 0.05
POOR_PEAKS = 0.4  # of a map's peaks that lie on a lesion, or of the lesions that have one


def guard_limits(scores: Record, grades: Sequence[str], coverage: float) -> Iterator[Limit]:
    severe = list(zip(grades, scores["by_grade"], strict=True))[first_severe(len(grades)) :]
    for grade, row in severe:
        if row["reassured"] and (share := row["reassured"]["value"]):
            text = (
                f"{round(share * row['photos'])} of {row['photos']} {grade} photos were sent to "
                "skin care, and not to a clinician."
            )
            yield Limit(Rank.HARM, text, 1 + share)  # no guard caught these, so they come first
    if (covered := scores["covered"])["high"] < coverage:
        text = (
            f"The plausible grades hold the true one for only {in_percent(covered)} of "
            f"the photos, and are meant to for {coverage:.0%}."
        )
        yield Limit(Rank.WEAK, text, coverage - covered["value"])
    if (flagged := scores["flagged"]["value"]) >= OFTEN_FLAGGED:
        text = f"The bundle flags {flagged:.0%} of the photos as poor, or as unlike those it knows."
        yield Limit(Rank.WEAK, text, flagged)
    ece = scores["branches"]["guarded"]["ece"]
    if (ece["low"] or 0) > POOR_ECE:
        text = (
            f"The bundle's confidence is {100 * ece['value']:.0f} points away from how often it "
            "is right. Do not read it as a probability."
        )
        yield Limit(Rank.WEAK, text, ece["value"])


def gate_limits(scores: Record, name: str) -> Iterator[Limit]:
    guarded, alone = (scores["branches"][branch]["accuracy"] for branch in ("guarded", "unguarded"))
    if (lost := alone["value"] - guarded["value"]) >= NOTABLE_LOSS:
        text = (
            f"The bundle of {name} scores {in_percent(guarded)}, which is {100 * lost:.0f} points "
            "below the model alone, because it ignores the lesions of some photos that it flags."
        )
        yield Limit(Rank.WEAK, text, lost)


def detector_limits(results: StudyResults) -> Iterator[Limit]:
    leader = results.statistics["test"]["models"][results.leader]
    for name, folds in results.detectors.items():
        is_leaders = name == results.study.inputs[results.leader].detector
        yield from _of_training(results, name)
        judge = _of_map if results.is_map(name) else _of_boxes
        yield from judge(results, name, Rank.WEAK if is_leaders else Rank.NOTE)
        if is_leaders and results.counts(name) and not leader["count_errors"]:
            for k in range(len(results.grades)):
                errors = [scores["count_errors"][k] for scores in folds.values()]
                if photos := sum(error["photos"] for error in errors):
                    bias, who = (
                        sum(error["summed"] for error in errors) / photos,
                        f"the detector {name}",
                    )
                    yield from miscount(who, results.grades, k, "photo", bias, f"n = {photos}", 0)


def _of_map(results: StudyResults, name: str, rank: Rank) -> Iterator[Limit]:
    """A map is made to sum to the count, and draws no outlines, so AP50 says little of it."""
    if peaks := results.statistics["peaks"].get(name):
        on_lesions, found = peak_shares(peaks)
        if (worse := min(on_lesions, found)) < POOR_PEAKS:
            text = (
                f"The map of the detector {name} does not show which spots are lesions: "
                f"{on_lesions:.0%} of its peaks lie on one, and they mark {found:.0%} of them."
            )
            yield Limit(rank, text, 1 - worse / POOR_PEAKS)


def _of_boxes(results: StudyResults, name: str, rank: Rank) -> Iterator[Limit]:
    folds = results.detectors[name]
    tested = [ap for scores in folds.values() if (ap := scores["test_ap50"]) is not None]
    if tested and (ap50 := mean(tested)) < POOR_AP50:
        on_lesions, _ = peak_shares(results.statistics["peaks"][name])
        text = (
            f"The boxes of the detector {name} seldom match a rater's (AP50 {ap50:.2f}, where "
            f"1 is perfect). Of them, {on_lesions:.0%} are centred on a lesion. Do not trust them "
            "to show which spots are lesions, or how large they are."
        )
        yield Limit(rank, text, 1 - ap50 / POOR_AP50)
    for fold, scores in folds.items():
        if (ap50 := scores["validation_ap50"]) is not None and ap50 < USELESS_AP50:
            text = (
                f"The detector {name} finds almost no lesions in fold {fold} "
                f"(validation AP50 {ap50:.3f}). It needs more boxes or more epochs."
            )
            yield Limit(Rank.WEAK, text)


def _of_training(results: StudyResults, name: str) -> Iterator[Limit]:
    detector = results.study.config.detectors[name]
    if not results.counts(name):
        text = (
            f"The detector {name} learnt from grades, so the sum of its map is a severity "
            "score and not a number of lesions. No model on it gives a count."
        )
        yield Limit(Rank.NOTE, text, 1)
    if not detector.train:
        text = f"The detector {name} was trained elsewhere. Check that it saw no test photo."
        yield Limit(Rank.FLATTERED, text)
    elif not detector.holds_out_all_of(results.name):
        text = (
            f"The detector {name} is not cross-fitted: what learns from its boxes sees better "
            "ones than new photos get."
        ) + " It has learnt from the validation photos too." * (
            "validation" in detector.learns_from
        )
        yield Limit(Rank.NOTE, text)


# MERGED report.bundle_limits: What limits a test of bundles that were made elsewhere.

OFTEN = 0.1  # of the photos


def bundle_limits(results: BundleResults) -> Iterator[Limit]:
    for name, outcomes in results.outcomes.items():
        yield from _of_bundle_training(name, outcomes)
        if (share := outcomes["refused"]["value"]) >= OFTEN:
            text = (
                f"{name} gives no grade to {share:.0%} of the photos, which the scores leave out."
            )
            yield Limit(Rank.FLATTERED, text, 1 + share)
        if missed := outcomes["severe_without_grade"]:
            text = (
                f"{name} gives no grade to {missed} of the photos that are "
                f"{severe_grades(results.grades)}. The sensitivity leaves them out."
            )
            yield Limit(Rank.FLATTERED, text, 1)
        if (share := outcomes["deferred"]["value"]) >= OFTEN:
            text = f"{name} defers {share:.0%} of the photos, which a clinician must then grade."
            yield Limit(Rank.WEAK, text, share)


def _of_bundle_training(name: str, outcomes: Record) -> Iterator[Limit]:
    if outcomes["synthetic"]:
        text = f"{name} learnt from SYNTHETIC photos, and is not meant for real patients."
        yield Limit(Rank.VOID, text, 1)
    for grade in outcomes["untaught"]:
        text = f"No training photo of {name} was {grade}. It may miss such a face, with no flag."
        yield Limit(Rank.HARM, text, 1)
    if not outcomes["knows_its_photos"]:
        text = (
            f"{name} keeps no record of its training photos, so acnegrade cannot tell whether any "
            "of these were among them. Ask whoever made it."
        )
        yield Limit(Rank.FLATTERED, text, 1)
    elif not outcomes["knows_copies"]:
        text = (
            f"{name} is from an earlier release, and knows its training photos only as unchanged "
            "files. A copy that was resized or saved again is scored as a new photo."
        )
        yield Limit(Rank.FLATTERED, text, 0.5)
    if outcomes["foreign_detector"]:
        text = f"The detector of {name} was trained elsewhere, on photos that are not known."
        yield Limit(Rank.FLATTERED, text)
    if adapted := len(outcomes["adapted_to"]):
        text = (
            f"The shift monitor of {name} was adapted to {adapted} of these photos, so it will "
            "defer more often on new ones."
        )
        yield Limit(Rank.FLATTERED, text)


# MERGED report.cautions: The facts that limit what a cohort's results mean, worst first.


def cautions(results: CohortResults) -> list[str]:
    limits = list(_about_data(results))
    if not results.statistics["test"]:
        return worst_first(limits)
    limits += [*_about_leader(results), *_as(Rank.NOTE, _notes(results))]
    if isinstance(results, StudyResults):
        limits += detector_limits(results)
        for name, scores in results.guards("guard_scores").items():
            limits += gate_limits(scores["none"], name)
    if isinstance(results, BundleResults):
        limits += bundle_limits(results)
    return worst_first(limits)


def _as(rank: Rank, texts: Iterable[str]) -> list[Limit]:
    return [Limit(rank, text) for text in texts]


def _about_leader(results: CohortResults) -> Iterator[Limit]:
    leader = results.leader
    yield from model_limits(results.statistics, leader)
    if guarded := results.guards("guard_scores").get(leader):
        yield from guard_limits(guarded["none"], results.grades, results.coverage)
    for target, theirs in results.transfers.items():
        if leader in theirs["test"]["models"]:
            for limit in [*_as(Rank.VOID, alarms(theirs, [leader])), *grade_limits(theirs, leader)]:
                yield limit._replace(text=f"In {target}: {limit.text}")
    if results.audit["folds"] and not results.transfers:
        text = "No other cohort was tested. Expect less with other patients, cameras and raters."
        yield Limit(Rank.FLATTERED, text)


def _about_data(results: CohortResults) -> Iterator[Limit]:
    intake, audit = results.intake, results.audit
    if results.synthetic:
        yield Limit(Rank.VOID, "The photos are synthetic.", 1)
    for name in (results.name, *results.transfers):
        if note := results.cohorts[name].note:
            yield Limit(Rank.FLATTERED, f"About {name}: {note}", 1)
    if limits := results.cohort.learn_from.model_dump(exclude_none=True):
        listed = ", ".join(f"{name}: {most}" for name, most in limits.items())
        yield Limit(Rank.NOTE, f"Labels were held back from training, by the limits {listed}.", 1)
    grave = {text: Limit(Rank.FLATTERED, text) for text in doubts(intake, audit)}
    for text in findings(intake, audit, results.registration):
        yield grave.get(text, Limit(Rank.NOTE, text))
    for name, rows in results.masks.items():
        if flagged := rows["little_skin"].sum():
            text = f"Photos of which the mask {name} keeps almost nothing: {flagged}."
            yield Limit(Rank.NOTE, text)


def _notes(results: CohortResults) -> Iterator[str]:
    statistics, models = results.statistics, results.models
    cohort = results.cohort
    if statistics["privileged"]:
        yield (
            "Privileged models are given the rater's boxes of the test photos. They show what "
            "perfect detection would allow, and are not results of automatic grading."
        )
    counting = any(
        model.uses_count_limits and statistics["test"]["models"][name]["counts"]
        for name, model in models.items()
    )
    if (cohort.layout, cohort.scale) == ("own", "hayashi") and counting:
        yield (
            "Counts become grades by Hayashi's limits, which are for a photo of half a face. For "
            "frontal photos, declare a scale with your own limits."
        )
    if (statistics["unit"], statistics["combine"]) == ("visit", "summed_count"):
        yield (
            f"The limits of the scale {cohort.scale} are applied to counts summed over views. "
            "Check that they are meant for that."
        )
    copying = [name for name, model in models.items() if not model.joins_views]
    by_visit = read_facts(results.path("labels"), "labels").get("by_visit")
    if by_visit and copying and results.audit["folds"]:
        yield f"These models learn from a visit's grade copied to each view: {', '.join(copying)}."
    yield from results.from_methods("cautions", ablations=False)
    for name in models:
        if capped := statistics["test"]["models"][name]["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."
