"""Where a cohort's own files lie, and whether they have changed."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from acnegrade.cohorts.discovery import BOX_SUFFIXES, PICTURE_SUFFIXES, find_class_file, find_names
from acnegrade.cohorts.splits_edits import edit_token
from acnegrade.cohorts.withdrawn import read_withdrawn
from acnegrade.errors import UserError
from acnegrade.files import stat_fingerprint
from acnegrade.jobs import LabelsJob, SplitsJob
from acnegrade.schema import RATER, SPLIT_NAMES, Cohort, Columns, Rater
from acnegrade.store.sheet import read_sheet
from acnegrade.text import plain
from acnegrade.workflow.config import Config

ACNE04_FOLDS = 5


@dataclass(frozen=True)
class CohortSource:
    """A cohort's photos, table and boxes on disk."""

    name: str
    config: Config
    drawn: Path  # where the demo generator writes, if this is a demo

    @property
    def cohort(self) -> Cohort:
        return self.config.cohorts[self.name]

    @cached_property
    def files(self) -> LabelsJob:
        cohort = self.cohort
        base = self.drawn if cohort.synthetic else self.config.data
        folder, table = base / cohort.folder, cohort.table and base / cohort.table

        def below(paths: tuple[Path, ...] | None) -> tuple[Path, ...] | None:
            return paths and tuple(base / path for path in paths)

        boxes, subjects = below(cohort.boxes), None
        if cohort.layout == "acne04":
            subjects = next(folder.glob("subjects.csv"), None)
            table, voc = folder / "Classification", folder / "Detection/VOC2007/Annotations"
            folder = table / "JPEGImages"
            # The release's two archives unpack separately, and grades alone need only the first.
            wanted = any(model.inputs().lesions for model in self.config.running.values())
            boxes = (voc,) if voc.is_dir() or (wanted and cohort.learn_from.boxes != 0) else None
        raters = {RATER: Rater(boxes=boxes)} if boxes else {}
        for name, rater in cohort.raters.items():
            paths = {"boxes": below(rater.boxes), "crops": rater.crops and base / rater.crops}
            raters[name] = rater.model_copy(update=paths)
        folds = (cohort.folds or range(ACNE04_FOLDS)) if cohort.layout == "acne04" else ()
        return LabelsJob.from_settings(
            cohort,
            cohort=self.name,
            folder=folder,
            table=table,
            subjects=subjects,
            raters=raters,
            reference_boxes=next((name for name in cohort.box_raters if name in raters), None),
            scale=self.config.scales[cohort.scale],
            folds=tuple(folds),
            withdrawn=read_withdrawn(self.config.splits),
        )

    def check(self) -> None:
        if self.cohort.synthetic:
            return
        job = self.files
        wanted = [("folder", self.config.data), ("folder", job.folder)]
        wanted += [("file" if job.layout == "own" else "folder", job.table)] if job.table else []
        for rater in job.raters.values():
            wanted += [("file or folder", path) for path in rater.boxes or ()]
            wanted += [("folder", rater.crops)] if rater.crops else []
        for kind, path in wanted:
            if not (path.exists() and ("folder" if path.is_dir() else "file") in kind):
                raise UserError(f"{path}: no such {kind}, for the cohort `{self.name}`.")

    def check_outputs(self) -> None:
        for output in (self.config.results, self.config.cache):
            if output.resolve().is_relative_to(self.files.folder.resolve()):
                raise UserError(
                    f"{output}: lies inside the photo folder of the cohort `{self.name}`, which is "
                    "only ever read. Set the cohort's `folder`, or move `results` and `cache`."
                )

    @cached_property
    def photos_fingerprint(self) -> str | None:
        folder = self.files.folder.absolute()
        return (
            None
            if self.cohort.synthetic
            else stat_fingerprint(find_names(folder, PICTURE_SUFFIXES))
        )

    @cached_property
    def labels_fingerprint(self) -> str | None:
        job = self.files
        if self.cohort.synthetic:
            return None
        files: list[Path | str] = [file for file in (job.table, job.subjects) if file]
        files += sorted(job.table.glob("NNEW_*.txt")) if job.table else []
        for rater in job.raters.values():
            files += find_names(rater.crops, PICTURE_SUFFIXES) if rater.crops else []
            for source in rater.boxes or ():
                found = find_names(source, {*BOX_SUFFIXES, ".zip"}) if source.is_dir() else []
                texts = {p.rpartition(os.sep)[0] for p in found if p.lower().endswith(".txt")}
                classes = (find_class_file(Path(folder), source) for folder in sorted(texts))
                files += [source, *found, *filter(None, classes)]
        return stat_fingerprint(files)

    @cached_property
    def has_given_splits(self) -> bool:
        """The number of folds shapes the workflow, so this is looked up before any job reads the
        table. Where that fails, the job that reads it says why."""
        job = self.files
        if job.splits != "auto":
            return job.splits == "given"
        if job.layout != "own":
            return True
        if job.table is None:
            folders = job.folder.glob("*/") if job.folder.is_dir() else ()
            return any(plain(folder.name) in SPLIT_NAMES for folder in folders)
        columns = Columns.from_names(job.columns)
        try:
            sheet = read_sheet(job.table, columns.names, job.sheet, header_only=True)
            return columns["split"] in sheet
        except (UserError, ImportError):
            return False

    @cached_property
    def folds(self) -> tuple[int, ...]:
        cohort, count = self.cohort, self.cohort.fold_count
        if self.has_given_splits:
            count = ACNE04_FOLDS if cohort.layout == "acne04" else 1
        if max(cohort.folds or [0]) >= count:
            raise UserError(f"config, cohorts.{self.name}.folds: its last fold is {count - 1}.")
        return cohort.folds or tuple(range(count))

    def splits_job(self, splits_table: Path) -> SplitsJob:
        cohort = self.cohort
        file = None if self.has_given_splits else self.config.splits / f"{self.name}.csv"
        return SplitsJob.from_settings(
            cohort,
            cohort=self.name,
            file=file,
            folds=self.folds,
            # A user's photo may be edited. A release's is not, but a partial copy may gain copies.
            by_content=cohort.layout == "acne04",
            edit_token=edit_token(file, splits_table) if file else None,
        )
