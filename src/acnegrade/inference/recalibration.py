"""Local recalibration: a new last step from a site's own labelled photos, on its own scale."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from acnegrade.cohorts.grades import GradeReader, require_scale
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import ListedPhoto, read_listed_photos
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.visit_grades import views_always_agree
from acnegrade.dtypes import Integers
from acnegrade.errors import Remarks, UserError, raise_all
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import SiteCalibration
from acnegrade.inference.fingerprints import Thumbnails, compute_thumbnails
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.site_fit import fit_site
from acnegrade.inference.sources import admit_photos, photo_files
from acnegrade.jobs import Withdrawn
from acnegrade.scale import Scale
from acnegrade.schema import Columns, OwnNames
from acnegrade.text import encoding_hint

FEWEST_SUBJECTS = 10


def recalibrate(
    grader: Grader,
    table: Path,
    folder: Path,
    columns: OwnNames,
    stated: Scale | None,
    first_grade: int | None,
    out: Path,
    withdrawn: Withdrawn | None = None,
) -> tuple[SiteCalibration, list[str]]:
    """Write the new bundle, and return its calibration to the site, with notices.

    Without a `stated` scale, the table must show that it is on the bundle's.
    """
    bundle, remarks, files = grader.bundle, Remarks(), photo_files([folder])
    entries = read_listed_photos(table, files, columns, "grade", RowFilter(withdrawn), remarks)
    scale, written = stated or bundle.scale, [entry.grade for entry in entries]
    if stated is None and first_grade is None:
        require_scale(scale, written, Columns.from_names(columns)["grade"], table)
    reader = GradeReader(scale, first_grade, written, table, remarks)
    labels = _labels(entries, set(files), reader, remarks)
    paths = [entry.path for entry in labels]
    hashes = admit_photos(paths, entries, withdrawn, grader.cache)
    graded = {}
    for entry, (_, verdict, grade) in zip(labels, grader.grade_photos(paths), strict=True):
        if grade.grade:
            graded[entry] = verdict
        else:
            remarks.add("notice", f"left out, as {grade.reason}.", at=entry.where)
    photos = {entry: Photo("", str(entry.path), hashes[entry.path], 0, 0) for entry in graded}
    thumbnails = compute_thumbnails(list(photos.values()), grader.runtime, grader.cache or {})
    if trained_on := _trained_on(grader, photos, thumbnails):
        graded = {entry: verdict for entry, verdict in graded.items() if entry not in trained_on}
        remarks.add(
            "notice",
            f"Left out, as the bundle was trained on them or their subjects: {len(trained_on)}.",
        )
    verdicts = _by_unit(graded, labels, len(Columns.from_names(columns).images) > 1, grader)
    subjects = [entry.subject or hashes[entry.path] for entry in verdicts]
    truth = np.array([labels[entry] for entry in verdicts])
    if len(set(subjects)) < FEWEST_SUBJECTS or len(set(truth)) < 2:
        raise UserError(
            f"{table}: has usable photos of {len(set(subjects))} subjects in {len(set(truth))} "
            f"grades. At least {FEWEST_SUBJECTS} subjects in two grades are needed, and a few "
            "dozen are better." + "".join(f"\n  {notice}" for notice in remarks.notices[-10:])
        )
    site = fit_site(bundle, list(verdicts.values()), truth, subjects, scale, table)
    used = {hashes[entry.path]: thumbnails[hashes[entry.path]] for entry in graded}
    seen = bundle.fingerprints.adding("recalibrated", used).with_thumbnails(used)
    folds = [fold.number for fold in grader.folds]
    copy_bundle(bundle, out, folds, seen, site=site.model_dump(mode="json"))
    remarks.add("notice", *_notices(bundle.scale, site, truth))
    try:
        Grader(Bundle.open(out), grader.runtime)
    except UserError as error:
        cause = str(error).replace(f"{out}{os.sep}", "")
        remarks.add("notice", f"Edit the routing for the new scale before you grade. {cause}")
    return site, list(remarks.notices)


def _labels(
    entries: list[ListedPhoto], files: set[Path], grades: GradeReader, remarks: Remarks
) -> dict[ListedPhoto, int]:
    labels = {}
    for entry in entries:
        try:
            grade = grades.read(entry.grade)
        except ValueError as error:
            remarks.add("problem", f"{error} For another scale, give --scale.", at=entry.where)
            continue
        if entry.path not in files:
            hint = encoding_hint(str(entry.path))
            remarks.add("problem", f"there is no photo {entry.path}.{hint}", at=entry.where)
        elif grade is None:
            remarks.add("notice", "left out, as it has no grade.", at=entry.where)
        else:
            labels[entry] = grade
    raise_all(remarks.problems)
    return labels


def _trained_on(
    grader: Grader, photos: Mapping[ListedPhoto, Photo], thumbnails: Thumbnails
) -> set[ListedPhoto]:
    """An earlier recalibration does not count, since this one replaces it."""
    seen = grader.bundle.fingerprints.model_copy(update={"recalibrated": ""})
    seen = seen.for_folds(fold.number for fold in grader.folds)
    known = seen.learnt_from(thumbnails) | seen.copies_among(thumbnails)
    subjects = {entry.subject for entry, photo in photos.items() if photo.sha256 in known} - {""}
    return {e for e, photo in photos.items() if photo.sha256 in known or e.subject in subjects}


def _by_unit(
    photos: dict[ListedPhoto, GuardedPrediction],
    labels: Mapping[ListedPhoto, int],
    by_visit: bool,
    grader: Grader,
) -> dict[ListedPhoto, GuardedPrediction]:
    """Where the grades are those of visits, a visit's first photo stands for it."""
    visits = group_by(photos, lambda entry: (entry.subject or entry.path, entry.visit))
    if not (by_visit or views_always_agree([labels[e] for e in views] for views in visits)):
        return photos
    return {views[0]: grader.join_views([photos[e] for e in views])[0] for views in visits}


def _notices(old: Scale, site: SiteCalibration, truth: Integers) -> Iterator[str]:
    names = site.scale.grades
    if len(old.grades) != len(names):
        yield "The scales differ in length, so there is no `before`."
        absent = (name for grade, name in enumerate(names) if grade not in truth)
        yield from (f"No photo is {n}, so the new bundle will hardly give it." for n in absent)
    elif old.grades != names:
        yield "`before` takes the two scales' grades to match in order."
    if not site.scores["refitted"]:
        yield (
            "Refitted thresholds did not raise both accuracy and kappa in cross-validation, so "
            "the new bundle keeps the old ones, and gives the same grades."
        )
    elif site.ceiling is not None:
        yield f"With no photo that is {names[-1]}, it defers what looks worse than these photos."
