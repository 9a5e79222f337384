"""The files behind each named target."""

from acnegrade.workflow.frozen import Frozen
from acnegrade.workflow.study import Study


def targets(study: Study) -> dict[str, list[str]]:
    frozen = Frozen(study)
    with_bundles = [cohort for cohort in study.graded if frozen.automatic(cohort)]
    path, runs, detectors = study.path, study.runs(), study.detector_runs()

    def of_masks(kind: str) -> list[str]:
        return [path(kind, cohort=cohort, mask=mask) for cohort, mask in study.mask_runs()]

    files = {
        "weights": [path("encoder_weights", encoder=name) for name in study.encoders()]
        + [path("detector_weights", detector=name) for name in study.detectors("yolo")],
        "audit": study.of_all("audit"),
        "masks": of_masks("masks") + of_masks("mask_quality"),
        "detections": [study.detections(*run) for run in detectors],
        "features": [study.faces(name) for name, model, _ in runs if model.uses_faces]
        + [study.density(name, fold) for name, model, fold in runs if model.kind == "ordinal"]
        + [study.lesions(name, fold) for name, model, fold in runs if model.kind == "lens_grf"],
        "train": [path("predictions", model=name, fold=fold) for name, _, fold in runs],
        "statistics": [path("statistics", cohort=cohort) for cohort in study.graded]
        + [path("detector_scores", cohort=c, detector=d, fold=f) for c, d, f in detectors],
        "bundles": [path("bundle", model=name) for name in frozen.automatic()],
        "fold_bundles": [
            path("fold_bundle", model=n, fold=f) for n, _, f in runs if n in frozen.automatic()
        ],
        "guards": [path("guard_scores", cohort=cohort) for cohort in with_bundles],
        "transfer": [
            path("transfer_statistics", cohort=c, target=t)
            for c in study.graded
            for t in frozen.targets(c)
        ],
        "stress": [path("stress_scores", cohort=cohort) for cohort in with_bundles],
        "grade": [path("grades", model=name) for name in frozen.automatic()],
    }
    files["report"] = [file for name in reported(study) for file in files[name]]
    return {name: list(dict.fromkeys(paths)) for name, paths in files.items()}


def reported(study: Study) -> list[str]:
    """The targets whose files the report reads."""
    always = ["weights", "audit", "masks", "statistics", "guards", "transfer"]
    return always + ["stress"] * study.config.stress.report
