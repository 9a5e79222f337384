"""The bundles' answers on a site's photos, and which of those photos are a fair test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from acnegrade.bundles.fingerprints import Fingerprints
from acnegrade.config.jobs import Withdrawn
from acnegrade.grading.assessor import Assessed, Assessor
from acnegrade.grading.outputs import take_in
from acnegrade.grading.photo_sheet import Entry
from acnegrade.methods.prediction import by_visit
from acnegrade.validation.site_table import SiteTable

# Why a graded photo is not scored. The first that applies is given.
TRAINED_ON = "a bundle was trained on it"
SAME_SUBJECT = "a bundle was trained on its subject"
NO_GRADE = {"unreadable": "it cannot be read", "retake": "it was refused as a poor photo"}


@dataclass(frozen=True)
class Attempt:
    site: SiteTable
    assessors: Mapping[str, Assessor]  # the first is the one that the report is about
    hashes: Mapping[str, str]  # by photo, of those that can be opened
    answers: Mapping[str, Mapping[str, Assessed]]  # by bundle and photo

    @classmethod
    def make(
        cls, site: SiteTable, assessors: Mapping[str, Assessor], withdrawn: Withdrawn | None
    ) -> "Attempt":
        rows = site.checked.listings
        entries = [
            Entry(file, rows[photo].where, rows[photo].subject or "", "", "", "")
            for photo, file in site.files.items()
        ]
        cache = next(iter(assessors.values())).runtime.cache
        found = take_in(list(site.files.values()), entries, withdrawn, cache)
        hashes = {photo: found[file] for photo, file in site.files.items() if file in found}
        return cls(site, assessors, hashes, {n: _assess(site, its) for n, its in assessors.items()})

    def trained_on(self, name: str) -> list[str]:
        return self._photos_in(self.fingerprints(name).learnt_from(self.hashes.values()))

    def adapted_to(self, name: str) -> list[str]:
        return self._photos_in(self.fingerprints(name).adapted_to(self.hashes.values()))

    def fingerprints(self, name: str) -> Fingerprints:
        assessor = self.assessors[name]
        return Fingerprints.of(assessor.bundle).of_folds(fold.number for fold in assessor.folds)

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
        """All bundles are scored on the same photos. Leaked ones are, if there are no others."""
        ungraded = {
            photo: NO_GRADE[each.grade.status]
            for answers in self.answers.values()
            for photo, each in answers.items()
            if each.grade.grade is None
        }
        fair = self.site.files.keys() - ungraded.keys() - self.leaked.keys()
        return ungraded | self.leaked if fair else ungraded

    @cached_property
    def scored(self) -> list[str]:
        return [photo for photo in self.site.files if photo not in self.left_out]

    @cached_property
    def offered(self) -> list[str]:
        """The scored photos, and those that would be if they had got a grade."""
        unfair = (TRAINED_ON, SAME_SUBJECT)
        return [photo for photo in self.site.files if self.left_out.get(photo) not in unfair]

    def _photos_in(self, hashes: set[str]) -> list[str]:
        return [photo for photo, sha256 in self.hashes.items() if sha256 in hashes]


def _assess(site: SiteTable, assessor: Assessor) -> dict[str, Assessed]:
    assessed = dict(zip(site.files, assessor.assess(list(site.files.values())), strict=True))
    return (
        assessed | dict(_with_their_visits(assessed, site, assessor))
        if site.job.by_visit
        else assessed
    )


def _with_their_visits(
    assessed: Mapping[str, Assessed], site: SiteTable, assessor: Assessor
) -> Iterator[tuple[str, Assessed]]:
    """A model that learnt from whole visits joins their views before it grades."""
    graded = {photo: each for photo, each in assessed.items() if each.verdict.predictions}
    visits = {p: (row.subject or p, row.visit) for p, row in site.checked.listings.items()}
    by_fold = (
        by_visit(
            (replace(each.verdict.predictions[n], photo=photo) for photo, each in graded.items()),
            visits,
            fold.together,
        )
        for n, fold in enumerate(assessor.folds)
    )
    for (photo, each), *predictions in zip(graded.items(), *by_fold, strict=True):
        verdict = replace(assessor.verdict(predictions), quality=each.verdict.quality)
        yield photo, Assessed(each.path, verdict, assessor.worded(each.grade.image, verdict))
