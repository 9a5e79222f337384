"""The subgroups that a report may show: who is in each split, and every metric within each.

A report is made to be shared. So it shows only columns that were asked for or are plainly harmless,
and only levels that several subjects have.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import Literal, NamedTuple

import numpy as np

from acnegrade.errors import UserError, some
from acnegrade.evaluation.units import Predictions, Units
from acnegrade.store.records import Record
from acnegrade.store.tables import SplitRow
from acnegrade.text import decimal_number, is_given, natural_order, normalise_name, plain

FEWEST_IN_LEVEL = 5  # subjects
UNKNOWN, OTHER = "(not known)", "(other)"
MOST_NUMBERS = 6  # more are cut into bands; Fitzpatrick's types are not
MOST_BANDS = 4
MOSTLY = 0.8  # where this share of the values are numbers, the others are slips
OWN_COLUMNS: tuple[Literal["view", "visit", "subject"], ...] = ("view", "visit", "subject")

# Whole headings, in lower case and by their letters alone: `Age (years)` is `ageyears`.
AGE = re.compile(r"(patient|subject)?age(at(visit|baseline))?(band|group|range|(in)?y(ea)?rs|y)?")
SKIN_TONE = re.compile(
    r"(fitzpatrick|fitz|fst|monk|mst|phototype|skin(photo)?type|skintone|skincolou?r)+"
    r"(type|tone|scale|score|ivi)*"
)
CATEGORY = re.compile(
    r"(patient|subject)?(sex|gender)(atbirth|mf|fm)?|view|visit|camera(model)?|device"
    r"|(study|trial)?(site|centre|center|clinic|hospital)|(study|trial|treatment)?arm"
)
OILINESS = re.compile(r"oily|dry|combination")  # which is called a skin type too
SPLITS = ("train", "validation", "test")

Part = tuple[int | None, str]  # a fold, and one of its splits


class Column(NamedTuple):
    levels: dict[str, str]  # by photo
    order: list[str]
    is_subgroup: bool = False  # its levels are large enough among the tested subjects too
    is_skin_tone: bool = False


def _is_harmless(heading: str) -> bool:
    return any(kind.fullmatch(_letters(heading)) for kind in (AGE, SKIN_TONE, CATEGORY))


def require_columns(asked: Iterable[str], columns: Iterable[str], setting: str) -> None:
    names = [*OWN_COLUMNS, *columns]
    if absent := [name for name in asked if normalise_name(name) not in map(normalise_name, names)]:
        raise UserError(
            f"{setting}: the table has no column {some(absent)}. It has {some(names, most=20)}."
        )


def shown_columns(everyone: Units, tested: Units) -> dict[str, Column]:
    """Choose the columns and levels to show. A tested visit has its first photo's level."""
    persons = {photo: everyone.persons[photo] for photo in everyone.photos}
    scored = {first: persons[first] for first, *_ in tested.members}
    sample = scored if len(set(scored.values())) >= 2 * FEWEST_IN_LEVEL else persons
    columns = {}
    for name, cells in _chosen_cells(everyone).items():
        overall = _pooled(_levels(name, cells, sample), persons)
        in_test = _pooled(overall, scored)
        varies_within_units = name == "view" and tested.job.unit == "visit"
        is_subgroup = len({in_test.levels[p] for p in scored}) > 1 and not varies_within_units
        is_oiliness = any(OILINESS.search(plain(text)) for text in set(cells.values()))
        columns[name] = (in_test if is_subgroup else overall)._replace(
            is_subgroup=is_subgroup,
            is_skin_tone=bool(SKIN_TONE.fullmatch(_letters(name))) and not is_oiliness,
        )
    return columns


def score_subgroups(
    units: Units, predictions: Predictions, columns: Mapping[str, Column]
) -> list[Record]:
    scores, results = units.score_models(predictions), []
    for name, column in columns.items():
        levels = np.array([column.levels[first] for first, *_ in units.members])
        for level in column.order if column.is_subgroup else ():
            if (inside := levels == level).any():
                subjects = list(compress(units.subjects, inside))
                results.append(
                    {
                        "column": name,
                        "level": level,
                        "units": len(subjects),
                        "subjects": len(set(subjects)),
                        "commonest": np.bincount(units.truth[inside]).max() / len(subjects),
                        "models": {
                            model: s.subset(inside).estimates() for model, s in scores.items()
                        },
                    }
                )
    return results


def _subjects_by_level(
    levels: Mapping[str, Hashable], persons: Mapping[str, str]
) -> dict[Hashable, set[str]]:
    """Collect each level's subjects, from the photos in `persons`."""
    subjects = defaultdict(set)
    for photo, person in persons.items():
        subjects[levels[photo]].add(person)
    return dict(subjects)


def _has_rare_level(levels: Mapping[str, Hashable], persons: Mapping[str, str]) -> bool:
    return any(
        len(group) < FEWEST_IN_LEVEL for group in _subjects_by_level(levels, persons).values()
    )


def _letters(heading: str) -> str:
    return re.sub(r"[\W\d_]", "", plain(heading))


def _chosen_cells(units: Units) -> dict[str, dict[str, str]]:
    """Return the cells by column and photo, of the chosen columns that hold anything."""
    asked, rows = units.job.subgroups, {}
    for photo in units.photos:
        label = units.labels[photo]
        rows[photo] = {name: label[name] or "" for name in OWN_COLUMNS} | dict(
            label["columns"] or ()
        )
    names = list(rows[units.photos[0]])
    if asked is None:
        names = list(filter(_is_harmless, names))
    else:
        if not units.job.source:  # under transfer, a column of the first cohort may well be absent
            require_columns(asked, names[len(OWN_COLUMNS) :], "config, statistics.subgroups")
        names = [name for name in names if normalise_name(name) in map(normalise_name, asked)]
    cells = {name: {photo: row[name] for photo, row in rows.items()} for name in names}
    return {name: texts for name, texts in cells.items() if any(map(is_given, texts.values()))}


def _levels(name: str, cells: Mapping[str, str], persons: Mapping[str, str]) -> Column:
    """F and f are one level, which keeps the spelling that came first. Amounts are cut into bands
    that the `persons` can fill."""
    spellings = {plain(text): text for text in reversed(list(cells.values())) if is_given(text)}
    levels = {photo: spellings.get(plain(text), UNKNOWN) for photo, text in cells.items()}
    values = {text: n for text in spellings.values() if (n := decimal_number(text)) is not None}
    numbers = {photo: values[level] for photo, level in levels.items() if level in values}
    measured = {photo: person for photo, person in persons.items() if photo in numbers}
    is_amount = len(values) >= MOSTLY * len(spellings) and not CATEGORY.fullmatch(_letters(name))
    if is_amount and measured and (len(values) > MOST_NUMBERS or _has_rare_level(levels, measured)):
        bands, order = _bands(numbers, measured)
        return Column({photo: bands.get(photo, UNKNOWN) for photo in cells}, [*order, UNKNOWN])
    return Column(levels, [*sorted(spellings.values(), key=natural_order), UNKNOWN])


def _bands(
    numbers: Mapping[str, float], persons: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Cut into as many equal bands as leave none rare. Return each photo's, and their order."""
    seen = [number for _, number in {(persons[photo], numbers[photo]) for photo in persons}]
    for count in range(MOST_BANDS, 1, -1):
        cuts = np.unique(np.quantile(seen, np.arange(1, count) / count, method="lower"))
        order = [
            f"up to {cuts[0]:g}",
            *(f"over {low:g}, up to {high:g}" for low, high in pairwise(cuts)),
            f"over {cuts[-1]:g}",
        ]
        bands = {photo: order[np.searchsorted(cuts, number)] for photo, number in numbers.items()}
        if not _has_rare_level(bands, persons):
            break
    return bands, order


def _pooled(column: Column, persons: Mapping[str, str]) -> Column:
    """Join the levels that are rare among the `persons`. If they are rare even together, another
    level joins them, or the total would give them away."""
    subjects = _subjects_by_level(column.levels, persons)
    present = [level for level in column.order if level in subjects]
    rare = [level for level in present if len(subjects[level]) < FEWEST_IN_LEVEL]
    common, name = [level for level in present if level not in rare], OTHER
    if common and 0 < len(set().union(*(subjects[level] for level in rare))) < FEWEST_IN_LEVEL:
        host = min(common, key=lambda level: (not _is_pool(level), len(subjects[level])))
        rare, name = [*rare, host], host if _is_pool(host) else f"{host} or other"
    levels = {photo: name if level in rare else level for photo, level in column.levels.items()}
    used = set(levels.values())
    return Column(
        levels, [level for level in dict.fromkeys([*column.order, name]) if level in used]
    )


def _is_pool(level: str) -> bool:
    return level.endswith((OTHER, " or other"))


def describe_splits(
    everyone: Units,
    tested: Collection[str],
    splits: Sequence[SplitRow],
    columns: Mapping[str, Column],
) -> list[Record]:
    """Say who is in the cohort and in each fold's splits. Only `tested` photos count as a test."""
    labels, grades = everyone.labels, everyone.job.scale.grades
    persons = {photo: everyone.persons[photo] for photo in everyone.photos}
    parts = _parts(set(persons), set(tested), splits)
    shown = {
        name: set(_safe_parts(column, parts, set(tested), persons))
        for name, column in columns.items()
        if len(column.order) > 1
    }

    def described(part: Part, photos: set[str]) -> Record:
        counts = [count for photo in photos if (count := labels[photo]["count"]) is not None]
        graded = Counter(labels[photo]["grade"] for photo in photos)
        levels = {"Grade": {grade: graded[number] for number, grade in enumerate(grades)}}
        for name in (name for name in shown if part in shown[name]):
            found = Counter(columns[name].levels[photo] for photo in photos)
            levels.setdefault(name, {level: found[level] for level in columns[name].order})
        return {
            "fold": part[0],
            "split": part[1],
            "photos": len(photos),
            "subjects": len({persons[photo] for photo in photos}),
            "counted": len(counts),
            "count_quartiles": np.percentile(counts, [25, 50, 75]).tolist() if counts else [],
            "levels": levels,
        }

    return [described(part, photos) for part, photos in parts.items()]


def _parts(photos: set[str], tested: set[str], splits: Sequence[SplitRow]) -> dict[Part, set[str]]:
    parts: dict[Part, set[str]] = {(None, "all"): photos}
    for fold in sorted({row["fold"] for row in splits}):
        parts |= {(fold, split): set() for split in SPLITS}
    for row in splits:
        if row["split"] in SPLITS and (row["split"] != "test" or row["photo"] in tested):
            parts[row["fold"], row["split"]].add(row["photo"])
    return parts


def _safe_parts(
    column: Column, parts: Mapping[Part, set[str]], tested: set[str], persons: Mapping[str, str]
) -> Iterator[Part]:
    """Yield the parts whose levels can be shown together, beside those of the subgroups.

    The parts that are shown cut each level into pieces, and any sum or difference of their numbers
    is made of whole pieces. So a part is shown only if it leaves no piece rare.
    """
    shown = [tested] if column.is_subgroup else []
    for part, photos in parts.items():
        sets = [*shown, photos]
        covered = {photo: persons[photo] for photo in set().union(*sets)}
        pieces = {p: (column.levels[p], *(p in members for members in sets)) for p in covered}
        if not _has_rare_level(pieces, covered):
            shown.append(photos)
            yield part


def find_untaught(parts: Sequence[Record]) -> dict[str, list[int]]:
    """Return each grade that some fold has no training photo of, with those folds."""
    folds: dict[str, list[int]] = {}
    for part in parts:
        for grade, photos in part["levels"]["Grade"].items():
            if part["split"] == "train" and not photos:
                folds.setdefault(grade, []).append(part["fold"])
    return folds
