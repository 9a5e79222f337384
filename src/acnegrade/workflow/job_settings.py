"""Each job's one param: the JSON of the settings that its result depends on."""

import json
from functools import cached_property
from itertools import combinations
from pathlib import Path

from pydantic_core import to_jsonable_python

from acnegrade import jobs
from acnegrade.cohorts.discovery import PHOTO_SUFFIXES, find_files
from acnegrade.cohorts.withdrawn import read_withdrawn
from acnegrade.detectors.spec import DetectorJob, FetchJob
from acnegrade.errors import UserError
from acnegrade.files import stat_fingerprint
from acnegrade.inference.description import BundleJob
from acnegrade.methods.inputs import GlobalJob
from acnegrade.methods.spec import ModelJob
from acnegrade.schema import Encoding
from acnegrade.settings import Settings, local_encoder
from acnegrade.versions import RUNS_WITHIN, STAGES
from acnegrade.workflow.study import ALL_FOLDS, Study


def encode(
    stage: str, job: Settings | None = None, also: object = None, **arguments: object
) -> str:
    """Return a job's settings as JSON. Its function gets `job`, if there is one, and `arguments`.

    `also` is whatever else must rerun the job when it changes, such as a fingerprint of the user's
    files, which are not listed as inputs.
    """
    versions = {name: STAGES[name] for name in (stage, *RUNS_WITHIN.get(stage, ()))}
    arguments |= {"job": job} if job else {}
    values = {"arguments": arguments, "also": also, "versions": versions}
    return json.dumps(to_jsonable_python(values), sort_keys=True)


class JobSettings:
    """Gathers each rule's settings from a study's config. Its methods take the rule's wildcards."""

    def __init__(self, study: Study) -> None:
        self.study, self.config = study, study.config

    def check(self) -> None:
        """Look for the user's files, so that a wrong path is told before any job starts."""
        for name, source in self.study.sources.items():
            source.check()
            source.check_outputs()
            self.scan(name)
            self.labels(name)
        self.study.runs()
        if self.config.learning_curve.report:
            self.study.curve_points()
        for encoder in self.study.encoders():
            self.encoder_weights(encoder)
        for detector in self.study.pretrained_detectors():
            self.detector_weights(detector)

    def scan(self, cohort: str) -> str:
        source = self.study.sources[cohort]
        folder, also = source.files.folder.absolute(), source.photos_fingerprint
        return encode("scan", folder=folder, withdrawn=source.files.withdrawn, also=also)

    def labels(self, cohort: str) -> str:
        source = self.study.sources[cohort]
        return encode("labels", source.files, source.labels_fingerprint)

    def learnable(self, cohort: str) -> str:
        source, scale = self.study.sources[cohort], self.config.cohort_scale(cohort)
        folds = None if source.has_given_splits else source.cohort.fold_count
        return encode("labels", cohort=cohort, scale=scale, drawn_folds=folds)

    def splits(self, cohort: str) -> str:
        table = Path(self.study.path("splits", cohort=cohort))
        return encode("splits", self.study.sources[cohort].splits_job(table))

    def thumbnails(self) -> str:
        encoder = self.config.encoders[self.config.audit.encoder]
        return encode("sketches", Encoding.from_settings(encoder))

    def duplicates(self) -> str:
        cohorts = sorted(self.study.sources)
        return encode("duplicates", cohorts=cohorts, neighbours=self.config.audit.neighbours)

    def audit(self, cohort: str) -> str:
        oracles = {
            name: (needed.lesions.rater, needed.lesions.of_training_photos)
            for name, needed in self.study.inputs.items()
            if needed.lesions and needed.privileged and self.study.models[name].cohort == cohort
        }
        scales = {name: self.config.cohort_scale(name) for name in self.study.sources}
        job = jobs.AuditJob.from_settings(
            self.config.audit, cohort=cohort, scales=scales, oracles=oracles
        )
        return encode("audit", job)

    def encoder_weights(self, name: str) -> str:
        job = jobs.EncoderWeightsJob.from_settings(self.config.encoders[name], name=name)
        stamp = _weights_fingerprint(local_encoder(job.weights))
        return encode("encoder_weights", job, stamp)

    def detector_weights(self, name: str) -> str:
        detector = self.config.detectors[name]
        assert detector.first_weights is not None
        settings, local = detector.first_weights
        job = FetchJob.model_validate({"detector": {"kind": detector.kind, **settings}})
        return encode("detector_weights", job, _weights_fingerprint(local))

    def faces(self, encoder: str) -> str:
        config = self.config
        job = jobs.FacesJob.from_settings(
            config.encoders[encoder], augmentation=config.augmentation
        )
        return encode("faces", job)

    def frames(self, encoder: str) -> str:
        settings = self.config.encoders[encoder].model_dump(include={"size", "precision", "layers"})
        return encode("frames", jobs.TokensJob(**settings, tile=None))

    def tokens(self, cohort: str, encoder: str) -> str:
        lesion_size = self.config.cohorts[cohort].lesion_size
        job = jobs.TokensJob.from_settings(self.config.encoders[encoder], lesion_size=lesion_size)
        return encode("tokens", job)

    def detector(self, stage: str, cohort: str, name: str, fold: str) -> str:
        job = self._detector_job(cohort, name, fold)
        return encode(stage, job, job.detector.version)

    def _detector_job(self, cohort: str, name: str, fold: str) -> DetectorJob:
        detector = self.config.detectors[name]
        cohorts = cohort, *detector.training_cohorts(cohort)
        return DetectorJob(
            detector=detector,
            name=name,
            cohort=cohort,
            fold=None if fold == ALL_FOLDS else int(fold),
            lesion_sizes={other: self.config.cohorts[other].lesion_size for other in cohorts},
            scales={n: self.config.cohort_scale(n) for n in cohorts if not detector.needs_boxes},
            types=self.config.detector_types(detector, cohort),
        )

    def lesions(self, name: str) -> str:
        lesions, patches = self.study.inputs[name].lesions, self.study.inputs[name].patches
        assert lesions is not None
        assert patches is not None
        job = jobs.PatchesJob.from_settings(
            self.config.encoders[patches.encoder],
            rater=lesions.rater,
            confidence=lesions.confidence,
            max_lesions=patches.most,
            augmentation=self.config.augmentation,
        )
        return encode("lesions", job)

    def global_head(self, name: str, fold: str) -> str:
        head, cohort = self.study.inputs[name].global_head, self.study.models[name].cohort
        scale = self.config.cohort_scale(cohort)
        assert head is not None
        job = GlobalJob(fold=int(fold), scale=scale, seeds=head.seeds, head=head.settings)
        return encode("global_head", job)

    def model(self, name: str, fold: str) -> str:
        job = self._model_job(name, fold)
        return encode("predictions", job, job.method.version)

    def _model_job(self, name: str, fold: str) -> ModelJob:
        method = self.config.models[name]
        return ModelJob(
            name=name,
            method=method,
            fold=int(fold),
            scale=self.config.cohort_scale(method.cohort),
            synthetic=self.config.cohorts[method.cohort].synthetic,
        )

    def curve_points(self, fold: str) -> str:
        curve, model = self.config.learning_curve, self.study.curve_model
        detector = self._detector_job(model.cohort, str(model.inputs().detector), fold)
        return encode(
            "curve",
            model=self._model_job(curve.model, fold),
            detector=detector,
            sizes=sorted(curve.photos),
            seed=self.config.cohorts[model.cohort].split_seed,
            also=[model.version, detector.detector.version],
        )

    def learning_curve(self) -> str:
        job = self._statistics_job(self.study.curve_model.cohort, None)
        return encode(
            "curve", job.model_copy(update={"models": (self.config.learning_curve.model,)})
        )

    def detector_scores(self, cohort: str, detector: str, fold: str) -> str:
        """Counts are taken at the confidence of the first model that uses the detector."""
        used = (self.study.inputs[name].lesions for name, _ in self.study.runs(cohort))
        confidence = next(
            lesions.confidence for lesions in used if lesions and lesions.source == detector
        )
        grades = len(self.config.cohort_scale(cohort).grades)
        return encode("detector_scores", fold=int(fold), grades=grades, confidence=confidence)

    def statistics(self, home: str, target: str | None = None) -> str:
        return encode("statistics", self._statistics_job(home, target))

    def _statistics_job(self, home: str, target: str | None) -> jobs.StatisticsJob:
        config, cohort, study = self.config, self.config.cohorts[target or home], self.study
        names = study.bundled_models(home) if target else [name for name, _ in study.runs(home)]
        inputs = {name: study.inputs[name] for name in names}
        ablations = {
            n: parent for n in inputs if (parent := study.models[n].ablates) and not target
        }
        pairs, primary = config.statistics.comparisons, config.statistics.primary
        if pairs is None:
            automatic = [
                n for n, needed in inputs.items() if not needed.privileged and n not in ablations
            ]
            pairs = tuple((later, earlier) for earlier, later in combinations(automatic, 2))
        if primary:
            pairs = (primary, *(pair for pair in pairs if set(pair) != set(primary)))
        pairs = tuple(pair for pair in pairs if set(pair) <= inputs.keys())
        usual_unit = "visit" if target else "auto"
        return jobs.StatisticsJob.from_settings(
            config.statistics,
            cohort=target or home,
            models=tuple(inputs),
            scale=config.cohort_scale(target or home),
            synthetic=cohort.synthetic or config.cohorts[home].synthetic,
            privileged=tuple(name for name, needed in inputs.items() if needed.privileged),
            comparisons=pairs,
            primary=primary if primary in pairs else None,
            ablations=ablations,
            max_lesions={
                name: needed.patches.most for name, needed in inputs.items() if needed.patches
            },
            unit=usual_unit if cohort.unit == "auto" else cohort.unit,
            combine=cohort.combine,
            counting=tuple(name for name, needed in study.inputs.items() if not needed.faces),
            adapt_criterion=cohort.adapt_criterion,
            source=target and self._transfer(home, target),
        )

    def bundle(self, name: str) -> str:
        model = self.config.describe(name)
        encoders = {encoder: self._encoders / encoder for encoder in model.encoders}
        files = {"folds": self.study.bundle_files(name), "stores": self.study.auto_stores(name)}
        job = BundleJob.from_settings(self.config.bundles, model=model, encoders=encoders, **files)
        return encode("bundle", job)

    def bundle_scores(self, home: str, target: str | None = None, stress: bool = False) -> str:
        config, cohort = self.config, target or home
        job = jobs.BundleScoresJob.from_settings(
            config.statistics,
            encoders=self._encoders,
            cohort=cohort,
            source=target and self._transfer(home, target),
            grades=len(config.cohort_scale(cohort).grades),
            synthetic=config.cohorts[cohort].synthetic,
            stress=config.stress.model_copy(update={"report": False}) if stress else None,
        )
        return encode("bundle_scores", job)

    @cached_property
    def grades(self) -> str:
        data, given = self.config.data, self.config.grading
        if given.photos is None:
            raise UserError("config, grading.photos: name the folder of the photos to grade.")
        photos, table = data / given.photos, given.table and data / given.table
        files = [*find_files(photos, PHOTO_SUFFIXES), *filter(None, [table, given.routing])]
        places = {"encoders": self._encoders, "photos": photos, "table": table}
        withdrawn = read_withdrawn(self.config.splits)
        job = jobs.GradingJob.from_settings(given, withdrawn=withdrawn, **places)
        return encode("grades", job, stat_fingerprint(files))

    @property
    def _encoders(self) -> Path:
        return Path(self.study.path("encoder_weights")).parent

    def _transfer(self, home: str, target: str) -> jobs.Transfer:
        config, scale = self.config, self.config.cohort_scale(home)
        mapping = scale.mapped_to(config.cohort_scale(target), config.cohorts[target].mapping or {})
        return jobs.Transfer(
            cohort=home, scale=scale, mapping=mapping, helpers=config.helper_cohorts(home)
        )


def _weights_fingerprint(local: Path | None) -> str | None:
    """Fingerprint local weights, which can be replaced under the same name by an older file."""
    if local is None:
        return None
    if not local.exists():
        raise UserError(f"{local}: no such file. The config names it as weights to load.")
    files = sorted(local.iterdir()) if local.is_dir() else [local]
    return stat_fingerprint(file for file in files if file.is_file())
