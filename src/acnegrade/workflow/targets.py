"""The files behind each named target."""

from acnegrade.workflow.study import Study


def targets(study: Study) -> dict[str, list[str]]:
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
    }
    return {name: list(dict.fromkeys(paths)) for name, paths in files.items()}
