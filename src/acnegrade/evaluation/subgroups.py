"""Every metric within each level of a column, and of the estimated skin tone."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress, pairwise
from typing import Literal

import numpy as np

from acnegrade.errors import UserError, some
from acnegrade.evaluation.scoring import score
from acnegrade.evaluation.units import Predictions, Units
from acnegrade.sheets.text import decimal_number, is_given, natural_order, plain, spelled
from acnegrade.store.records import Record

TONE = "estimated skin tone"
UNKNOWN = "(not known)"
# The usual classes of the individual typology angle, each with its lower limit in degrees.
TONES = {"very light": 55, "light": 41, "intermediate": 28, "tan": 10, "brown": -30, "dark": -91}
MOST_LEVELS = 12  # more texts are taken for names or notes
MOST_NUMBERS = 6  # more are cut into bands; Fitzpatrick's types are not
MOST_BANDS = 4
SUBJECTS_IN_BAND = 5
MOST_NAMED_LEVELS = 200
MOSTLY = 0.8  # where this share of the values are numbers, the others are slips
# Unless they are asked for, such columns stay out of a report, as they can tell who someone is.
PRIVATE = re.compile(r"\b(notes?|comments?|remarks?|name|initials|id|mrn|dob|birth|date)\b")
LEAST_ID = 10_000  # or a date that lost its format

Levels = tuple[list[str], list[str]]  # each unit's level, and the levels in their order


def tone_of(angle: float | None) -> str:
    return UNKNOWN if angle is None else next(name for name, low in TONES.items() if angle > low)


def score_subgroups(
    units: Units, predictions: Predictions, angles: Mapping[str, float | None]
) -> list[Record]:
    answers = {name: units.answers(its) for name, its in predictions.items()}
    results = []
    for column, (levels, order) in levels_by_column(units, angles).items():
        for level in [*order, UNKNOWN]:
            if (inside := np.array(levels) == level).any():
                theirs = list(compress(units.subjects, inside))
                within = {name: its.of(inside) for name, its in answers.items()}
                scores = score(within, theirs, units.resampling)
                results.append(
                    {
                        "column": column,
                        "level": level,
                        "units": len(theirs),
                        "subjects": len(set(theirs)),
                        "commonest": np.bincount(units.truth[inside]).max() / len(theirs),
                        "models": {name: its.estimates() for name, its in scores.items()},
                    }
                )
    return results


def levels_by_column(units: Units, angles: Mapping[str, float | None]) -> dict[str, Levels]:
    measured = (
        [a for photo in photos if (a := angles.get(photo)) is not None] for photos in units.members
    )
    tones = [tone_of(float(np.median(its)) if its else None) for its in measured]
    return {**_columns(units), TONE: (tones, [tone for tone in TONES if tone in tones])}


def _columns(units: Units) -> dict[str, Levels]:
    """A visit has its first photo's."""
    wanted, subjects = units.job.subgroups, len(set(units.subjects))
    labels = [units.labels[first] for first, *_ in units.members]
    ours: list[Literal["view", "visit", "subject"]] = ["view", "visit", "subject"]
    if wanted is None:
        ours = ["view", "visit"] if units.job.unit == "photo" else ["visit"]
    cells = [{**{n: row[n] or "" for n in ours}, **dict(row["columns"] or ())} for row in labels]
    names = {spelled(name): name for name in cells[0]}
    # Under transfer, a column of the first cohort may well be absent.
    if (absent := [n for n in wanted or () if spelled(n) not in names]) and not units.job.source:
        raise UserError(
            f"config, statistics.subgroups: the table has no column {some(absent)}. "
            f"It has {some(list(names.values()), most=20)}."
        )
    columns = {}
    for key, name in names.items():
        texts, is_ours = [row[name] for row in cells], name in ours
        if not _is_private(key, texts) if wanted is None else key in map(spelled, wanted):
            levels, order = levels_of(texts, None if is_ours else subjects)
            most = min(MOST_LEVELS, (len(cells) if is_ours else max(subjects, 4)) / 2)
            if wanted is None and not 1 < len(order) <= most:
                continue
            if len(order) > MOST_NAMED_LEVELS:
                raise UserError(
                    f"config, statistics.subgroups: `{name}` has {len(order)} values, over the "
                    f"limit of {MOST_NAMED_LEVELS}."
                )
            columns[name] = levels, order
    return columns


def _is_private(name: str, texts: Sequence[str]) -> bool:
    numbers = (decimal_number(text) or 0 for text in set(texts))
    return bool(PRIVATE.search(name)) or max(numbers) >= LEAST_ID


def levels_of(texts: Sequence[str], subjects: int | None) -> Levels:
    """F and f are one level, which keeps the spelling that came first. Many numbers are cut into
    bands that some of the `subjects` can fill. With None, as for visits, they must be very many."""
    spellings = {plain(text): text for text in reversed(texts) if is_given(text)}
    numbers = {key: n for key in spellings if (n := decimal_number(key)) is not None}
    most = min(MOST_NUMBERS, max(2, subjects / 2)) if subjects else MOST_LEVELS
    if len(numbers) > most and len(numbers) >= MOSTLY * len(spellings):
        known = [numbers[plain(text)] for text in texts if plain(text) in numbers]
        bands = np.clip((subjects or len(known)) // SUBJECTS_IN_BAND, 2, MOST_BANDS)
        cuts = np.unique(np.quantile(known, np.arange(1, bands) / bands, method="lower"))
        order = [
            f"up to {cuts[0]:g}",
            *(f"over {a:g}, up to {b:g}" for a, b in pairwise(cuts)),
            f"over {cuts[-1]:g}",
        ]
        spellings = {key: order[np.searchsorted(cuts, n)] for key, n in numbers.items()}
    else:
        order = sorted(spellings.values(), key=natural_order)
    return [spellings.get(plain(text), UNKNOWN) for text in texts], order
