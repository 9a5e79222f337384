rule train_detector:
    """An Ultralytics detector, trained on one fold's training photos or on other cohorts."""
    input:
        photos=lambda w: study.of_teachers("photos", w.cohort, w.detector),
        labels=lambda w: study.of_teachers("labels", w.cohort, w.detector),
        boxes=lambda w: study.of_teachers("rater_boxes", w.cohort, w.detector),
        splits=lambda w: study.fold_splits(w.cohort, w.fold),
        duplicates=study.path("duplicates"),
        weights=study.path("detector_weights"),
    output:
        directory(study.path("detector")),
    log:
        study.log("detector/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detector/{cohort}/{detector}/{fold}")
    wildcard_constraints:
        detector=study.pattern_of("yolo"),
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(8000),
        runtime=720,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.detector(w.cohort, w.detector, w.fold),
        photos=lambda _, input: each("photos", input.photos),
        labels=lambda _, input: each("labels", input.labels),
        boxes=lambda _, input: each("boxes", input.boxes),
        splits=lambda _, input: each("splits", input.splits),
    shell:
        "acnegrade stage --threads {threads} detector --settings {params.settings:q} "
        "{params.photos} {params.labels} {params.boxes} {params.splits} "
        "--duplicates {input.duplicates:q} --weights {input.weights:q} --out {output:q} 2> {log:q}"


rule detect_lesions:
    """Every photo's boxes, down to the confidence floor."""
    input:
        photos=study.path("photos"),
        detector=lambda w: study.detector(w.cohort, w.detector, w.fold),
        shards=lambda w: study.shards("detections", w),
    output:
        study.path("detections"),
    log:
        study.log("detections/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detections/{cohort}/{detector}/{fold}")
    wildcard_constraints:
        detector=study.pattern_of("yolo"),
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=240,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.detections(w.cohort, w.detector),
        shard="",
    shell:
        "acnegrade stage --threads {threads} {params.shard} "
        "detections --settings {params.settings:q} "
        "--photos {input.photos:q} --detector {input.detector:q} --out {output:q} 2> {log:q}"


rule fit_density:
    """Cross-fitted heads on cached tokens; every photo's density map, soft count and boxes."""
    input:
        photos=study.path("photos"),
        teachers=lambda w: study.of_teachers("photos", w.cohort, w.detector),
        labels=lambda w: study.of_teachers("labels", w.cohort, w.detector),
        boxes=lambda w: study.of_teachers("rater_boxes", w.cohort, w.detector),
        splits=lambda w: study.fold_splits(w.cohort, w.fold),
        duplicates=study.path("duplicates"),
        tokens=lambda w: study.tokens(w.cohort, w.detector),
    output:
        heads=directory(study.path("detector")),
        maps=directory(study.path("density")),
        boxes=study.path("detections"),
    log:
        study.log("density/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("density/{cohort}/{detector}/{fold}")
    wildcard_constraints:
        detector=study.pattern_of("density"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(8000),
        runtime=240,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.density(w.cohort, w.detector, w.fold),
        teachers=lambda _, input: each("teachers", input.teachers),
        labels=lambda _, input: each("labels", input.labels),
        boxes=lambda _, input: each("boxes", input.boxes),
        splits=lambda _, input: each("splits", input.splits),
        tokens=lambda _, input: each("tokens", input.tokens),
    shell:
        "acnegrade stage --threads {threads} density --settings {params.settings:q} "
        "--photos {input.photos:q} {params.teachers} {params.labels} {params.boxes} "
        "{params.splits} {params.tokens} --duplicates {input.duplicates:q} "
        "--heads {output.heads:q} --maps {output.maps:q} --out {output.boxes:q} 2> {log:q}"
