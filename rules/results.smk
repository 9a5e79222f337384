rule score_detector:
    """AP, FROC and count error against the rater's boxes."""
    input:
        labels=study.path("labels"),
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
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: settings.detector_scores(w.cohort, w.detector, w.fold),
    shell:
        "acnegrade stage --threads {threads} detector-scores --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --boxes {input.boxes:q} "
        "--detections {input.detections:q} --out {output:q} 2> {log:q}"


rule compare_models:
    """Metrics, intervals, paired tests, subgroups and the rater study."""
    input:
        labels=study.path("labels"),
        splits=study.path("splits"),
        quality=study.path("quality"),
        boxes=study.path("rater_boxes"),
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
        mem_mb=memory(4000),
        runtime=30,
    params:
        settings=lambda w: settings.statistics(w.cohort),
    shell:
        "acnegrade stage --threads {threads} statistics --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --quality {input.quality:q} "
        "--boxes {input.boxes:q} --out {output:q} {input.predictions:q} 2> {log:q}"


rule score_transfer:
    """The same statistics, for the frozen models on another cohort."""
    input:
        labels=lambda w: study.path("labels", cohort=w.target),
        quality=lambda w: study.path("quality", cohort=w.target),
        boxes=lambda w: study.path("rater_boxes", cohort=w.target),
        predictions=study.path("transfer"),
    output:
        study.path("transfer_statistics"),
    log:
        study.log("transfer_statistics/{cohort}/{target}"),
    benchmark:
        study.benchmark("transfer_statistics/{cohort}/{target}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(4000),
        runtime=30,
    params:
        settings=lambda w: settings.statistics(w.cohort, w.target),
    shell:
        "acnegrade stage --threads {threads} statistics --settings {params.settings:q} "
        "--labels {input.labels:q} --quality {input.quality:q} --boxes {input.boxes:q} "
        "--out {output:q} {input.predictions:q} 2> {log:q}"


rule write_report:
    """One HTML page, its tables and figures as files, and the headline table as text."""
    input:
        targets(study)["report"],
    output:
        report=report(study.path("report"), "captions/report.rst", category="Report"),
        files=report(
            directory(study.path("report_files")),
            "captions/files.rst",
            category="Tables and figures",
            patterns=["figures/{name}.svg", "tables/{name}.csv"],
        ),
        headline=study.path("headline"),
    log:
        study.log("report"),
    benchmark:
        study.benchmark("report")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: settings.report(),
    shell:
        "acnegrade stage --threads {threads} report --settings {params.settings:q} "
        "--out {output.report:q} --files {output.files:q} --headline {output.headline:q} "
        "2> {log:q}"
