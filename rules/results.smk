rule score_detector:
    """AP50 and count error against the rater's boxes."""
    input:
        splits=study.path("splits"),
        boxes=study.path("rater_boxes"),
        detections=lambda w: study.detections(w.cohort, w.detector, w.fold),
    output:
        study.path("detector_scores"),
    log:
        study.log("detector_scores/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detector_scores/{cohort}/{detector}/{fold}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        settings=settings.plain("detector_scores"),
    shell:
        "acnegrade stage --threads {threads} detector-scores --fold {wildcards.fold} "
        "--splits {input.splits:q} --boxes {input.boxes:q} --detections {input.detections:q} "
        "--out {output:q} 2> {log:q}"


rule compare_models:
    """Metrics, bootstrap intervals, and McNemar's test with Holm's correction."""
    input:
        labels=study.path("labels"),
        splits=study.path("splits"),
        predictions=lambda w: study.predictions(w.cohort),
    output:
        study.path("statistics"),
    log:
        study.log("statistics/{cohort}"),
    benchmark:
        study.benchmark("statistics/{cohort}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        settings=lambda w: settings.statistics(w.cohort),
    shell:
        "acnegrade stage --threads {threads} statistics --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --out {output:q} "
        "{input.predictions:q} 2> {log:q}"


rule write_report:
    """One HTML page, and the headline table as text."""
    input:
        [TARGETS[name] for name in ("weights", "audit", "masks", "statistics")],
    output:
        report=study.path("report"),
        headline=study.path("headline"),
    log:
        study.log("report"),
    benchmark:
        study.benchmark("report")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        settings=lambda w: settings.report(),
    shell:
        "acnegrade stage --threads {threads} report --settings {params.settings:q} "
        "--out {output.report:q} --headline {output.headline:q} 2> {log:q}"
