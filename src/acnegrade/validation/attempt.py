"""The bundles' answers on a site's photos, and which of those photos are a fair test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from acnegrade.bundles.fingerprints import Fingerprints, Thumbnails, compute_thumbnails
from acnegrade.cohorts.groups import grouped
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.config.jobs import Withdrawn
from acnegrade.errors import UserError
from acnegrade.grading.assessor import Assessed, Assessor
from acnegrade.grading.outputs import take_in
from acnegrade.grading.photo_sheet import Entry
from acnegrade.grading.visits import as_one_visit
from acnegrade.validation.site_table import SiteTable

# Why a graded photo is not scored. The first that applies is given.
TRAINED_ON = "a bundle was trained on it"
SAME_SUBJECT = "a bundle was trained on its subject"
NO_GRADE = {"unreadable": "it cannot be read", "retake": "it was refused as a poor photo"}


@dataclass(frozen=True)
class BundleEvaluation:
    site: SiteTable
    assessors: Mapping[str, Assessor]  # the first is the one that the report is about
    hashes: Mapping[str, str]  # by photo, of those that can be opened
    answers: Mapping[str, Mapping[str, Assessed]]  # by bundle and photo

    @classmethod
    def make(
        cls, site: SiteTable, assessors: Mapping[str, Assessor], withdrawn: Withdrawn | None
    ) -> "BundleEvaluation":
        for where, subject in site.subjects.items():
            refuse_subject(withdrawn, subject, None, where)
        rows = site.checked.listings
        entries = [
            Entry(file, rows[photo].where, rows[photo].subject or "", "", "", "")
            for photo, file in site.files.items()
        ]
        cache = next(iter(assessors.values())).runtime.cache
        found = take_in(list(site.files.values()), entries, withdrawn, cache)
        hashes = {photo: found[file] for photo, file in site.files.items() if file in found}
        attempt = cls(site, assessors, hashes, {n: _assess(site, a) for n, a in assessors.items()})
        if attempt.leaked and not attempt.scored:
            raise UserError(
                f"{site.job.table}: a bundle learnt from every photo that can be scored, or from "
                "another photo of its subject. Evaluate it on other patients."
            )
        return attempt

    def trained_on(self, name: str) -> list[str]:
        seen = self.fingerprints(name)
        copies = seen.copies_among(self._thumbnails) if seen.perceptual else set()
        return self._photos_in(seen.learnt_from(self.hashes.values()) | copies)

    def adapted_to(self, name: str) -> list[str]:
        return self._photos_in(self.fingerprints(name).adapted_to(self.hashes.values()))

    def fingerprints(self, name: str) -> Fingerprints:
        assessor = self.assessors[name]
        return Fingerprints.from_bundle(assessor.bundle).of_folds(
            fold.number for fold in assessor.folds
        )

    @cached_property
    def leaked(self) -> dict[str, str]:
        """The photos that would flatter one of the bundles, each with the reason."""
        rows, seen = (
            self.site.checked.listings,
            {p for n in self.assessors for p in self.trained_on(n)},
        )
        subjects = {rows[photo].subject for photo in seen} - {None}
        return {
            photo: TRAINED_ON if photo in seen else SAME_SUBJECT
            for photo in self.site.files
            if photo in seen or rows[photo].subject in subjects
        }

    @cached_property
    def left_out(self) -> dict[str, str]:
        """All bundles are scored on the same photos."""
        ungraded = {
            photo: NO_GRADE[answer.grade.status]
            for answers in self.answers.values()
            for photo, answer in answers.items()
            if answer.grade.grade is None
        }
        return ungraded | self.leaked

    @cached_property
    def scored(self) -> list[str]:
        return [photo for photo in self.site.files if photo not in self.left_out]

    @cached_property
    def offered(self) -> list[str]:
        """The scored photos, and those that would be if they had got a grade."""
        unfair = (TRAINED_ON, SAME_SUBJECT)
        return [photo for photo in self.site.files if self.left_out.get(photo) not in unfair]

    @cached_property
    def _thumbnails(self) -> Thumbnails:
        name, assessor = next(iter(self.assessors.items()))
        readable = [
            Photo(photo, str(self.site.files[photo]), sha256, 0, 0)
            for photo, sha256 in self.hashes.items()
            if not self.answers[name][photo].verdict.problem
        ]
        return compute_thumbnails(readable, assessor.runtime, assessor.runtime.cache)

    def _photos_in(self, hashes: set[str]) -> list[str]:
        return [photo for photo, sha256 in self.hashes.items() if sha256 in hashes]


def _assess(site: SiteTable, assessor: Assessor) -> dict[str, Assessed]:
    assessed = dict(zip(site.files, assessor.assess(list(site.files.values())), strict=True))
    return (
        assessed | dict(_with_their_visits(assessed, site, assessor))
        if site.checked.by_visit
        else assessed
    )


def _with_their_visits(
    assessed: Mapping[str, Assessed], site: SiteTable, assessor: Assessor
) -> Iterator[tuple[str, Assessed]]:
    """Where a grade is that of a visit, so is the answer that is held against it."""
    graded, rows = [p for p in assessed if assessed[p].verdict.predictions], site.checked.listings
    for photos in grouped(graded, lambda photo: (rows[photo].subject or photo, rows[photo].visit)):
        verdicts = as_one_visit([assessed[photo].verdict for photo in photos], assessor)
        for photo, verdict in zip(photos, verdicts, strict=True):
            path, _, alone = assessed[photo]
            yield photo, Assessed(path, verdict, assessor.worded(alone.image, verdict))
