"""Drafts that come back from an annotation tool. Only those that a person checked are a rater's.

A file's name is all that both tools are sure to give back. So it holds a part of the photo's
SHA-256, which finds the photo again, and a checksum that tells whether anybody changed the draft.
"""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.annotations.marks import Annotation, area
from acnegrade.cohorts.photos import Photo
from acnegrade.errors import Remarks, UserError, some
from acnegrade.files import digest
from acnegrade.schema import CohortFiles
from acnegrade.text import plain

UNTYPED = "lesion"  # the label of a box with no type, since both tools want one
NO_LESIONS = "no lesions"  # the tag by which a rater says that a photo needs no box
CHECKED = "checked"  # the tag by which a rater in CVAT says that a draft is right as it stands
DRAFT_PREFIX = "draft1"  # with the version of this scheme
HASH_DIGITS = 12

MODEL_LABELLED = (
    "nothing shows that a person checked the drafts of these photos (by submitting them in Label "
    f"Studio, or with the tag `{CHECKED}` in CVAT), so their boxes are model-labelled and not used"
)
UNFINISHED = (
    f"these drafts have no box and no tag `{NO_LESIONS}`, which is how CVAT lists unfinished "
    "photos, so they count as not annotated"
)
STRAYS = "these drafts are of photos that the cohort no longer has, or that were edited since"


class DraftName(NamedTuple):
    photo: str
    checksum: str

    @classmethod
    def within(cls, text: str) -> "DraftName | None":
        found = re.search(rf"{DRAFT_PREFIX}-([0-9a-f]{{{HASH_DIGITS}}})-([0-9a-f]{{8}})", text)
        return cls(*found.groups()) if found else None

    @property
    def file(self) -> str:
        return f"{DRAFT_PREFIX}-{self.photo}-{self.checksum}.jpg"


def short_hash(sha256: str) -> str:
    return sha256[:HASH_DIGITS]


def drafted_hashes(folder: Path) -> set[str]:
    """Return the `short_hash` of each photo whose copy lies below a folder."""
    names = (DraftName.within(path.name) for path in folder.rglob("*.jpg"))
    return {name.photo for name in names if name}


def box_checksum(boxes: Iterable[tuple[Sequence[float], str]]) -> str:
    """Hash corners and labels, in any order. A draft's corners are whole pixels, so a tool's own
    rounding changes nothing."""
    return digest(sorted((list(map(round, corners)), plain(label)) for corners, label in boxes))[:8]


@dataclass
class ReturnedDrafts:
    """One rater's annotations, with the drafts sorted out."""

    kept: list[Annotation] = field(default_factory=list)  # those that are no drafts, or checked
    passed_over: dict[str, str] = field(default_factory=dict)  # by photo: why
    has_drafts: bool = False

    def settle(self, boxed: Container[str]) -> None:
        """Another round, or another file, has given these photos a rater's boxes."""
        self.passed_over = {p: why for p, why in self.passed_over.items() if p not in boxed}

    def passed_over_for(self, reason: str) -> list[str]:
        return sorted(photo for photo, why in self.passed_over.items() if why == reason)

    @property
    def notices(self) -> list[str]:
        reasons = (MODEL_LABELLED, UNFINISHED, STRAYS)
        return [
            f"{why}: {some(photos)}." for why in reasons if (photos := self.passed_over_for(why))
        ]


def sort_drafts(
    annotations: Iterable[Annotation],
    photos: Iterable[Photo],
    reading: CohortFiles,
    remarks: Remarks,
) -> ReturnedDrafts:
    returned, copies = ReturnedDrafts(), dict[str, list[str]]()
    for photo in photos:
        copies.setdefault(short_hash(photo.sha256), []).append(photo.photo)
    # By their boxes, since a later export of one project repeats the earlier ones.
    corrected: dict[DraftName, Annotation] = {}
    accepted: dict[DraftName, Annotation] = {}
    typed = reading.count_types or reading.lesion_types or reading.rename_types
    for annotation in annotations:
        if (name := DraftName.within(annotation.names[0])) is None or annotation.failure:
            returned.kept.append(annotation)
            continue
        if annotation.tool is None:
            raise UserError(
                f"{annotation.where}: is a draft, in a format that does not show which photos are "
                "finished. Export `JSON` from Label Studio, or `CVAT for images` from CVAT."
            )
        returned.has_drafts = True
        names, is_clear = copies.get(name.photo), NO_LESIONS in annotation.tags
        now = DraftName(name.photo, _annotation_checksum(annotation))
        # Where no class matters, a label that was renamed in the tool is no correction.
        is_same = now == name or (
            not typed and _annotation_checksum(annotation, UNTYPED) == name.checksum
        )
        if is_clear and annotation.marks:
            annotation.problems.append(f"{annotation.where}: it has boxes, and `{NO_LESIONS}` too.")
        if names is None:
            returned.passed_over[name.file] = STRAYS
        elif annotation.problems:
            for problem in annotation.problems:
                remarks.refuse(problem, "skip_bad_boxes", reading.skip_bad_boxes)
        elif annotation.tool == "CVAT" and annotation.is_empty and not annotation.submitted:
            returned.passed_over = dict.fromkeys(names, UNFINISHED) | returned.passed_over
        elif is_same and not annotation.submitted:
            returned.passed_over |= dict.fromkeys(names, MODEL_LABELLED)
        else:
            (accepted if is_same else corrected).setdefault(now, annotation)
    # A draft that was accepted at first, and corrected on a second look, counts as corrected.
    changed = {name.photo for name in corrected}
    accepted = {name: entry for name, entry in accepted.items() if name.photo not in changed}
    for name, annotation in (corrected | accepted).items():
        returned.kept += (_as_rater_annotation(annotation, photo) for photo in copies[name.photo])
    return returned


def _annotation_checksum(annotation: Annotation, label: str = "") -> str:
    """Hash the marks, without stray clicks, which have no area."""
    marks = (mark for mark in annotation.marks if mark.is_point or area(mark.corners))
    return box_checksum((mark.corners, label or mark.lesion_type) for mark in marks)


def _as_rater_annotation(annotation: Annotation, photo: str) -> Annotation:
    marks = [
        mark._replace(lesion_type="") if mark.lesion_type == UNTYPED else mark
        for mark in annotation.marks
    ]
    return replace(
        annotation, names=[photo], marks=marks, folder="", was_draft=True, by_model=False
    )
