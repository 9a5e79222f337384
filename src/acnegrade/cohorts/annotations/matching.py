"""Which image each annotation is about."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PureWindowsPath

from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import UserError, some
from acnegrade.sheets.text import encoding_hint, plain

RENAMED = (
    "the names had been changed by a tool and were matched to these photos, whose boxes fit "
    "unless the tool also cropped, padded or turned them"
)
OUT_OF_DATE = (
    "the entries of these photos also state the name of another photo, which was taken to be out "
    "of date"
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
            "once, by one rater and without augmented copies or tiles. Of two formats in a folder, "
            "the cohort's `box_suffix` picks one."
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
    """The annotations by image, and those of none. Within one source, a guess yields to an exact
    match, since it may be about a photo that the cohort lacks."""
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
            continue
        claims.setdefault(image, []).append(annotation)
        if annotation.tool is None and (other := _other_photo(annotation.names[-1], image, names)):
            annotation.failure = (
                f"{annotation.where}: is named after {image}, but says that it was drawn on "
                f"{other}. Mend its name or its `imagePath`."
            )
        elif _other_photo(annotation.former_name, image, names):
            annotation.notes.add(OUT_OF_DATE)
    certain = {(image, first.source) for image, (first, *_) in claims.items()}
    for annotation in unmatched:
        guesses = (names.guess(n) for n in (*annotation.names, annotation.former_name) if n)
        image = next(filter(None, guesses), None)
        is_upload = annotation.tool == "Label Studio"  # whose names always need a guess
        if image is None or ((image, annotation.source) in certain and not is_upload):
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
    try:
        return next(filter(None, matches), None)
    except UserError:  # several photos have the name
        within = f"{annotation.folder}/{annotation.names[0]}"
        if annotation.folder and (image := names.find(within, annotation.where, any_suffix=True)):
            return image
        raise


def _other_photo(stated: str, image: str, names: PhotoNames) -> str | None:
    """Return the photo that a file states, if that is not the one that the file is named after."""
    if not stated or plain(PureWindowsPath(stated).stem) == plain(PureWindowsPath(image).stem):
        return None
    with suppress(UserError):
        return other if (other := names.find(stated, "", any_suffix=True)) != image else None
    return None
