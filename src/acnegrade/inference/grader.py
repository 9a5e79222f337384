"""The Python API: `Grader.load(bundle).grade(photos)`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.withdrawn import find_withdrawn, refuse_photo
from acnegrade.errors import UserError
from acnegrade.inference.assessor import Assessed, Assessor, open_automatic, photo_files
from acnegrade.inference.examination import Held, InMemory, Source, hash_sources
from acnegrade.inference.grade import Grade, boxes_in, map_in
from acnegrade.inference.photo_sheet import read_photo_sheet
from acnegrade.inference.probe import check_probes
from acnegrade.jobs import Withdrawn
from acnegrade.longitudinal.course import build_courses, in_time
from acnegrade.longitudinal.timeline import UNSTATED
from acnegrade.report.grade_folder import assess_listed, take_in
from acnegrade.runtime import DEVICES, Runtime, usable_cores
from acnegrade.schema import COLUMNS, OwnNames

Location = str | os.PathLike[str]
Photos = Location | Held | Iterable[Location | Held]


class Grader(Assessor):
    """Grades photos with a frozen bundle. Only `load`, `grade` and `stream` are public."""

    _configfiles: Sequence[Path] = ()

    @classmethod
    def load(
        cls,
        bundle: Location,
        *,
        fold: int | None = None,
        device: str = "auto",
        routing: Location | None = None,
        cache: Location | None = None,
        configfile: Location | None = None,
    ) -> "Grader":
        """`fold` picks one of the ensemble. With a `cache` folder, a photo is computed once.
        A `configfile` leads to the withdrawals of a study that lies elsewhere."""
        if device not in DEVICES:
            raise UserError(f"The device is auto, cpu, cuda or mps, not `{device}`.")
        runtime = Runtime(Path(cache or os.devnull), device, usable_cores())
        rules = Path(routing) if routing else None
        grader = cls(open_automatic(Path(bundle)), runtime, fold, rules, cached=bool(cache))
        grader._configfiles = [Path(configfile).absolute()] if configfile else []
        check_probes(grader.folds)
        return grader

    def grade(
        self,
        photos: Photos,
        *,
        table: Location | None = None,
        columns: OwnNames | None = None,
    ) -> list[Grade]:
        """A grade for each photo, in order. A folder stands for the photos below it.

        A `table` says whose the files are, and `columns` gives your names for its columns."""
        if table is not None:
            sources = list(_sources(photos))
            files = [source for source in sources if isinstance(source, Path)]
            if len(files) < len(sources):
                raise UserError(
                    f"{table}: a table names files, so it cannot go with photos in memory."
                )
            return self._grade_listed(files, Path(table), columns or {})
        if isinstance(photos, str | os.PathLike | list | tuple):
            return self._grade_all(list(_sources(photos)))
        # A generator may overwrite or close what it yielded as soon as it is asked for the next.
        return list(self.stream(photos))

    def stream(self, photos: Photos) -> Iterator[Grade]:
        """The same grades as `grade`, each as soon as it is made."""
        return (self._grade_all([source])[0] for source in _sources(photos))

    def _grade_all(self, sources: list[Source]) -> list[Grade]:
        # Only a file's bytes tell whose a photo is, so an opened image is known by its file.
        opened = (getattr(s.photo, "filename", "") for s in sources if isinstance(s, InMemory))
        known: list[Source] = [*sources, *(Path(os.fsdecode(name)) for name in opened if name)]
        if withdrawn := self._withdrawn(s for s in known if isinstance(s, Path)):
            for source, sha256 in hash_sources(known).items():
                refuse_photo(withdrawn, sha256, source)
        return list(map(_with_evidence, self.assess(sources)))

    def _withdrawn(self, files: Iterable[Path]) -> Withdrawn | None:
        """The lists are read for each call, since a program may run for longer than a consent."""
        folders = {self.bundle.folder, *(file.parent for file in files)}
        return find_withdrawn(folders, self._configfiles)

    def _grade_listed(self, files: list[Path], table: Path, columns: OwnNames) -> list[Grade]:
        if unknown := columns.keys() - set(COLUMNS):
            raise UserError(f"`columns` has the key `{min(unknown)}`. Use {', '.join(COLUMNS)}.")
        remarks = Remarks()
        entries = read_photo_sheet(table, files, columns, "subject", remarks)
        entries, timelines = in_time(entries, UNSTATED, [])  # the visits' order is not used
        for notice in remarks.notices:
            warnings.warn(notice, stacklevel=3)
        take_in(files, entries, self._withdrawn([table, *files]), self.cache)
        assessed = assess_listed(self, files, entries)
        courses = build_courses(
            entries, timelines, {result.path: result for result in assessed}, self
        )
        visits = (step.visit for course in courses for step in course.steps)
        of_visit = {entry.path: visit.grade for visit in visits for entry in visit.entries}
        cells = {
            e.path: {**e.columns, "subject": e.subject, "visit": e.visit, "view": e.view}
            for e in entries
        }
        return [
            replace(_with_evidence(a), columns=cells.get(a.path, {}), visit=of_visit.get(a.path))
            for a in assessed
        ]


def _sources(photos: Photos) -> Iterator[Source]:
    """An array with four axes is a batch of photos."""
    if isinstance(photos, str | os.PathLike | Held) and getattr(photos, "ndim", 0) != 4:
        photos = [photos]
    for number, photo in enumerate(cast("Iterable[Location | Held]", photos)):
        if isinstance(photo, Held):
            yield InMemory.from_photo(f"photo {number}", photo)
        else:
            yield from photo_files([Path(photo)])


def _with_evidence(assessed: Assessed) -> Grade:
    predictions = assessed.verdict.predictions
    density = map_in(predictions)
    return replace(
        assessed.grade,
        boxes=boxes_in(predictions),
        map=None if density is None else density.tolist(),
    )
