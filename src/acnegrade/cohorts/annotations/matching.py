"""Which image each annotation is about."""

import re
from collections.abc import Iterable

from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError, some
from acnegrade.sheets.text import encoding_hint

RENAMED = (
    "the names had been changed by a tool and were matched to these photos, whose boxes fit "
    "unless the tool also cropped, padded or turned them"
)
TRIED = (
    "Each was also tried without its folders, Label Studio's upload prefix and Roboflow's suffix, "
    "and then matched none, or several, or one that has other boxes."
)


def by_image(
    annotations: Iterable[Annotation], source: str, names: PhotoNames, remarks: Remarks
) -> dict[str, Annotation]:
    claims, strays = _claims(annotations, names, remarks)
    for image, (first, *others) in claims.items():
        remarks.problems += [
            f"{other.where}: {image} already has its boxes in {first.where}. Export each photo "
            "once, by one rater and without augmented copies. Of two formats in a folder, the "
            "cohort's `box_suffix` picks one."
            for other in others
        ]
    remarks.problems += dict.fromkeys(
        first.failure for first, *_ in claims.values() if first.failure
    )
    told = remarks.notices if claims else remarks.problems
    told += dict.fromkeys(stray.failure for stray in strays if stray.failure)
    if unknown := [stray.names[0] for stray in strays if not stray.failure]:
        hint = encoding_hint(*unknown)
        told.append(f"{source}: names that match no image: {some(unknown)}. {TRIED}{hint}")
    return {image: first for image, (first, *_) in claims.items() if not first.failure}


def _claims(
    annotations: Iterable[Annotation], names: PhotoNames, remarks: Remarks
) -> tuple[dict[str, list[Annotation]], list[Annotation]]:
    """The annotations by image, and those of none. A guess never takes an exact match's place."""
    claims: dict[str, list[Annotation]] = {}
    unmatched, strays = [], []
    for annotation in annotations:
        try:
            image = _as_written(annotation, names)
        except UserError as error:
            remarks.problems.append(str(error))
            continue
        if image is None:
            unmatched.append(annotation)
        else:
            claims.setdefault(image, []).append(annotation)
    certain = set(claims)
    for annotation in unmatched:
        guesses = (names.guess(n) for n in (*annotation.names, annotation.former_name) if n)
        image = next(filter(None, guesses), None)
        if image is None or image in certain:
            strays.append(annotation)
        else:
            annotation.notes.add(RENAMED)
            claims.setdefault(image, []).append(annotation)
    return claims, strays


def _as_written(annotation: Annotation, names: PhotoNames) -> str | None:
    # Ultralytics keeps a tree of `labels` beside one of `images`.
    beside = re.sub(r"(^|/)labels/", r"\1images/", annotation.names[0])
    # Tools often work on a JPEG copy, and state that name.
    matches = (
        names.find(name, annotation.where, any_suffix)
        for any_suffix in (False, True)
        for name in (*annotation.names, beside)
    )
    return next(filter(None, matches), None)
