"""A study's frozen models: which there are, what goes into their bundles, and their trials."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from acnegrade.config import jobs
from acnegrade.config.jobs import decode, encode, taken_from
from acnegrade.config.schema import Config, Guards
from acnegrade.errors import UserError
from acnegrade.files import PHOTO_SUFFIXES, find_files, fingerprint
from acnegrade.workflow.study import Study

# What each kind of model fits in a fold: its kind of path, and its name in a bundle.
FITTED = {
    "count_rule": ("count_table", "count_table.json"),
    "count_trees": ("count_table", "count_table.json"),
    "lens_grf": ("fusion_heads", "fusion.safetensors"),
    "cg_haf": ("stack", "stack.json"),
    "ordinal": ("grader", "grader.json"),
}


@dataclass(frozen=True)
class Frozen:
    study: Study

    @property
    def config(self) -> Config:
        return self.study.config

    def automatic(self, cohort: str | None = None) -> list[str]:
        return [
            name for name in self.config.bundled(cohort) if not self.study.models[name].privileged
        ]

    def targets(self, cohort: str) -> tuple[str, ...]:
        return self.config.cohorts[cohort].transfer_to if self.automatic(cohort) else ()

    def bundles(self, cohort: str, target: str | None = None) -> list[str]:
        """Oracles join a transfer to a cohort that has boxes."""
        oracles = target is not None and self.config.cohorts[target].box_raters
        names = self.config.bundled(cohort) if oracles else self.automatic(cohort)
        return [self.study.path("bundle", model=name) for name in names]

    @property
    def encoders(self) -> str:
        return str(Path(self.study.path("encoder_weights")).parent)

    def bundle_inputs(self, name: str) -> list[str]:
        job, detectors = self._bundle_job(name), self.study.folder / "detectors"
        paths = [
            path
            for files in job.folds.values()
            for path in (*files.kept.values(), *files.stores.values())
        ]
        # A detector's files are known to Snakemake by their folder.
        inside = (detectors, self.study.folder / "weights")
        paths = [path.parent if any(map(path.is_relative_to, inside)) else path for path in paths]
        return list(dict.fromkeys(map(str, [*paths, *job.encoders.values()])))

    def bundle_settings(self, name: str) -> str:
        return encode("bundle", self._bundle_job(name))

    def trial_settings(self, cohort: str, target: str | None = None, stress: bool = False) -> str:
        config = self.config
        job = taken_from(
            config.statistics,
            jobs.TrialJob,
            cohort=target or cohort,
            source=target and self.study.settings.transfer(cohort, target),
            grades=len(config.scale_of(target or cohort).grades),
            synthetic=config.cohorts[target or cohort].synthetic,
            stress=config.stress.model_copy(update={"report": False}) if stress else None,
        )
        return encode("trial", job)

    @cached_property
    def grading_settings(self) -> str:
        config, given = self.config, self.config.grading
        if given.photos is None:
            raise UserError("config, grading.photos: name the folder of the photos to grade.")
        photos, table = config.data / given.photos, given.table and config.data / given.table
        files = [*find_files(photos, PHOTO_SUFFIXES), *filter(None, [table, given.routing])]
        return encode(
            "grades",
            taken_from(given, jobs.GradingJob, photos=photos, table=table),
            fingerprint(files),
        )

    def described(self, name: str) -> jobs.Described:
        config, model = self.config, self.study.models[name]
        return jobs.Described(
            name=name,
            model=model,
            detector=config.detectors[model.detector] if model.detector else None,
            encoders={encoder: config.encoders[encoder] for encoder in config.encoders_of(name)},
            mask=config.masks[model.mask],
            scale=config.scale_of(model.cohort),
            note=config.cohorts[model.cohort].note,
            lesion_size=config.cohorts[model.cohort].lesion_size,
            views=config.augmentation.views,
            guards=taken_from(config.bundles, Guards),
        )

    def _bundle_job(self, name: str) -> jobs.BundleJob:
        study, config, model, recipe = (
            self.study,
            self.config,
            self.study.models[name],
            self._recipe(name),
        )
        return jobs.BundleJob(
            recipe=recipe,
            described=self.described(name),
            folds={fold: self._files(name, fold) for fold in study.sources[model.cohort].folds},
            encoders={
                e.name: Path(study.path("encoder_weights", encoder=e.name)) for e in recipe.encoders
            },
            zooms={
                e.name: decode(study.settings.tokens(model.cohort, e.name), jobs.TokensJob).zoom
                for e in recipe.dense
            },
            include_encoders=config.bundles.include_encoders,
            boxes_held_out=not model.detector
            or config.boxes_held_out(model.detector, model.cohort),
        )

    def _recipe(self, name: str) -> jobs.Recipe:
        config, model = self.config, self.study.models[name]
        detector = config.detectors[model.detector] if model.detector else None
        dense = detector.density.encoders if detector and detector.kind == "density" else ()

        def frozen(encoder: str, **changes: object) -> jobs.FrozenEncoder:
            return taken_from(config.encoders[encoder], jobs.FrozenEncoder, name=encoder, **changes)

        yolo = detector and not dense and self.study.settings.detections(model.cohort, model.boxes)
        return jobs.Recipe(
            model=name,
            kind=model.kind,
            scale=config.scale_of(model.cohort),
            synthetic=config.cohorts[model.cohort].synthetic,
            privileged=model.privileged,
            gated=model.kind == "lens_grf" and model.fusion.residual,
            mask=config.masks[model.mask] if model.uses_faces else None,
            face=frozen(model.encoder, tile=None) if model.uses_faces else None,
            patch=frozen(model.patch_encoder, tile=None) if model.kind == "lens_grf" else None,
            dense=tuple(map(frozen, dense)),
            yolo=decode(yolo, jobs.DetectionsJob) if yolo else None,
            max_boxes=detector.max_boxes if detector else None,
            confidence=0 if model.kind == "ordinal" else model.confidence,
            prior_smoothing=model.prior_smoothing,
            stack=model.stack if model.kind == "cg_haf" else None,
        )

    def _files(self, name: str, fold: int) -> jobs.FoldFiles:
        study, model = self.study, self.study.models[name]
        stores = {kind: study.of_cohort(kind, name) for kind in ("photos", "labels", "splits")}
        stores["predictions"], kept = study.path("predictions", model=name, fold=fold), {}
        if model.kind in FITTED:
            kind, file = FITTED[model.kind]
            kept[file] = study.path(kind, model=name, fold=fold)
        if model.uses_faces:
            kept["global.safetensors"] = study.of_global_head("global_heads", name, fold)
            stores |= {
                "faces": study.faces(name),
                "anchors": study.of_global_head("anchors", name, fold),
            }
        if model.detector:
            stores["boxes"], detector = (
                study.boxes(name, fold),
                self.config.detectors[model.detector],
            )
            folder = study.detector(
                model.cohort, model.boxes, study.boxes_fold(model.cohort, model.boxes, fold)
            )
            if detector.kind == "yolo":
                kept["detector.safetensors"] = f"{folder}/model.safetensors"
            else:
                kept |= {
                    f"density/{e}.safetensors": f"{folder}/{e}.safetensors"
                    for e in detector.density.encoders
                }
                stores["density"] = study.density(name, fold)
        return jobs.FoldFiles.model_validate({"kept": kept, "stores": stores})
