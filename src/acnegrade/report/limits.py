"""What a model's own results say against it, and how grave each thing is."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from acnegrade.evaluation.bootstrap import FEWEST_SUBJECTS
from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.pages.numbers import in_percent, model_label, span, with_span
from acnegrade.report.alarms import alarms
from acnegrade.report.written_card import UNKNOWN_TONE
from acnegrade.scale import first_severe
from acnegrade.store.records import Record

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
