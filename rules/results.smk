rule score_detector:
    """AP, FROC, peaks and count error against the rater's boxes."""
    input:
        labels=path("labels"),
        splits=path("splits"),
        boxes=path("rater_boxes"),
        detections=lambda w: study.detector_path("detections", w.cohort, w.detector, w.fold),
    output:
        out=path("detector_scores"),
    log:
        study.log("detector_scores/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detector_scores/{cohort}/{detector}/{fold}")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda w: settings.detector_scores(w.cohort, w.detector, w.fold),
        files=session.files,
    shell:
        stage("evaluation.detection.score_detector")


rule compare_models:
    """Metrics, intervals, paired tests, subgroups and the rater study."""
    input:
        labels=path("labels"),
        splits=path("splits"),
        duplicates=path("duplicates"),
        boxes=path("rater_boxes"),
        predictions=lambda w: [
            path("predictions", model=m, fold=f) for m, f in study.runs(w.cohort)
        ],
        detectors=lambda w: [
            path("detector_scores", cohort=c, detector=d, fold=f)
            for c, d, f in study.detector_runs(w.cohort)
        ],
    output:
        out=path("statistics"),
    log:
        study.log("statistics/{cohort}"),
    benchmark:
        study.benchmark("statistics/{cohort}")
    conda:
        ENVIRONMENT
    resources:
        **needs(4000, minutes=30),
    params:
        settings=lambda w: settings.statistics(w.cohort),
        files=session.files,
    shell:
        stage("evaluation.statistics.write_statistics")


# The same, for the frozen models on another cohort.
use rule compare_models as score_transfer with:
    input:
        labels=lambda w: path("labels", cohort=w.target),
        duplicates=path("duplicates"),
        boxes=lambda w: path("rater_boxes", cohort=w.target),
        predictions=[path("transfer")],
    output:
        out=path("transfer_statistics"),
    log:
        study.log("transfer_statistics/{cohort}/{target}"),
    benchmark:
        study.benchmark("transfer_statistics/{cohort}/{target}")
    params:
        settings=lambda w: settings.statistics(w.cohort, w.target),
        files=session.files,


rule write_report:
    """One HTML page, its tables and figures as files, the private lists and the headline table."""
    input:
        after=study.reported_files(),
    output:
        out=path("report"),
        headline=path("headline"),
    log:
        study.log("report"),
    benchmark:
        study.benchmark("report")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda w: encode("report", config=study.config),
        files=session.files,
    shell:
        stage("report.page.write_report")
