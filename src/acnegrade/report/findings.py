"""What limits the meaning of a result, as findings for the terminal, the report and the card."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mean

import numpy as np

from acnegrade.blocks import (
    Finding,
    Severity,
    format_estimate,
    format_interval,
    format_number,
    format_percent,
    model_label,
)
from acnegrade.cohorts.findings import audit_findings
from acnegrade.evaluation.intervals import FEWEST_SUBJECTS
from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.report.results import CohortResults
from acnegrade.scale import first_severe
from acnegrade.store.records import Record

SMALL_GROUP = 10
SMALL_TEST = 30
POOR_RECALL = 0.6
NOTABLE_LESIONS, NOTABLE_BIAS = 2, 0.1  # of a count's mean error: in all, and as a share of it
OFTEN_FLAGGED = 0.2
OFTEN_UNANSWERED = 0.1  # the share of photos that are refused, or deferred
POOR_ECE = 0.05
NOTABLE_LOSS = 0.02  # of accuracy
POOR_AP50 = 0.3
USELESS_AP50 = 0.05
POOR_PEAKS = 0.4  # of a map's peaks that lie on a lesion, or of the lesions that have one
FAR_FROM_ONE = 0.25  # of the share of grafts that are counted, or of a count against the plain one
SELDOM_RISING = 0.8  # the share of photos whose score rises with grafts
SKINS = {"own": "the photos' own skin", "dark": "darkened skin"}
NO_TEST = (
    "There is no test: the given splits put the subject or a duplicate of every test photo into "
    "training. Correct them, or set the cohort's `splits: drawn`."
)


def cohort_findings(results: CohortResults) -> Iterator[Finding]:
    """Yield all that limits a cohort's results, for the model that its report is about."""
    yield from _data_findings(results)
    if not results.statistics["test"]:
        return
    yield from _leader_findings(results)
    yield from (Finding(Severity.NOTE, text) for text in _notes(results))
    yield from _detector_findings(results)
    if results.study:  # elsewhere it is the bundle's answer that is scored, fallback and all
        for name, scores in results.guards.items():
            yield from _fallback_findings(scores["none"], name)
    yield from bundle_test_findings(results)


def model_findings(statistics: Record, name: str, label: str = "") -> Iterator[Finding]:
    """Yield what the statistics alone show of a model, so that its card can state it too."""
    label = label or model_label(name, statistics)
    yield from validity_findings(statistics, {name: label})
    if statistics["test"]:
        yield from _grade_findings(statistics, name, label)
        yield from _subgroup_findings(statistics, name)
        yield from _sample_size_findings(statistics, name)


def validity_findings(statistics: Record, labels: Mapping[str, str]) -> Iterator[Finding]:
    """Yield what must stand beside the labelled models' scores, wherever they are shown."""
    yield from untaught_findings(statistics)
    if statistics["test"]:
        yield from score_findings(statistics["test"], statistics["scale"]["grades"], labels)
    else:
        yield Finding(Severity.INVALID, NO_TEST)


def untaught_findings(statistics: Record) -> Iterator[Finding]:
    """Yield a finding for each grade that the training photos lack."""
    all_folds = {part["fold"] for part in statistics["characteristics"]} - {None}
    for grade, folds in statistics["untaught"].items():
        where = f" in fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"
        text = (
            f"No training photo{where * (len(folds) < len(all_folds))} is {grade}. A model cannot "
            "learn that grade, and may give such a face another one, with no flag."
        )
        yield Finding(Severity.INVALID, text)


def score_findings(
    scores: Record, grades: Sequence[str], labels: Mapping[str, str]
) -> Iterator[Finding]:
    """Judge any graders' scores on the same photos. `labels` says what to call each grader."""
    if too_few := scores["subjects"] < FEWEST_SUBJECTS:
        text = (
            f"Test subjects: only {scores['subjects']}. That is too few to judge a model by, and "
            "to give most figures an interval."
        )
        yield Finding(Severity.INVALID, text)
    for name, label in labels.items():
        # With so few subjects no gain can be clear, which has just been said.
        if not (too_few and scores["baseline"]["gains"][name]["value"] > 0):
            yield from baseline_findings(scores, grades, name, label)


def baseline_findings(
    scores: Record, grades: Sequence[str], model: str, label: str
) -> Iterator[Finding]:
    """Yield a finding unless the model clearly beats always giving the commonest grade."""
    if (gain := scores["baseline"]["gains"][model])["low"] > 0:
        return
    verdict = "is not clearly better than" if gain["value"] > 0 else "does not beat"
    text = (
        f"{label} {verdict} {baseline_name(scores, grades)}: the difference in accuracy is "
        f"{format_estimate(gain, 'accuracy')} points."
    )
    yield Finding(Severity.INVALID, text)


def guard_findings(scores: Record, grades: Sequence[str], coverage: float) -> Iterator[Finding]:
    """Judge a bundle's routing, plausible grades, flags and calibration."""
    severe = list(zip(grades, scores["by_grade"], strict=True))[first_severe(len(grades)) :]
    for grade, row in severe:
        if row["reassured"] and (share := row["reassured"]["value"]):
            text = (
                f"{round(share * row['photos'])} of {row['photos']} {grade} photos were sent to "
                "skin care, and not to a clinician."
            )
            yield Finding(Severity.HARM, text, 1 + share)  # first, since no guard caught these
    if (covered := scores["covered"])["high"] < coverage:
        text = (
            f"The plausible grades hold the true one for only {format_percent(covered)} of "
            f"the photos, and are meant to for {coverage:.0%}."
        )
        yield Finding(Severity.WEAKNESS, text, coverage - covered["value"])
    if (flagged := scores["flagged"]["value"]) >= OFTEN_FLAGGED:
        text = f"The model flags {flagged:.0%} of the photos as poor, or as unlike those it knows."
        yield Finding(Severity.WEAKNESS, text, flagged)
    ece = scores["branches"]["guarded"]["ece"]
    if (ece["low"] or 0) > POOR_ECE:
        text = (
            f"The model's confidence is {100 * ece['value']:.0f} points away from how often it "
            "is right. Do not read it as a probability."
        )
        yield Finding(Severity.WEAKNESS, text, ece["value"])


def responsiveness_findings(scores: Record, label: str) -> Iterator[Finding]:
    """Judge how a model's count, or its score, follows grafted lesions and bears other light."""
    start, means = f"In a synthetic test, {label}", scores["means"]
    what = "score" if scores["is_score"] else "count"
    for skin, words in SKINS.items():
        share, rose = scores["counted"][skin]["value"], scores["rose"][skin]
        if scores["is_score"] and rose < SELDOM_RISING * scores["photos"]:
            text = (
                f"{start} gives a higher score to only {rose} of {scores['photos']} photos when "
                f"lesions are grafted onto {words}. It may miss a change in acne."
            )
            yield Finding(Severity.WEAKNESS, text, 1 - rose / scores["photos"])
        elif not scores["is_score"] and abs(share - 1) > FAR_FROM_ONE:
            text = (
                f"{start} counts {max(share, 0):.0%} of the lesions that are grafted onto {words}. "
                f"It may {'under' if share < 1 else 'over'}state a change in the number of lesions."
            )
            yield Finding(Severity.WEAKNESS, text, min(abs(share - 1), 1))
    for name, words in {"dark": "their skin is darkened", "relit": "they are relit"}.items():
        change = abs(means[name] - means["plain"])
        if change > max(FAR_FROM_ONE * means["plain"], NOTABLE_LESIONS):
            text = (
                f"{start} changes its mean {what} of the same photos from {means['plain']:.0f} to "
                f"{means[name]:.0f} when {words}. Compare only {what}s of like skin in like light."
            )
            yield Finding(Severity.WEAKNESS, text, change / max(means[name], means["plain"]))


def count_referrals(results: CohortResults, name: str) -> tuple[list[tuple[int, int]], str]:
    """Count for each true grade those that a model refers, and all. Also return what is counted.
    Its bundle refers photos, also when in doubt. A model with no bundle goes by its grade."""
    if guarded := results.guards.get(name):
        rows = ((row["photos"], row["reassured"]) for row in guarded["none"]["by_grade"])
        return [(round(n * (1 - kept["value"])) if n else 0, n) for n, kept in rows], "photo"
    confusion = results.statistics["test"]["models"][name]["confusion"]
    severe = first_severe(len(confusion))
    return [(sum(row[severe:]), sum(row)) for row in confusion], results.statistics["unit"]


def referral_findings(
    referred: Sequence[tuple[int, int]], unit: str, grades: Sequence[str]
) -> Iterator[Finding]:
    """Yield a finding if most of a mild grade are referred. The mild grades end with the one of
    that name, or else with the lowest."""
    names = [grade.lower() for grade in grades[: first_severe(len(grades))]]
    mild = range(names.index("mild") + 1 if "mild" in names else 1)
    shares = [(*referred[k], grades[k]) for k in mild]
    if most := [f"{n} of the {total} {grade} ones" for n, total, grade in shares if n > total / 2]:
        text = (
            f"Most mild {unit}s are referred to a clinician: {', '.join(most)}. The model would "
            "save a clinic little work."
        )
        yield Finding(Severity.ALERT, text)


def bundle_test_findings(results: CohortResults) -> Iterator[Finding]:
    """Yield what limits a test of bundles that were made elsewhere."""
    for name, outcomes in results.outcomes.items():
        yield from _bundle_training_findings(name, outcomes)
        if (share := outcomes["refused"]["value"]) >= OFTEN_UNANSWERED:
            text = (
                f"{name} gives no grade to {share:.0%} of the photos, which the scores leave out."
            )
            yield Finding(Severity.BIAS, text, 1 + share)
        if missed := outcomes["severe_without_grade"]:
            text = (
                f"{name} gives no grade to {missed} of the photos that are "
                f"{severe_grades(results.grades)}. The sensitivity leaves them out."
            )
            yield Finding(Severity.BIAS, text, 1)
        if (share := outcomes["deferred"]["value"]) >= OFTEN_UNANSWERED:
            text = f"{name} defers {share:.0%} of the photos, which a clinician must then grade."
            yield Finding(Severity.WEAKNESS, text, share)


def baseline_name(scores: Record, grades: Sequence[str]) -> str:
    return f"always saying {grades[scores['baseline']['grade']]}"


def baseline_score(scores: Record, grades: Sequence[str]) -> str:
    accuracy = scores["baseline"]["metrics"]["accuracy"]["value"]
    return f"{baseline_name(scores, grades)} gives {format_number(accuracy, 'accuracy')}%"


def severe_grades(grades: Sequence[str]) -> str:
    return " or ".join(grades[first_severe(len(grades)) :])


def describe_leaks(statistics: Record, model: str) -> str:
    """Say how many test photos are leaked, if any, and what the model scores with them."""
    if not (scores := statistics["with_leaked"]) or not statistics["test"]:
        return ""
    return (
        f"Left out as leaked, because their subject or a duplicate was trained on: "
        f"{scores['photos'] - statistics['test']['photos']} of the {scores['photos']} photos that "
        "the given splits name for testing. With them, as papers on these splits count, the "
        f"accuracy is {format_percent(scores['models'][model]['metrics']['accuracy'])}."
    )


def describe_counting(statistics: Record, model: str, density_map: str | None) -> str:
    """Say how well a model counts and, if it reads a map, how well that points at lesions."""
    sentences, errors = [], statistics["test"]["models"][model]["count_errors"]
    if errors and errors["icc"]:
        icc = format_estimate(errors["icc"], "score")
        sentences.append(f"Its counts agree with the rater's at an ICC of {icc}.")
    if peaks := statistics["peaks"].get(density_map):
        on_lesions, found = peak_shares(peaks)
        sentences.append(
            f"Of the peaks of its map, {on_lesions:.0%} lie on a lesion that the rater boxed, and "
            f"they mark {found:.0%} of those lesions."
        )
    return " ".join(sentences)


def unknown_skin_tone(statistics: Record) -> str:
    """Say why there are no scores by skin tone, if there are none."""
    if not (columns := statistics["skin_tones"]):
        reason = "The report has no column for it, such as `fitzpatrick`."
    elif set(columns) <= set(statistics["ungrouped"]):
        reason = (
            f"The column {columns[0]} lacks two levels of {FEWEST_IN_LEVEL} test subjects each."
        )
    else:
        return ""
    return f"Accuracy by skin tone is not known. {reason}"


def peak_shares(peaks: Record) -> tuple[float, float]:
    """Return the share of a map's peaks that lie on a lesion, and of the lesions that have one."""
    return peaks["hits"] / max(peaks["all"], 1), peaks["found"] / peaks["lesions"]


def _data_findings(results: CohortResults) -> Iterator[Finding]:
    for about in (results, *results.transfers):
        if note := about.cohort.note:
            yield Finding(Severity.BIAS, f"About {about.name}: {note}", 1)
    if limits := results.cohort.learn_from.model_dump(exclude_none=True):
        listed = ", ".join(f"{name}: {most}" for name, most in limits.items())
        text = f"Labels were held back from training, by the limits {listed}."
        yield Finding(Severity.NOTE, text, 1)
    yield from audit_findings(results.intake, results.audit, results.registration, results.labels)
    for name, rows in results.masks.items():
        if flagged := rows["little_skin"].sum():
            text = f"Photos of which the mask {name} keeps almost nothing: {flagged}."
            yield Finding(Severity.NOTE, text)


def _leader_findings(results: CohortResults) -> Iterator[Finding]:
    leader, label = results.leader, "the model"
    for finding in model_findings(results.statistics, leader, label):
        yield finding._replace(text=finding.text[0].upper() + finding.text[1:])
    yield from referral_findings(*count_referrals(results, leader), results.grades)
    if guarded := results.guards.get(leader):
        yield from guard_findings(guarded["none"], results.grades, results.coverage)
    if responses := results.responsiveness.get(leader):
        yield from responsiveness_findings(responses, label)
    for target in results.transfers:
        audited = audit_findings(target.intake, target.audit, target.registration, target.labels)
        if leader in (theirs := target.statistics)["test"]["models"]:
            for finding in (
                *(found for found in audited if found.severity == Severity.ALERT),
                *validity_findings(theirs, {leader: label}),
                *_grade_findings(theirs, leader, label),
                *referral_findings(*count_referrals(target, leader), target.grades),
            ):
                yield finding._replace(text=f"In {target.name}: {finding.text}")
    if results.audit["folds"] and not results.transfers:
        text = "No other cohort was tested. Expect less with other patients, cameras and raters."
        yield Finding(Severity.BIAS, text)


def _notes(results: CohortResults) -> Iterator[str]:
    statistics, models, cohort = results.statistics, results.models, results.cohort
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
    if results.by_visit and copying and results.audit["folds"]:
        yield f"These models learn from a visit's grade copied to each view: {', '.join(copying)}."
    yield from results.from_methods("cautions", ablations=False)
    for name in models:
        if capped := statistics["test"]["models"][name]["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."


def _grade_findings(statistics: Record, name: str, label: str) -> Iterator[Finding]:
    grades, unit = statistics["scale"]["grades"], statistics["unit"]
    scores = statistics["test"]["models"][name]
    if missed := (referral := scores["referral"])["missed"]:
        text = (
            f"{label} gives a lower grade to {missed} of the {referral['severe']} {unit}s that are "
            f"{severe_grades(grades)}. By the grade alone, they would not be referred."
        )
        yield Finding(Severity.HARM, text, missed / referral["severe"])
    for k, row in enumerate(scores["confusion"]):
        if sum(row) >= SMALL_GROUP and row[k] < POOR_RECALL * sum(row):
            usual = grades[np.argmax([*row[:k], 0, *row[k + 1 :]])]
            text = (
                f"{label} is right on only {row[k]} of the {sum(row)} {grades[k]} {unit}s. Its "
                f"commonest mistake there is {usual}."
            )
            yield Finding(Severity.WEAKNESS, text, 1 - row[k] / sum(row))
    for k, errors in enumerate(
        scores["count_errors"]["by_grade"] if scores["count_errors"] else ()
    ):
        if not (bias := errors["bias"]) or (size := abs(bias["value"])) < NOTABLE_LESIONS:
            continue
        share, is_under = size / max(errors["true_mean"], 1), bias["value"] < 0
        if share >= NOTABLE_BIAS or (bias["low"] is not None and bias["low"] * bias["high"] > 0):
            text = (
                f"On {grades[k]} {unit}s, {label} counts {size:.1f} lesions too "
                f"{'few' if is_under else 'many'} on average (they have about "
                f"{errors['true_mean']:.0f})."
            )
            is_harmful = is_under and k >= first_severe(len(grades))
            yield Finding(Severity.HARM if is_harmful else Severity.WEAKNESS, text, min(share, 1))


def _subgroup_findings(statistics: Record, name: str) -> Iterator[Finding]:
    overall = statistics["test"]["models"][name]["metrics"]["accuracy"]["value"]
    for group in statistics["subgroups"]:
        accuracy = group["models"].get(name, {}).get("accuracy")
        if accuracy and accuracy["high"] < overall and group["subjects"] >= SMALL_GROUP:
            text = (
                f"Accuracy is lower where {group['column']} is {group['level']}: "
                f"{format_percent(accuracy)}, n = {group['units']}. Among many subgroups, "
                "one can be low by chance."
            )
            yield Finding(Severity.WEAKNESS, text, overall - accuracy["value"])


def _sample_size_findings(statistics: Record, name: str) -> Iterator[Finding]:
    test, groups, unit = statistics["test"], statistics["subgroups"], statistics["unit"]
    scores = test["models"][name]
    if FEWEST_SUBJECTS <= test["subjects"] < SMALL_TEST:
        text = (
            f"Test subjects: only {test['subjects']}. The true accuracy may be anything from "
            f"{format_interval(scores['metrics']['accuracy'], 'accuracy')}%."
        )
        yield Finding(Severity.UNCERTAINTY, text, 1)
    sizes = zip(statistics["scale"]["grades"], map(sum, scores["confusion"]), strict=True)
    if small := [f"{grade} ({size})" for grade, size in sizes if size < SMALL_GROUP]:
        text = f"Grades with fewer than {SMALL_GROUP} test {unit}s: {', '.join(small)}."
        yield Finding(Severity.UNCERTAINTY, text, len(small) / len(scores["confusion"]))
    if text := unknown_skin_tone(statistics):
        yield Finding(Severity.UNCERTAINTY, text)
    if few := sum(group["subjects"] < SMALL_GROUP for group in groups):
        text = f"Subgroups with fewer than {SMALL_GROUP} subjects: {few} of {len(groups)}."
        yield Finding(Severity.UNCERTAINTY, text)


def _fallback_findings(scores: Record, name: str) -> Iterator[Finding]:
    guarded, alone = (scores["branches"][branch]["accuracy"] for branch in ("guarded", "unguarded"))
    if (lost := alone["value"] - guarded["value"]) >= NOTABLE_LOSS:
        text = (
            f"The bundle of {name} scores {format_percent(guarded)}, which is {100 * lost:.0f} "
            "points below the model alone, because it ignores the lesions of some photos that it "
            "flags."
        )
        yield Finding(Severity.WEAKNESS, text, lost)


def _detector_findings(results: CohortResults) -> Iterator[Finding]:
    for name, detector in results.detectors.items():
        is_leaders = name == results.models[results.leader].inputs().detector
        yield from _detector_training_findings(results, name)
        judge = _map_findings if detector.spec.maps else _box_findings
        yield from judge(results, name, Severity.WEAKNESS if is_leaders else Severity.NOTE)


def _detector_training_findings(results: CohortResults, name: str) -> Iterator[Finding]:
    detector = results.detectors[name].spec
    if not results.detectors[name].counts:
        text = (
            f"No model on the detector {name} gives a count. It learnt from grades, so the sum "
            "of its map is a severity score and not a number of lesions."
        )
        yield Finding(Severity.NOTE, text, 1)
    if not detector.train:
        text = f"The detector {name} was trained elsewhere. Check that it saw no test photo."
        yield Finding(Severity.BIAS, text)
    elif not detector.holds_out_all_of(results.name):
        text = (
            f"The detector {name} is not cross-fitted: what learns from its boxes sees better "
            "ones than new photos get."
        )
        if "validation" in detector.learns_from:
            text += " It has learnt from the validation photos too."
        yield Finding(Severity.NOTE, text)


def _map_findings(results: CohortResults, name: str, severity: Severity) -> Iterator[Finding]:
    """A map is made to sum to the count, and draws no outlines, so AP50 says little of it."""
    if peaks := results.statistics["peaks"].get(name):
        on_lesions, found = peak_shares(peaks)
        if (worse := min(on_lesions, found)) < POOR_PEAKS:
            text = (
                f"The map of the detector {name} does not show which spots are lesions: "
                f"{on_lesions:.0%} of its peaks lie on one, and they mark {found:.0%} of them."
            )
            yield Finding(severity, text, 1 - worse / POOR_PEAKS)


def _box_findings(results: CohortResults, name: str, severity: Severity) -> Iterator[Finding]:
    folds = results.detectors[name].folds
    tested = [ap for scores in folds.values() if (ap := scores["test_ap50"]) is not None]
    if tested and (ap50 := mean(tested)) < POOR_AP50:
        on_lesions, _ = peak_shares(results.statistics["peaks"][name])
        text = (
            f"The boxes of the detector {name} seldom match a rater's (AP50 {ap50:.2f}, where "
            f"1 is perfect). Of them, {on_lesions:.0%} are centred on a lesion. Do not trust them "
            "to show which spots are lesions, or how large they are."
        )
        yield Finding(severity, text, 1 - ap50 / POOR_AP50)
    for fold, scores in folds.items():
        if (ap50 := scores["validation_ap50"]) is not None and ap50 < USELESS_AP50:
            text = (
                f"The detector {name} finds almost no lesions in fold {fold} "
                f"(validation AP50 {ap50:.3f}). It needs more boxes or more epochs."
            )
            yield Finding(Severity.WEAKNESS, text)


def _bundle_training_findings(name: str, outcomes: Record) -> Iterator[Finding]:
    if outcomes["synthetic"]:
        text = f"{name} learnt from SYNTHETIC photos, and is not meant for real patients."
        yield Finding(Severity.INVALID, text, 1)
    for grade in outcomes["untaught"]:
        text = f"No training photo of {name} was {grade}. It may miss such a face, with no flag."
        yield Finding(Severity.HARM, text, 1)
    if not outcomes["knows_its_photos"]:
        text = (
            f"{name} keeps no record of its training photos, so acnegrade cannot tell whether any "
            "of these were among them. Ask whoever made it."
        )
        yield Finding(Severity.BIAS, text, 1)
    elif not outcomes["knows_copies"]:
        text = (
            f"{name} is from an earlier release, and knows its training photos only as unchanged "
            "files. A copy that was resized or saved again is scored as a new photo."
        )
        yield Finding(Severity.BIAS, text, 0.5)
    if outcomes["foreign_detector"]:
        text = f"The detector of {name} was trained elsewhere, on photos that are not known."
        yield Finding(Severity.BIAS, text)
    if adapted := len(outcomes["adapted_to"]):
        text = (
            f"The shift monitor of {name} was adapted to {adapted} of these photos, so it will "
            "defer more often on new ones."
        )
        yield Finding(Severity.BIAS, text)
