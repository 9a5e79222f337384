"""What became of each lesion between two registered photos.

A detector's boxes flicker where a lesion is near its threshold. So a lesion with a box in only one
photo is judged by both maps at its place, and by how much of its look both photos show there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from acnegrade.dtypes import Float32Array, Floats
from acnegrade.features.alignment import Registration, blurred
from acnegrade.inference.grade import Box, GradedPhoto, Lesion
from acnegrade.inference.squares import Square

RADII = (4, 16)  # pixels of a square, within which a box's size is believed
CORE = 0.5  # of a box. The skin around a lesion looks the same with it and without it
SLACK = 1  # pixels by which a registration may be off
STILL_THERE = 0.7  # the shares of a lesion's map and of its look that the other photo has, added
UNCHANGED = 0.5  # the share of its look that a mole keeps, forwards and backwards
MONTHS = 77  # days: twelve weeks, less a visit's window


@dataclass(frozen=True)
class Spots:
    """What a model found in a photo, in the points of the photo's square."""

    square: Square
    photo: GradedPhoto
    day: float | None

    @property
    def boxes(self) -> Sequence[Box]:
        return self.photo.grade.boxes

    @cached_property
    def density(self) -> Floats | None:
        return self.photo.guarded.density

    @cached_property
    def centres(self) -> Float32Array:
        centres = np.array([box.centre for box in self.boxes], np.float32).reshape(-1, 2)
        return self.square.from_photo(centres)

    @cached_property
    def radii(self) -> Floats:
        sides = [(box.x1 - box.x0 + box.y1 - box.y0) / 2 for box in self.boxes]
        return np.clip(np.divide(sides, 2 * self.square.pixel), *RADII)

    def strength(self, centre: Float32Array, radius: float) -> float:
        """Sum the map around a place. It is 0 for a detector that makes none."""
        if self.density is None:
            return 0
        cell, place = np.divide(self.square.size, len(self.density)), self.square.to_photo(centre)
        offsets = (np.arange(len(self.density)) + 0.5) * cell[:, None] - place[:, None]
        sigma = np.maximum(0.8 * radius * self.square.pixel, 0.6 * cell)[:, None]
        across, down = np.exp(-0.5 * (offsets / sigma) ** 2)
        return float(down @ self.density @ across)

    def carry(self, box: Box, source: "Spots", centre: Float32Array) -> Box:
        """Place another photo's box in this one, where it has no confidence."""
        zoom, (x, y) = (
            self.square.pixel / source.square.pixel,
            self.square.to_photo(centre).tolist(),
        )
        across, down = zoom * (box.x1 - box.x0) / 2, zoom * (box.y1 - box.y0) / 2
        x0, y0, x1, y1 = (round(edge, 3) for edge in (x - across, y - down, x + across, y + down))
        return Box(x0, y0, x1, y1, None, box.lesion_type).placed(self.photo.guarded.regions)

    def track(self, number: int, lesion: str | None) -> "Track":
        """Start a track at one of the boxes."""
        centre, radius = self.centres[number], self.radii[number]
        row = Lesion(self.boxes[number], lesion)
        return Track(row, centre, radius, self.strength(centre, radius), self.day)


@dataclass(frozen=True)
class Track:
    """A lesion at one visit, in the points of that visit's square."""

    row: Lesion
    centre: Float32Array
    radius: float
    strength: float  # of the map, when it last had a box
    since: float | None  # the day from which it has looked the same
    look: float = 1  # the share of its look that is left since it last had a box
    is_hidden: bool = False  # it is only carried, for its id's sake


def advance(
    tracks: Sequence[Track], before: Spots, after: Spots, step: Registration, names: Iterator[str]
) -> list[Track]:
    """Return a track for each of the later boxes, and then those of the lesions without one."""
    tracks = [track for track in tracks if track.row.state != "resolved"]
    places = np.array([track.centre for track in tracks], np.float32).reshape(-1, 2)
    moved, origins = step.warp(places), step.warp.inverse(after.centres)
    was, now = before.square.skin.brightness, step.warp.pull(after.square.skin.brightness)
    is_shared, result = step.shows(origins), []
    pairs = _pair_up(tracks, moved, after)

    for number, (origin, radius) in enumerate(zip(origins, after.radii, strict=True)):
        old = tracks[pairs[number]] if number in pairs else None
        track = after.track(number, old.row.lesion if old else next(names))
        was_there = _kept_look(now, was, origin, radius)
        strength = _ratio(before.strength(origin, radius), track.strength)
        is_old = old or was_there + strength >= STILL_THERE
        state = ("persisting" if is_old else "new") if is_shared[number] else None
        if old and (not state or min(was_there, _kept_look(was, now, origin, radius)) >= UNCHANGED):
            track = replace(track, since=old.since)
        result.append(_in_state(track, state, after.day))

    for number in sorted(set(range(len(tracks))) - set(pairs.values())):
        old = tracks[number]
        box = after.carry(old.row.box, before, moved[number])
        track = replace(old, row=old.row._replace(box=box), centre=moved[number])
        if old.is_hidden or not step.shows(old.centre[None])[0]:
            result.append(_in_state(replace(track, is_hidden=True), None, after.day))
            continue
        look = old.look * _kept_look(was, now, old.centre, old.radius)
        strength = _ratio(after.strength(track.centre, old.radius), old.strength)
        state = "persisting" if look + strength >= STILL_THERE else "resolved"
        since = old.since if look >= UNCHANGED and state == "persisting" else after.day
        result.append(_in_state(replace(track, look=look, since=since), state, after.day))
    return result


def on_shared_skin(before: Spots, after: Spots, step: Registration) -> tuple[list[Box], list[Box]]:
    """Return the boxes of each photo on the skin that both show, all placed in the later one."""
    earlier = zip(before.boxes, step.warp(before.centres), step.shows(before.centres), strict=True)
    later = compress(after.boxes, step.shows(step.warp.inverse(after.centres)))
    return [after.carry(box, before, at) for box, at, shown in earlier if shown], list(later)


def _pair_up(tracks: Sequence[Track], moved: Float32Array, after: Spots) -> dict[int, int]:
    """Give each box the track that it lies on, the closest pairs first."""
    reach = np.add.outer(after.radii, [track.radius for track in tracks]) * 0.75
    distances = np.linalg.norm(after.centres[:, None] - moved, axis=2) / reach
    pairs: dict[int, int] = {}
    for box, track in sorted(np.argwhere(distances < 1).tolist(), key=lambda p: distances[*p]):
        if box not in pairs and track not in pairs.values():
            pairs[box] = track
    return pairs


def _kept_look(
    own: Float32Array, other: Float32Array, centre: Float32Array, radius: float
) -> float:
    """Return how much of one image's spot the other shows, as the slope of a regression."""
    radius *= CORE
    reach = round(2 * radius)
    x, y = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    weights = np.exp(-0.25 * (x**2 + y**2) / radius**2)  # the roots of a Gaussian's

    def patch(image: Float32Array, margin: int) -> Float32Array:
        side = 2 * (reach + margin) + 1
        return blurred(cv2.getRectSubPix(image, (side, side), centre.tolist()), radius / 4)

    spot, shading = (
        patch(own, 0).ravel() * weights,
        np.column_stack([x, y, x * 0 + 1]) * weights[:, None],
    )
    spot -= shading @ np.linalg.lstsq(shading, spot)[0]
    template = (spot * weights).reshape(2 * reach + 1, -1).astype(np.float32)
    around = patch(other, SLACK)
    return _ratio(
        cv2.matchTemplate(around - around.mean(), template, cv2.TM_CCORR).max(), spot @ spot
    )


def _ratio(part: float, whole: float) -> float:
    return float(np.clip(part / (whole + 1e-9), 0, 1))


def _in_state(track: Track, state: str | None, day: float | None) -> Track:
    has_lasted = day is not None and track.since is not None and day - track.since >= MONTHS
    row = track.row._replace(state=state, likely_mole_or_scar=has_lasted and bool(state))
    return replace(track, row=row)
