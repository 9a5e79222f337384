"""The last files of each named target. The rules alone say what leads to them."""

from collections.abc import Iterable
from typing import Any

from acnegrade.workflow.study import Study

REPORTED = ("weights", "audit", "masks", "statistics", "guards", "transfer")


def targets(study: Study) -> dict[str, list[str]]:
    path, runs = study.path, study.runs()
    detectors, bundled = study.detector_runs(), study.bundled()
    with_bundles = [cohort for cohort in study.graded if study.bundled(cohort)]
    files = {
        "weights": [path("encoder_weights", encoder=name) for name in study.encoders()]
        + [path("detector_weights", detector=name) for name in study.pretrained_detectors()],
        "audit": study.of_cohorts("audit") + study.of_cohorts("quality", study.graded),
        "masks": [path("mask_quality", cohort=c, mask=mask) for c, mask in study.mask_runs()],
        "detections": [study.of_detector("detections", *run) for run in detectors],
        "features": [
            file
            for run in runs
            for name, file in study.model_files(*run).items()
            if name in ("faces", "patches", "density")
        ],
        "train": [path("predictions", model=name, fold=fold) for name, fold in runs],
        "statistics": study.of_cohorts("statistics", study.graded)
        + [path("detector_scores", cohort=c, detector=d, fold=f) for c, d, f in detectors],
        "bundles": [study.done("bundle", model=name) for name in bundled],
        "fold_bundles": [
            study.done("fold_bundle", model=n, fold=f) for n, f in runs if n in bundled
        ],
        "guards": study.of_cohorts("guard_scores", with_bundles),
        "transfer": [
            path("transfer_statistics", cohort=cohort, target=target)
            for cohort in study.graded
            for target in study.transfer_targets(cohort)
        ],
        "stress": study.of_cohorts("stress_scores", with_bundles),
        "grade": [study.done("grades", model=name) for name in bundled],
    }
    reported = (*REPORTED, "stress") if study.config.stress.report else REPORTED
    files["report"] = [file for name in reported for file in files[name]]
    if study.config.learning_curve.report:
        files["report"].append(path("learning_curve", cohort=study.curved.cohort))
    return {name: list(dict.fromkeys(paths)) for name, paths in files.items()}


def with_upstream(files: Iterable[str], rules: Iterable[Any]) -> list[str]:
    """These files, and all that Snakemake's rules make on the way to them.

    Snakemake does not miss a file in the middle while those after it exist. When a job fails after
    a change, it deletes the job's output and forgets the change. So a target that named only its
    last files would then keep them, made with the old settings.
    """
    rules, waiting, found = list(rules), list(files), dict[str, None]()
    while waiting:
        if (file := str(waiting.pop())) not in found:
            rule = next(rule for rule in rules if rule.is_producer(file))
            if "shard" not in rule.wildcard_names:  # a shard's output is deleted after use
                found[file] = None
                waiting += rule.expand_input(rule.get_wildcards(file))[0]
    return list(found)
