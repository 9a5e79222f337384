"""Each target's files, with a result of every job that leads to them.

Snakemake does not miss a file in the middle while those after it exist. When a job fails after a
change, it deletes the job's output and forgets the change. So a target that named only its last
files would then keep them, made with the old settings.
"""

from collections.abc import Iterator

from acnegrade.workflow.frozen import Frozen
from acnegrade.workflow.study import Study
from acnegrade.workflow.targets import reported, targets


def with_upstream(study: Study) -> dict[str, list[str]]:
    own, frozen, path = targets(study), Frozen(study), study.path
    files = {"weights": own["weights"]}

    def add(target: str, *upstream: str) -> None:
        files[target] = list(dict.fromkeys([*own[target], *upstream]))

    add("audit", *_splits(study), *(f for c in study.sources for f in _raters(study, c)))
    add("masks", *(f for cohort, _ in study.mask_runs() for f in _raters(study, cohort)))
    add("detections", *(f for n, m, k in study.runs() if m.detector for f in _boxes(study, n, k)))
    add("features", *_features(study))
    add("train", *files["features"], *_splits(study), *_beside_features(study))
    scored = [f for c in study.graded for f in (*_raters(study, c), path("quality", cohort=c))]
    add("statistics", *files["train"], *scored)
    scored += [path(kind, cohort=c) for c in study.graded for kind in ("statistics", "audit")]
    add("bundles", *files["train"], *scored, *study.of_all("labels"))
    for target in ("fold_bundles", "guards", "stress", "grade"):
        add(target, *files["bundles"])
    moved = [
        file
        for cohort in study.graded
        for target in frozen.targets(cohort)
        for file in (
            *files["bundles"],
            *frozen.bundles(cohort, target),
            *_raters(study, target),
            path("quality", cohort=target),
            path("transfer", cohort=cohort, target=target),
        )
    ]
    add("transfer", *moved)
    add("report", *(file for target in reported(study) for file in files[target]))
    return files


def _photos(study: Study, cohort: str) -> list[str]:
    return [*study.drawn(cohort), study.path("photos", cohort=cohort)]


def _raters(study: Study, cohort: str) -> list[str]:
    kinds = "labels", "rater_boxes"
    return _photos(study, cohort) + [study.path(kind, cohort=cohort) for kind in kinds]


def _duplicates(study: Study) -> Iterator[str]:
    yield study.path("duplicates")
    for cohort in study.sources:
        yield from _photos(study, cohort)
    if sketches := study.sketches():
        yield study.path("encoder_weights", encoder=study.config.audit.encoder)
        yield from (*sketches, *study.of_all("labels"))


def _splits(study: Study) -> Iterator[str]:
    yield from _duplicates(study)
    for cohort in study.graded:
        yield study.path("labels", cohort=cohort)
        yield from (*study.splits(cohort), *study.common_cohort(cohort))


def _boxes(study: Study, name: str, fold: int) -> Iterator[str]:
    cohort, detector = study.models[name].cohort, study.models[name].detector
    yield study.boxes(name, fold)
    if detector is None:
        yield from _raters(study, cohort)
        return
    yield from _photos(study, cohort)
    yield study.detector(cohort, detector, study.boxes_fold(cohort, detector, fold))
    settings, teachers = study.config.detectors[detector], study.config.teachers(detector, cohort)
    if settings.kind == "yolo":
        yield study.path("detector_weights", detector=detector)
    else:
        yield from study.tokens(cohort, detector)
        yield from (study.path("encoder_weights", encoder=e) for e in settings.density.encoders)
    if teachers:
        yield from _splits(study) if cohort in teachers else _duplicates(study)
    for teacher in teachers:
        yield from _raters(study, teacher)


def _features(study: Study) -> Iterator[str]:
    for name, model, fold in study.runs():
        if model.uses_faces:
            yield from _photos(study, model.cohort)
            yield study.path("masks", cohort=model.cohort, mask=model.mask)
            yield study.path("encoder_weights", encoder=model.encoder)
        if model.kind == "lens_grf":
            yield study.patch_weights(name)
        if model.kind in ("lens_grf", "ordinal"):
            yield from _boxes(study, name, fold)


def _beside_features(study: Study) -> Iterator[str]:
    for name, model, fold in study.runs():
        if model.uses_faces:
            yield study.of_global_head("anchors", name, fold)
        if model.kind != "global":
            yield from _boxes(study, name, fold)
