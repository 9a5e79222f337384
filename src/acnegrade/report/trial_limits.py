"""What the trials of a bundle and of a detector say against them."""

from collections.abc import Iterator, Sequence
from statistics import mean

from acnegrade.pages.numbers import in_percent
from acnegrade.report.limits import Limit, Rank, miscount, peak_shares
from acnegrade.report.study_results import StudyResults
from acnegrade.scale import first_severe
from acnegrade.store.records import Record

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
