"""Each job's one param: the JSON of the settings that its result depends on."""

from itertools import combinations
from pathlib import Path

from acnegrade.config import jobs
from acnegrade.config.jobs import encode
from acnegrade.config.schema import RESNET_YOLO, Config
from acnegrade.config.weights import local_detector, local_encoder
from acnegrade.errors import UserError
from acnegrade.files import fingerprint
from acnegrade.scale import Scale

MODEL_JOBS: dict[str, type[jobs.ModelJob]] = {
    "global": jobs.ModelJob,
    "count_rule": jobs.CountRuleJob,
    "lens_grf": jobs.FusionJob,
}


class JobSettings:
    def __init__(self, config: Config) -> None:
        self._config = config

    def plain(self, stage: str) -> str:
        """For a stage that has a version and no settings."""
        return encode(stage)

    def demo(self, cohort: str) -> str:
        return encode("demo", self._config.cohorts[cohort].drawing)

    def audit(self, cohort: str) -> str:
        models = {name: self._config.models[name] for name in self._config.run}
        oracles = {
            name: model.kind != "count_rule"
            for name, model in models.items()
            if model.privileged and model.cohort == cohort
        }
        return encode("audit", jobs.AuditJob(cohort=cohort, oracles=oracles))

    def encoder_weights(self, name: str) -> str:
        encoder = self._config.encoders[name]
        job = jobs.EncoderWeightsJob(weights=encoder.weights, architecture=encoder.architecture)
        return encode("encoder_weights", job, _weights_stamp(local_encoder(encoder.weights)))

    def detector_weights(self, name: str) -> str:
        detector = self._config.detectors[name]
        job = jobs.DetectorWeightsJob(
            seed=detector.training.seed,
            **detector.model_dump(include={"architecture", "backbone", "weights"}),
        )
        if detector.weights is None and detector.architecture == RESNET_YOLO:
            local = local_encoder(detector.backbone)
        else:
            local = local_detector(detector.weights or detector.architecture)
        return encode("detector_weights", job, _weights_stamp(local))

    def masks(self, mask: str) -> str:
        return encode("masks", self._config.masks[mask])

    def faces(self, encoder: str) -> str:
        values = self._config.encoders[encoder].model_dump(include={"size", "precision"})
        return encode("faces", jobs.FacesJob(augmentation=self._config.augmentation, **values))

    def detector(self, name: str, fold: str) -> str:
        detector = self._config.detectors[name]
        job = jobs.DetectorJob(
            fold=int(fold), image_size=detector.image_size, training=detector.training
        )
        return encode("detector", job)

    def detections(self, name: str) -> str:
        used = set(jobs.DetectionsJob.model_fields)
        values = self._config.detectors[name].model_dump(include=used)
        return encode("detections", jobs.DetectionsJob(source=name, **values))

    def lesions(self, name: str) -> str:
        model = self._config.models[name]
        job = jobs.LesionsJob(
            confidence=0 if model.privileged else model.confidence,
            max_lesions=model.max_lesions,
            augmentation=self._config.augmentation,
            **self._config.encoders[model.patch_encoder].model_dump(include={"size", "precision"}),
        )
        return encode("lesions", job)

    def global_head(self, name: str, fold: str) -> str:
        model = self._config.models[name]
        job = jobs.GlobalJob(
            fold=int(fold),
            scale=self._scale(model.cohort),
            seeds=model.seeds,
            head=model.global_head,
        )
        return encode("global", job)

    def model(self, name: str, fold: str) -> str:
        model = self._config.models[name]
        kind = MODEL_JOBS[model.kind]
        job = kind(
            model=name,
            fold=int(fold),
            scale=self._scale(model.cohort),
            synthetic=self._config.cohorts[model.cohort].synthetic,
            privileged=model.privileged,
            **model.model_dump(include=set(kind.model_fields)),
        )
        return encode(model.kind, job)

    def statistics(self, cohort: str) -> str:
        config = self._config
        models = [name for name in config.run if config.models[name].cohort == cohort]
        privileged = [name for name in models if config.models[name].privileged]
        pairs = config.statistics.comparisons
        if pairs is None:
            automatic = [name for name in models if name not in privileged]
            pairs = tuple((later, earlier) for earlier, later in combinations(automatic, 2))
        job = jobs.StatisticsJob(
            models=tuple(models),
            scale=self._scale(cohort),
            synthetic=config.cohorts[cohort].synthetic,
            privileged=tuple(privileged),
            comparisons=tuple(pair for pair in pairs if pair[0] in models),
            resamples=config.statistics.resamples,
            seed=config.statistics.seed,
        )
        return encode("statistics", job)

    def report(self) -> str:
        return encode("report", jobs.ReportJob(config=self._config))

    def _scale(self, cohort: str) -> Scale:
        return self._config.scales[self._config.cohorts[cohort].scale]


def _weights_stamp(local: Path | None) -> str | None:
    """Local weights can be replaced under the same name, and by an older file."""
    if local is None:
        return None
    if not local.exists():
        raise UserError(f"{local}: no such file. The config names it as weights to load.")
    files = sorted(local.iterdir()) if local.is_dir() else [local]
    return fingerprint(file for file in files if file.is_file())
