"""Each job's one param: the JSON of the settings that its result depends on."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from acnegrade.config import jobs
from acnegrade.config.jobs import encode, taken_from
from acnegrade.config.schema import RESNET_YOLO, Config
from acnegrade.config.weights import local_detector, local_encoder
from acnegrade.errors import UserError
from acnegrade.files import fingerprint

MODEL_JOBS: dict[str, type[jobs.ModelJob]] = {
    "global": jobs.ModelJob,
    "count_rule": jobs.CountJob,
    "count_trees": jobs.CountJob,
    "cg_haf": jobs.StackJob,
    "lens_grf": jobs.FusionJob,
    "ordinal": jobs.OrdinalJob,
}


class JobSettings:
    def __init__(self, config: Config) -> None:
        self._config = config

    def plain(self, stage: str) -> str:
        """For a stage that has a version and no settings."""
        return encode(stage)

    def demo(self, cohort: str) -> str:
        return encode("demo", self._config.cohorts[cohort].drawing)

    def audit(self, cohort: str, cohorts: Iterable[str]) -> str:
        models = {name: self._config.models[name] for name in self._config.run}
        oracles = {
            name: (model.rater, model.trains_on_boxes)
            for name, model in models.items()
            if model.privileged and model.cohort == cohort
        }
        job = jobs.AuditJob(
            cohort=cohort,
            scales={name: self._config.scale_of(name) for name in cohorts},
            near_duplicates=self._config.audit.near_duplicates,
            oracles=oracles,
        )
        return encode("audit", job)

    def registration(self) -> str:
        return encode("registration", self._config.registration)

    def sketches(self) -> str:
        encoder = self._config.encoders[self._config.audit.encoder]
        return encode("sketches", taken_from(encoder, jobs.SketchesJob))

    def duplicates(self, cohorts: Iterable[str]) -> str:
        job = taken_from(self._config.audit, jobs.DuplicatesJob, cohorts=tuple(cohorts))
        return encode("duplicates", job)

    def encoder_weights(self, name: str) -> str:
        encoder = self._config.encoders[name]
        job = taken_from(encoder, jobs.EncoderWeightsJob)
        return encode("encoder_weights", job, _weights_stamp(local_encoder(encoder.weights)))

    def detector_weights(self, name: str) -> str:
        detector = self._config.detectors[name]
        job = taken_from(detector, jobs.DetectorWeightsJob, seed=detector.training.seed)
        if detector.weights is None and detector.architecture == RESNET_YOLO:
            local = local_encoder(detector.backbone)
        else:
            local = local_detector(detector.weights or detector.architecture)
        return encode("detector_weights", job, _weights_stamp(local))

    def masks(self, mask: str) -> str:
        return encode("masks", self._config.masks[mask])

    def faces(self, encoder: str) -> str:
        config = self._config
        job = taken_from(config.encoders[encoder], jobs.FacesJob, augmentation=config.augmentation)
        return encode("faces", job)

    def tokens(self, cohort: str, name: str) -> str:
        encoder, declared = self._config.encoders[name], self._config.cohorts[cohort].lesion_size
        zoom = declared and encoder.lesion_pixels and encoder.lesion_pixels / declared
        return encode("tokens", taken_from(encoder, jobs.TokensJob, zoom=zoom))

    def detector(self, cohort: str, name: str, fold: str) -> str:
        zooms = {
            other: self._config.zoom(name, other) for other in self._config.teachers(name, cohort)
        }
        return encode("detector", self._lessons(jobs.DetectorJob, cohort, name, fold, zooms=zooms))

    def density(self, cohort: str, name: str, fold: str) -> str:
        return encode("density", self._lessons(jobs.DensityJob, cohort, name, fold, source=name))

    def _lessons(
        self, kind: type[jobs.Lessons], cohort: str, name: str, fold: str, **further: object
    ) -> jobs.Lessons:
        teachers = self._config.teachers(name, cohort)
        return taken_from(
            self._config.detectors[name],
            kind,
            cohort=cohort,
            fold=int(fold) if cohort in teachers else None,
            learns_from=teachers,
            **further,
        )

    def detections(self, cohort: str, name: str) -> str:
        detector, zoom = self._config.detectors[name], self._config.zoom(name, cohort)
        return encode(
            "detections", taken_from(detector, jobs.DetectionsJob, source=name, zoom=zoom)
        )

    def lesions(self, name: str) -> str:
        model = self._config.models[name]
        job = taken_from(
            self._config.encoders[model.patch_encoder],
            jobs.LesionsJob,
            rater=model.rater,
            confidence=0 if model.privileged else model.confidence,
            max_lesions=model.max_lesions,
            augmentation=self._config.augmentation,
        )
        return encode("lesions", job)

    def global_head(self, name: str, fold: str) -> str:
        model = self._config.models[name]
        job = jobs.GlobalJob(
            fold=int(fold),
            scale=self._config.scale_of(model.cohort),
            seeds=model.seeds,
            head=model.global_head,
        )
        return encode("global", job)

    def model(self, name: str, fold: str) -> str:
        model = self._config.models[name]
        job = taken_from(
            model,
            MODEL_JOBS[model.kind],
            model=name,
            fold=int(fold),
            scale=self._config.scale_of(model.cohort),
            synthetic=self._config.cohorts[model.cohort].synthetic,
            privileged=model.privileged,
        )
        return encode(model.kind, job)

    def detector_scores(self, cohort: str, detector: str, fold: str) -> str:
        """Counts are taken at the confidence of the first model that uses the detector."""
        models = (self._config.models[name] for name in self._config.run)
        model = next(m for m in models if (m.cohort, m.detector) == (cohort, detector))
        confidence, grades = (
            model.confidence * (model.kind != "ordinal"),
            len(self._config.scale_of(cohort).grades),
        )
        return encode(
            "detector_scores",
            jobs.DetectorScoresJob(fold=int(fold), grades=grades, confidence=confidence),
        )

    def transfer(self, cohort: str, target: str) -> jobs.Transfer:
        scale = self._config.scale_of(cohort)
        mapping = scale.mapped_to(
            self._config.scale_of(target), self._config.cohorts[target].mapping or {}
        )
        helpers = self._config.helpers(cohort)
        return jobs.Transfer(cohort=cohort, scale=scale, mapping=mapping, helpers=helpers)

    def statistics(self, home: str, target: str | None = None) -> str:
        config, cohort = self._config, self._config.cohorts[target or home]
        models = {
            name: config.models[name] for name in config.run if config.models[name].cohort == home
        }
        if target:
            models = {
                name: models[name] for name in config.bundled(home) if not models[name].privileged
            }
        ablations = {name: m.ablates for name, m in models.items() if m.ablates and not target}
        pairs, primary = config.statistics.comparisons, config.statistics.primary
        if pairs is None:
            automatic = [
                name for name, m in models.items() if not m.privileged and name not in ablations
            ]
            pairs = tuple((later, earlier) for earlier, later in combinations(automatic, 2))
        if primary:
            pairs = (primary, *(pair for pair in pairs if set(pair) != set(primary)))
        pairs = tuple(pair for pair in pairs if set(pair) <= models.keys())
        job = taken_from(
            config.statistics,
            jobs.StatisticsJob,
            models=tuple(models),
            scale=self._config.scale_of(target or home),
            synthetic=cohort.synthetic or config.cohorts[home].synthetic,
            privileged=tuple(name for name, model in models.items() if model.privileged),
            comparisons=pairs,
            primary=primary if primary in pairs else None,
            ablations=ablations,
            max_lesions={name: m.max_lesions for name, m in models.items() if m.kind == "lens_grf"},
            unit=("visit" if target else "photo") if cohort.unit == "auto" else cohort.unit,
            combine=cohort.combine,
            counting=tuple(n for n in config.run if not config.models[n].uses_faces),
            adapt_criterion=cohort.adapt_criterion,
            source=target and self.transfer(home, target),
        )
        return encode("statistics", job)

    def report(self) -> str:
        return encode("report", jobs.ReportJob(config=self._config))


def _weights_stamp(local: Path | None) -> str | None:
    """Local weights can be replaced under the same name, and by an older file."""
    if local is None:
        return None
    if not local.exists():
        raise UserError(f"{local}: no such file. The config names it as weights to load.")
    files = sorted(local.iterdir()) if local.is_dir() else [local]
    return fingerprint(file for file in files if file.is_file())
