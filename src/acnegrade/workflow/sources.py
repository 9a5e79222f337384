"""Where a cohort's own files lie, and the settings of the jobs that read them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from acnegrade.config.jobs import LabelsJob, ScanJob, encode
from acnegrade.config.schema import Cohort, Config
from acnegrade.errors import UserError
from acnegrade.files import PHOTO_SUFFIXES, find_files, fingerprint


@dataclass(frozen=True)
class Source:
    name: str
    config: Config
    drawn: Path  # where the demo generator writes, if this is a demo

    @property
    def cohort(self) -> Cohort:
        return self.config.cohorts[self.name]

    @cached_property
    def places(self) -> tuple[Path, Path, Path | None]:
        """The photos, the labels and the boxes."""
        cohort, data = self.cohort, self.config.data
        folder = data / cohort.folder
        if self.cohort.synthetic:
            return self.drawn / "photos", self.drawn / "labels.csv", self.drawn / "boxes"
        if cohort.layout == "acne04":
            lists, boxes = folder / "Classification", folder / "Detection/VOC2007/Annotations"
            # The release's two archives unpack separately, and grades alone need only the first.
            models = (self.config.models[name] for name in self.config.run)
            needed = any(model.uses_boxes and model.cohort == self.name for model in models)
            return lists / "JPEGImages", lists, boxes if needed or boxes.is_dir() else None
        assert cohort.table is not None
        return folder, data / cohort.table, cohort.boxes and data / cohort.boxes

    def check(self) -> None:
        if self.cohort.synthetic:
            return
        photos, labels, boxes = self.places
        wanted = [("folder", self.config.data), ("folder", photos), ("folder", boxes)]
        wanted.append(("file" if self.cohort.layout == "csv" else "folder", labels))
        for kind, path in wanted:
            if path and not (path.is_dir() if kind == "folder" else path.is_file()):
                raise UserError(
                    f"{path}: no such {kind}. The cohort `{self.name}` needs it; check the "
                    "setting `data` and the cohort's paths."
                )
        for output in (self.config.results, self.config.cache):
            if output.resolve().is_relative_to(photos.resolve()):
                raise UserError(
                    f"{output}: lies inside the photo folder of the cohort `{self.name}`, which is "
                    "only ever read. Set the cohort's `folder`, or move `results` and `cache`."
                )

    @cached_property
    def scan_settings(self) -> str:
        photos = self.places[0].absolute()
        files = None if self.cohort.synthetic else fingerprint(find_files(photos, PHOTO_SUFFIXES))
        return encode("scan", ScanJob(folder=photos), files)

    @cached_property
    def labels_settings(self) -> str:
        _, table, boxes = self.places
        job = LabelsJob(
            layout="acne04" if self.cohort.layout == "acne04" else "csv",
            table=table,
            boxes=boxes,
            scale=self.config.scales[self.cohort.scale],
            **self.cohort.model_dump(
                exclude={"layout", "folder", "table", "boxes", "scale", "drawing"}
            ),
        )
        if self.cohort.synthetic:
            return encode("labels", job)
        lists = sorted(table.glob("NNEW_*.txt")) if table.is_dir() else [table]
        files = [*lists, *(find_files(boxes, {".xml"}) if boxes else [])]
        return encode("labels", job, fingerprint(files))
