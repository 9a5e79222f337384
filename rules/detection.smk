rule train_detector:
    """An Ultralytics detector, trained on one fold's training photos."""
    input:
        photos=study.path("photos"),
        splits=study.path("splits"),
        boxes=study.path("rater_boxes"),
        weights=study.path("detector_weights"),
    output:
        directory(study.path("detector")),
    log:
        study.log("detector/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detector/{cohort}/{detector}/{fold}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=8000,
        runtime=720,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.detector(w.detector, w.fold),
    shell:
        "acnegrade stage --threads {threads} detector --settings {params.settings:q} "
        "--photos {input.photos:q} --splits {input.splits:q} --boxes {input.boxes:q} "
        "--weights {input.weights:q} --out {output:q} 2> {log:q}"


rule detect_lesions:
    """Every photo's boxes, down to the confidence floor."""
    input:
        photos=study.path("photos"),
        detector=lambda w: study.detector(w.cohort, w.detector, w.fold),
    output:
        study.path("detections"),
    log:
        study.log("detections/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detections/{cohort}/{detector}/{fold}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=4000,
        runtime=240,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.detections(w.detector),
    shell:
        "acnegrade stage --threads {threads} detections --settings {params.settings:q} "
        "--photos {input.photos:q} --detector {input.detector:q} --out {output:q} 2> {log:q}"
