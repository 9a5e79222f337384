rule pack_bundle:
    """A model's folds, frozen with their calibration, shift monitor and model card."""
    input:
        lambda w: frozen.bundle_inputs(w.model),
        statistics=lambda w: study.of_cohort("statistics", w.model),
        audit=lambda w: study.of_cohort("audit", w.model),
        intake=lambda w: study.of_cohort("intake", w.model),
    output:
        directory(study.path("bundle")),
    log:
        study.log("bundle/{model}"),
    benchmark:
        study.benchmark("bundle/{model}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(4000),
        runtime=30,
    params:
        settings=lambda w: frozen.bundle_settings(w.model),
    shell:
        "acnegrade stage --threads {threads} bundle --settings {params.settings:q} "
        "--statistics {input.statistics:q} --audit {input.audit:q} --intake {input.intake:q} "
        "--out {output:q} 2> {log:q}"


rule take_fold:
    """One fold of a bundle, as a bundle."""
    input:
        study.path("bundle"),
    output:
        directory(study.path("fold_bundle")),
    log:
        study.log("fold_bundle/{model}/{fold}"),
    benchmark:
        study.benchmark("fold_bundle/{model}/{fold}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=settings.plain("bundle"),
    shell:
        "acnegrade stage --threads {threads} fold-bundle "
        "--bundle {input:q} --fold {wildcards.fold} --out {output:q} 2> {log:q}"


rule try_guards:
    """Each fold's bundle on its own test photos."""
    input:
        bundles=lambda w: frozen.bundles(w.cohort),
        photos=study.path("photos"),
        labels=study.path("labels"),
        boxes=study.path("rater_boxes"),
        splits=study.path("splits"),
        duplicates=study.path("duplicates"),
        quality=study.path("quality"),
    output:
        predictions=study.path("trial"),
        scores=study.path("guard_scores"),
    log:
        study.log("guards/{cohort}"),
    benchmark:
        study.benchmark("guards/{cohort}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(6000),
        runtime=480,
        gpu=session.gpus,
    params:
        settings=lambda w: frozen.trial_settings(w.cohort),
        bundles=lambda _, input: each("bundles", input.bundles),
        encoders=frozen.encoders,
    shell:
        "acnegrade stage --threads {threads} trial --settings {params.settings:q} {params.bundles} "
        "--photos {input.photos:q} --labels {input.labels:q} --boxes {input.boxes:q} "
        "--splits {input.splits:q} --duplicates {input.duplicates:q} "
        "--encoders {params.encoders:q} --out {output.predictions:q} --scores {output.scores:q} "
        "2> {log:q}"


rule stress_models:
    """Each fold's bundle on worsened copies of its test photos."""
    input:
        bundles=lambda w: frozen.bundles(w.cohort),
        photos=study.path("photos"),
        labels=study.path("labels"),
        boxes=study.path("rater_boxes"),
        splits=study.path("splits"),
        duplicates=study.path("duplicates"),
    output:
        predictions=study.path("stress"),
        scores=study.path("stress_scores"),
    log:
        study.log("stress/{cohort}"),
    benchmark:
        study.benchmark("stress/{cohort}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(6000),
        runtime=480,
        gpu=session.gpus,
    params:
        settings=lambda w: frozen.trial_settings(w.cohort, stress=True),
        bundles=lambda _, input: each("bundles", input.bundles),
        encoders=frozen.encoders,
    shell:
        "acnegrade stage --threads {threads} trial --settings {params.settings:q} {params.bundles} "
        "--photos {input.photos:q} --labels {input.labels:q} --boxes {input.boxes:q} "
        "--splits {input.splits:q} --duplicates {input.duplicates:q} "
        "--encoders {params.encoders:q} --out {output.predictions:q} --scores {output.scores:q} "
        "2> {log:q}"


rule transfer_models:
    """The bundles on another cohort's photos."""
    input:
        bundles=lambda w: frozen.bundles(w.cohort, w.target),
        photos=lambda w: study.path("photos", cohort=w.target),
        labels=lambda w: study.path("labels", cohort=w.target),
        boxes=lambda w: study.path("rater_boxes", cohort=w.target),
        splits=study.path("splits"),
        duplicates=study.path("duplicates"),
        quality=lambda w: study.path("quality", cohort=w.target),
    output:
        predictions=study.path("transfer"),
        scores=study.path("transfer_guards"),
    log:
        study.log("transfer/{cohort}/{target}"),
    benchmark:
        study.benchmark("transfer/{cohort}/{target}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(6000),
        runtime=480,
        gpu=session.gpus,
    params:
        settings=lambda w: frozen.trial_settings(w.cohort, w.target),
        bundles=lambda _, input: each("bundles", input.bundles),
        encoders=frozen.encoders,
    shell:
        "acnegrade stage --threads {threads} trial --settings {params.settings:q} {params.bundles} "
        "--photos {input.photos:q} --labels {input.labels:q} --boxes {input.boxes:q} "
        "--splits {input.splits:q} --duplicates {input.duplicates:q} "
        "--encoders {params.encoders:q} --out {output.predictions:q} --scores {output.scores:q} "
        "2> {log:q}"


rule grade_photos:
    """What `acnegrade grade` writes. The settings hold a fingerprint of the folder."""
    input:
        study.path("bundle"),
    output:
        directory(study.path("grades")),
    log:
        study.log("grades/{model}"),
    benchmark:
        study.benchmark("grades/{model}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=480,
        gpu=session.gpus,
    params:
        settings=lambda w: frozen.grading_settings,
        encoders=frozen.encoders,
    shell:
        "acnegrade stage --threads {threads} grades --settings {params.settings:q} "
        "--bundle {input:q} --encoders {params.encoders:q} --out {output:q} 2> {log:q}"
