"""Which lesions count: those in a protocol's regions and, at a visit, in each zone's best view."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from acnegrade.boxes import count_by_type, split_count, sum_by_type
from acnegrade.errors import UserError
from acnegrade.features.regions import HALVES, OUTSIDE, REGIONS, ZONES, RegionMap
from acnegrade.inference.grade import Box, Grade
from acnegrade.methods.prediction import Prediction
from acnegrade.settings import did_you_mean

WHOLE_FACE, PART, SUMMED = "whole face", "part of the face", "sum of views"
CHEEKS = {"left_cheek", "right_cheek"}
# The cm² of a region that must be in sight for a count. A side view has less of the far cheek.
LEAST_AREAS = dict(zip(REGIONS, (10, 13, 13, 2, 4), strict=True))


@dataclass(frozen=True)
class Protocol:
    """What a study counts, and whether its photos are mirror images."""

    leave_out: tuple[str, ...] = ()
    count_outside: bool = False
    mirrored: bool = False

    def __post_init__(self) -> None:
        for name in set(self.leave_out) - set(REGIONS):
            raise UserError(f"No such region to leave out: {did_you_mean(name, REGIONS)}")

    @property
    def suffix(self) -> str:
        """Name what changes the counts, to follow the name of the bundle."""
        without = (f" without {name}" for name in REGIONS if name in self.leave_out)
        return "".join(without) + " with outside" * self.count_outside

    def apply(
        self,
        prediction: Prediction,
        regrade: Callable[[Prediction, float], Prediction],
        by_halves: bool = False,
        half: str | None = None,
    ) -> Prediction:
        """Count and grade only the lesions in its regions.

        With `by_halves`, a frontal photo has the grade of its worse half. One `half` alone is
        counted for a side of a split face."""
        regions, boxes, flags = prediction.regions, prediction.boxes, prediction.flags
        if prediction.count is None or boxes is None:
            return prediction
        if regions is None:
            return replace(prediction, flags=[*flags, "no_regions"])
        unwanted = {*self.leave_out, *[OUTSIDE] * (not self.count_outside)}
        left_out = (z for z in ZONES if z.region in unwanted or half not in (None, z.half))
        regions, zones = (
            replace(regions, left_out=frozenset(left_out)),
            regions.zones(boxes.centres),
        )
        counted = regions.counts(boxes.centres)
        graded = sum(zone.region not in unwanted for zone in zones)
        if by_halves and regions.side is None:
            halves = Counter(zone.half for zone in compress(zones, counted))
            graded, flags = max(halves[name] for name in HALVES), [*flags, "by_halves"]
        if graded < len(boxes):
            prediction = regrade(prediction, graded / len(boxes))
        if not counted.all():
            count = round((prediction.count or 0) * counted.mean())
            typed = split_count(count, count_by_type(boxes[counted], prediction.typed_counts))
            prediction = replace(prediction, count=count, typed_counts=typed)
        return replace(prediction, regions=regions, flags=flags)


USUAL = Protocol()


def region_maps(views: Sequence[Grade]) -> list[RegionMap | None]:
    """Return the map of each of a visit's views, which leaves out the zones that another view
    shows more of. All are None if the counts must be added up.

    A view without regions is passed over where the others show both cheeks."""
    maps = [RegionMap.from_json(view.regions) if view.regions else None for view in views]
    areas = [regions.areas if regions else dict.fromkeys(ZONES, -1.0) for regions in maps]
    best = {zone: np.argmax([own[zone] for own in areas]) for zone in ZONES}
    maps = [
        regions and replace(regions, left_out=regions.left_out | {z for z in best if best[z] != n})
        for n, regions in enumerate(maps)
    ]
    return maps if all(maps) or CHEEKS.issubset(_shown(maps)) else [None] * len(maps)


def counted_boxes(views: Sequence[Grade]) -> list[list[Box]]:
    """Return the boxes of each view that count towards the visit."""
    maps = region_maps(views)
    return [
        list(compress(view.boxes, regions.counts([box.centre for box in view.boxes])))
        if regions
        else [box for box in view.boxes if box.counted and not any(maps)]
        for view, regions in zip(views, maps, strict=True)
    ]


def with_counts(grade: Grade, views: Sequence[Grade]) -> Grade:
    """Give a visit's grade the counts of its views, with each lesion once if their regions are
    known. A photo is a visit with one view."""
    if any(view.count is None for view in views):
        return grade
    count = sum(view.count or 0 for view in views)
    typed = sum_by_type(view.typed_counts for view in views)
    if not any(maps := region_maps(views)):
        coverage = SUMMED if views[1:] else None
        return replace(grade, count=count, typed_counts=typed, region_counts={}, coverage=coverage)
    by_region: dict[str, float] = dict.fromkeys([*REGIONS, OUTSIDE], 0)
    by_type: dict[str, float] = dict.fromkeys(typed, 0)
    for view, regions, boxes in zip(views, maps, counted_boxes(views), strict=True):
        # A count is scaled to a rater's and averaged over folds, so a box is not exactly one.
        worth = (view.count or 0) / max(1, sum(box.counted for box in view.boxes))
        for box in boxes:
            by_region[regions.at(box.centre)[0] if regions else OUTSIDE] += worth
            if box.lesion_type in by_type:
                by_type[box.lesion_type] += worth
    if views[1:]:
        count = round(sum(by_region.values()))
        typed = split_count(count, by_type)
    shown, counts = _shown(maps), split_count(count, by_region)
    wanted = {z.region for regions in filter(None, maps) for z in set(ZONES) - regions.left_out}
    return replace(
        grade,
        count=count,
        typed_counts=typed,
        region_counts={name: counts[name] for name in shown},
        coverage=WHOLE_FACE if CHEEKS | wanted <= {*shown, OUTSIDE} else PART,
    )


def _shown(maps: Sequence[RegionMap | None]) -> list[str]:
    """List the regions of which the maps count enough."""
    areas = dict.fromkeys([*REGIONS, OUTSIDE], 0.0)
    for regions in filter(None, maps):
        for zone, area in regions.areas.items():
            areas[zone.region] += area * (zone not in regions.left_out)
    return [name for name in REGIONS if areas[name] >= LEAST_AREAS[name]]
