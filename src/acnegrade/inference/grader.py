"""The path of a new photo, from its file to its grade, for the commands and for Python alike.

1. `predict` reads it and checks its quality. Each fold of the bundle then makes a `Prediction`.
2. `predict` hands those to `guard`, which joins them into one calibrated `GuardedPrediction`.
3. `to_grade` routes and words that as a `Grade`, once the protocol has said which lesions count.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import ListedPhoto, listed_names, read_listed_photos
from acnegrade.cohorts.photos import Photo, refuse_raw
from acnegrade.cohorts.timeline import UNSTATED
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import NOTICE, Remarks, UserError
from acnegrade.features.quality import cached_quality
from acnegrade.inference.bundle import ROUTING_FILE, Bundle
from acnegrade.inference.counting import USUAL, Protocol, with_counts
from acnegrade.inference.following import count_states, follow_lesions
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.grade import Grade, GradedPhoto, to_boxes
from acnegrade.inference.guards import GuardedPrediction, apply_guards
from acnegrade.inference.probe import check_probes
from acnegrade.inference.routing import SHIPPED_ROUTING, read_routing
from acnegrade.inference.sources import (
    Location,
    Photos,
    Source,
    admit_photos,
    decode_photo,
    files_behind,
    iter_sources,
    read_source,
    refuse_withdrawn,
)
from acnegrade.inference.squares import Squares
from acnegrade.inference.views import is_split_face, mirror_images, named_half, side_of
from acnegrade.inference.visits import build_visits, order_visits, sum_views, with_worst_grade
from acnegrade.jobs import Withdrawn
from acnegrade.methods.prediction import Prediction
from acnegrade.progress import warn
from acnegrade.runtime import DEVICES, Runtime, prefetch, usable_cores
from acnegrade.schema import COLUMNS, Column, OwnNames
from acnegrade.store.cache import Cache, RecordSegments, cached
from acnegrade.store.frames import DataFrame, TableSource, is_frame, table_source
from acnegrade.store.output_folder import refuse_inside_bundle
from acnegrade.store.records import Record
from acnegrade.text import encoding_hint

if TYPE_CHECKING:
    from acnegrade.inference.language_model import LanguageModel


class Grader:
    """Grades photos with a frozen bundle. Only `load`, `grade` and `stream` are public."""

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        fold: int | None = None,
        routing: Path | None = None,
        language_model: "LanguageModel | None" = None,
        cached: bool = True,
        protocol: Protocol = USUAL,
    ) -> None:
        if not bundle.exported and not find_spec("torch"):
            raise UserError(
                f"{bundle.folder}: needs torch, which is not installed. Ask for the folder that "
                "`acnegrade export` makes of it, or install the whole of acnegrade."
            )
        refuse_inside_bundle(runtime.cache)
        self.bundle, self.runtime, self.scale = bundle, runtime, bundle.scale
        self.folds = [FrozenFold(bundle, number, runtime) for number in bundle.folds(fold)]
        self.protocol, self.provenance = protocol, bundle.provenance(fold) + protocol.suffix
        if protocol != USUAL and not bundle.regions_file:
            raise UserError(
                f"{bundle.folder}: knows no regions of the face, so it counts every lesion. Train "
                "the model `best` again with the default face finder, or ask for no regions."
            )
        if protocol.suffix and self.folds[0].learnt == "grades":
            raise UserError(
                f"{bundle.folder}: learnt from grades alone, so it grades the whole photo and has "
                "no count to take regions out of. Train it with some counts or boxes, or ask for "
                "no regions."
            )
        own = bundle.folder / ROUTING_FILE
        if not own.exists():
            warn(f"{own} is missing, so the usual routing rules stand in for the bundle's own.")
        rules = read_routing(own if own.exists() else SHIPPED_ROUTING, self.scale)
        self.routing = read_routing(routing, self.scale, rules) if routing else rules
        self.cache = runtime.cache if cached else None
        self._language_model = language_model
        self._configfiles: list[Path] = []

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
        leave_out: str | Iterable[str] = (),
        count_outside: bool = False,
        mirrored: bool = False,
    ) -> "Grader":
        """Open a bundle's folder, and check it against its probe.

        `fold` picks one of the ensemble. With a `cache` folder, a photo is computed once.
        A `configfile` leads to the withdrawals of a study that lies elsewhere. The rest say which
        regions count, and that the photos are mirror images."""
        if device not in DEVICES:
            raise UserError(f"The device is auto, cpu, cuda or mps, not `{device}`.")
        runtime = Runtime(Path(cache or os.devnull), device, usable_cores())
        rules = Path(routing) if routing else None
        regions = (leave_out,) if isinstance(leave_out, str) else tuple(leave_out)
        protocol, opened = (
            Protocol(regions, count_outside, mirrored),
            open_for_grading(Path(bundle)),
        )
        grader = cls(opened, runtime, fold, rules, cached=bool(cache), protocol=protocol)
        grader._configfiles = [Path(configfile).absolute()] if configfile else []
        check_probes(grader.folds)
        return grader

    def grade(
        self,
        photos: Photos | DataFrame,
        *,
        table: Location | DataFrame | None = None,
        columns: OwnNames | None = None,
    ) -> list[Grade]:
        """Return a grade for each photo, in order. A folder stands for the photos below it.

        A `table` says whose the files are, and `columns` gives your names for its columns. It
        may be a pandas or Polars frame. So may `photos`, which then has their paths under `image`.
        """
        if unknown := (columns := columns or {}).keys() - set(COLUMNS):
            raise UserError(f"`columns` has the key `{min(unknown)}`. Use {', '.join(COLUMNS)}.")
        if is_frame(photos):
            frame = table_source(photos, "photos")
            photos = [Path(name) for name in listed_names(frame, columns)]
            if table is None:
                return self._grade_with_table(list(photos), frame, columns, "image")
        if table is not None:
            sources = list(iter_sources(photos))
            return self._grade_with_table(sources, table_source(table), columns, "subject")
        if isinstance(photos, str | os.PathLike | list | tuple):
            return self._grade_without_table(list(iter_sources(photos)))
        # A generator may overwrite or close what it yielded as soon as it is asked for the next.
        return list(self.stream(photos))

    def stream(self, photos: Photos) -> Iterator[Grade]:
        """Yield the same grades as `grade`, each as soon as it is made."""
        return (self._grade_without_table([source])[0] for source in iter_sources(photos))

    def grade_photos(
        self,
        sources: Sequence[Source],
        entries: Sequence[ListedPhoto] = (),
        squares: Squares | None = None,
        split_face: bool = False,
    ) -> list[GradedPhoto]:
        """Take each photo through the three steps. Those that only a table's `entries` list
        follow, as unreadable."""
        results = list(zip(sources, self.predict(sources, squares), strict=True))
        results = list(self._apply_protocol(results, entries, split_face))
        given = set(sources)
        for path in (entry.path for entry in entries if entry.path not in given):
            problem = f"listed in the table, but not among the photos.{encoding_hint(str(path))}"
            results.append((path, GuardedPrediction(problem.removesuffix("."))))
        return [
            GradedPhoto(Path(str(source)), guarded, self.to_grade(guarded, str(source)))
            for source, guarded in results
        ]

    def predict(
        self, sources: Sequence[Source], squares: Squares | None = None
    ) -> Iterator[GuardedPrediction]:
        """Predict for each photo. It is decoded once, and only if the cache lacks its record.
        `squares` gets to see it then."""
        hashes, problems = {}, {}
        for source in sources:
            try:
                hashes[source] = hashlib.sha256(read_source(source)).hexdigest()
                refuse_raw(Path(str(source)))  # the cache knows only the content
            except UserError as error:
                problems[source] = _cause(error, source)

        def compute(missing: list[Source]) -> Iterator[Record]:
            # The next photo is decoded and measured while the networks run on this one.
            opened = prefetch(
                lambda source: self._open(source, hashes[source]),
                missing,
                self.runtime.threads,
                most=1,
            )
            for photo in opened:
                yield (
                    to_record(problem=photo)
                    if isinstance(photo, str)
                    else self._run_folds(*photo, squares)
                )

        items = [(hashes[source], source) for source in sources if source not in problems]
        identity = self.bundle.identity([fold.number for fold in self.folds])
        records = cached(self.cache or {}, "grades", identity, RecordSegments(), items, compute)
        for source in sources:
            if source in problems:
                yield GuardedPrediction(problems[source])
                continue
            predictions, refusals, problem = from_record(next(records))
            if problem:  # its cause may have passed, such as a missing decoder
                predictions, refusals, problem = from_record(next(compute([source])))
            yield self.guard(predictions) if predictions else GuardedPrediction(problem, refusals)

    def _apply_protocol(
        self,
        results: Sequence[tuple[Source, GuardedPrediction]],
        entries: Sequence[ListedPhoto],
        split_face: bool,
    ) -> Iterator[tuple[Source, GuardedPrediction]]:
        """Keep each photo's count and grade to the regions that count."""
        seen = {Path(str(s)): guarded.regions.side for s, guarded in results if guarded.regions}
        mirrored = mirror_images(entries, seen)
        halves = {entry.path: named_half(side_of(entry)) for entry in entries if split_face}
        for source, guarded in results:
            path, predictions = Path(str(source)), guarded.predictions
            if not (predictions and self.bundle.regions_file):
                yield source, guarded
                continue
            if guarded.regions and mirrored.get(path, self.protocol.mirrored):
                regions = guarded.regions.mirrored()
                predictions = [
                    replace(p, regions=regions, flags=[*p.flags, "mirrored"]) for p in predictions
                ]
            counted = [
                self.counted(prediction, fold, halves.get(path))
                for prediction, fold in zip(predictions, self.folds, strict=True)
            ]
            yield source, self.guard(counted)

    def counted(
        self, prediction: Prediction, fold: FrozenFold, half: str | None = None
    ) -> Prediction:
        """Keep one fold's count and grade to the regions that count."""
        if not self.bundle.regions_file:
            return prediction
        by_halves = bool((finder := self.bundle.config.finder) and finder.by_halves)
        return self.protocol.apply(prediction, fold.model.regrade, by_halves, half)

    def _open(self, source: Source, sha256: str) -> tuple[Photo, Cache] | str:
        """Return the photo and a memory that holds its quality, or why it cannot be decoded."""
        data = read_source(source)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise UserError(f"{source}: changed while it was being graded. Run again.")
        try:
            photo = decode_photo(data, source, sha256)
        except UserError as error:
            return _cause(error, source)
        memory: Cache = {}  # the folds share it, and so what the encoders computed
        cached_quality([photo], self.runtime, memory)
        return photo, memory

    def _run_folds(self, photo: Photo, memory: Cache, squares: Squares | None) -> Record:
        if self.folds[0].face_finder:  # its refusals rest on a network too
            check_probes(self.folds)
        if refusals := self.folds[0].refusals(photo, memory):
            return to_record(refusals=refusals)
        check_probes(self.folds)
        predictions = [fold.predict([photo], memory)[0] for fold in self.folds]
        if self.folds[0].region_finder:
            survey = self.folds[0].survey(photo, memory)
            regions, flags = survey.regions, survey.flags
            predictions = [replace(p, regions=regions, flags=p.flags + flags) for p in predictions]
        if squares and predictions[0].count is not None:
            squares.note(photo, predictions[0].frame)
        return to_record(predictions)

    def guard(self, predictions: Sequence[Prediction]) -> GuardedPrediction:
        """Join one photo's predictions, of which there is one for each fold."""
        guards = [fold.guards for fold in self.folds]
        guarded = apply_guards(predictions, guards, self.bundle.site, self.bundle.falls_back)
        return replace(guarded, flags=[f for f in guarded.flags if f not in self.bundle.framings])

    def to_grade(
        self, guarded: GuardedPrediction, image: str = "", referred: bool = False
    ) -> Grade:
        """Decide the status, the route and the message. A `referred` one goes to a clinician."""
        names = self.scale.grades
        status, flags, reason = self.routing.triage(guarded, self.bundle.falls_back)
        grade = Grade(
            image="",  # it is named last, so that no language model is given the name
            status=status,
            grade=None if guarded.grade is None else names[guarded.grade],
            probabilities=dict(zip(names, guarded.probabilities.tolist(), strict=False)),
            count=guarded.count,
            plausible=tuple(names[grade] for grade in guarded.plausible),
            gate=guarded.gate,
            flags=tuple(flags),
            reason=reason,
            route="",
            message="",
            wording="fixed",
            score=guarded.score,
            typed_counts=guarded.typed_counts,
        )
        routes = (
            ["clinician"] if referred else self.routing.allowed(grade, guarded.rank_among_severe)
        )
        advice = self._language_model and self._language_model.advise(grade, self.scale, routes)
        route = advice[0] if advice else routes[0]
        message = self.routing.message(grade, route)
        if advice:
            # No words of a language model can talk someone out of a clinician or a retake.
            message = advice[1] if route == "skin_care" else f"{advice[1]} {message}"
        grade = replace(
            grade,
            image=image.encode(errors="replace").decode(),
            flags=(*flags, "synthetic") if self.bundle.config.synthetic else grade.flags,
            route=route,
            message=f"{message} {NOTICE}",
            wording="language_model" if advice else "fixed",
            bundle=self.provenance,
            boxes=to_boxes(guarded),
            regions=guarded.regions.to_json() if guarded.regions else None,
        )
        return with_counts(grade, [grade])

    def join_views(self, views: Sequence[GuardedPrediction]) -> list[GuardedPrediction]:
        """Give each view of a visit the visit's grade. It keeps its own count and flags."""
        joined_by_fold = [
            fold.together([view.predictions[place] for view in views])
            for place, fold in enumerate(self.folds)
        ]
        return with_worst_grade([self.guard(view) for view in zip(*joined_by_fold, strict=True)])

    def grade_visit(self, views: Sequence[GradedPhoto], doubts: Sequence[str]) -> Grade:
        """Grade a visit from views that each have a grade. `doubts` are its own further flags."""
        guarded = sum_views(self.join_views([view.guarded for view in views]), doubts)
        referred = any(view.grade.route == "clinician" for view in views)
        return with_counts(self.to_grade(guarded, referred=referred), [v.grade for v in views])

    def _grade_without_table(self, sources: list[Source]) -> list[Grade]:
        files = files_behind(sources)
        refuse_withdrawn([*sources, *files], self._find_withdrawn(files))
        return [_with_lesions(photo) for photo in self.grade_photos(sources)]

    def _grade_with_table(
        self, sources: list[Source], table: TableSource, columns: OwnNames, needed: Column
    ) -> list[Grade]:
        files = [source for source in sources if isinstance(source, Path)]
        if len(files) < len(sources):
            raise UserError(f"{table}: a table names files, so it cannot go with photos in memory.")
        remarks, withdrawn = Remarks(), self._find_withdrawn([Path(str(table)), *files])
        wanted = RowFilter(withdrawn)
        entries = read_listed_photos(table, files, columns, needed, wanted, remarks)
        entries, timelines = order_visits(
            entries, UNSTATED, Remarks()
        )  # no change is reported here
        for notice in remarks.notices:
            warnings.warn(notice, stacklevel=3)
        squares = Squares(entries, admit_photos(files, entries, withdrawn, self.cache), self.cache)
        split_face = is_split_face(entries)
        photos = self.grade_photos(files, entries, squares, split_face)
        visits = build_visits(entries, timelines, photos, self.grade_visit, split_face)
        followed = follow_lesions(visits, timelines, squares)
        visit_grades = {
            entry.path: replace(visit.grade, state_counts=count_states(visit, followed))
            for visit in visits
            for entry in visit.entries
        }
        cells = {
            e.path: {**e.columns, "subject": e.subject, "visit": e.visit, "view": e.view}
            for e in entries
        }
        return [
            replace(
                _with_lesions(p),
                columns=cells.get(p.path, {}),
                visit=visit_grades.get(p.path),
                lesions=tuple(followed[p.path].lesions if p.path in followed else ()),
            )
            for p in photos
        ]

    def _find_withdrawn(self, files: Iterable[Path]) -> Withdrawn | None:
        """Read the lists for each call, since a program may run for longer than a consent."""
        folders = {self.bundle.folder, *(file.parent for file in files)}
        return find_withdrawn(folders, self._configfiles)


def open_for_grading(folder: Path, fetched: Path | None = None) -> Bundle:
    """Open a bundle, and refuse one that cannot grade a photo by itself."""
    if (bundle := Bundle.open(folder, fetched)).config.privileged:
        raise UserError(f"{folder}: needs a rater's boxes, so it cannot grade new photos.")
    return bundle


def to_record(
    predictions: Sequence[Prediction] = (), refusals: Sequence[str] = (), problem: str = ""
) -> Record:
    """Return what the cache keeps of a photo: its predictions, or else why it has none."""
    readings = [prediction.to_json() for prediction in predictions]
    values = {"problem": problem, "refusals": refusals, "readings": readings}
    return {"findings": json.dumps(values)}


def from_record(record: Record) -> tuple[list[Prediction], list[str], str]:
    """Return the arguments of `to_record`."""
    values = json.loads(record["findings"])
    predictions = [Prediction.from_json(reading) for reading in values["readings"]]
    return predictions, values["refusals"], values["problem"]


def _cause(error: UserError, source: Source) -> str:
    return str(error).removeprefix(f"{source}: ").removesuffix(".")


def _with_lesions(photo: GradedPhoto) -> Grade:
    density = photo.guarded.density
    rows = None if density is None else density.tolist()
    return replace(photo.grade, map=rows)
