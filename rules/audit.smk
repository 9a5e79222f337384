rule sketch_photos:
    """A small embedding of each photo. It waits for the check, whose faults come first."""
    input:
        photos=study.path("photos"),
        checked=study.path("intake"),
        weights=study.path("encoder_weights", encoder=study.config.audit.encoder),
    output:
        directory(study.path("sketches")),
    log:
        study.log("sketches/{cohort}"),
    benchmark:
        study.benchmark("sketches/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(2000),
        runtime=240,
        gpu=session.gpus,
    params:
        settings=settings.sketches(),
    shell:
        "acnegrade stage --threads {threads} sketches --settings {params.settings:q} "
        "--photos {input.photos:q} --weights {input.weights:q} --out {output:q} 2> {log:q}"


rule find_duplicates:
    """Identical photos, altered copies and other shots of one face, in and across cohorts."""
    input:
        photos=study.of_all("photos"),
        sketches=study.sketches(),
    output:
        study.path("duplicates"),
    log:
        study.log("duplicates"),
    benchmark:
        study.benchmark("duplicates")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=480,
    params:
        settings=settings.duplicates(sorted(study.sources)),
        photos=lambda _, input: each("photos", input.photos),
        sketches=lambda _, input: each("sketches", input.sketches),
    shell:
        "acnegrade stage --threads {threads} duplicates --settings {params.settings:q} "
        "{params.photos} {params.sketches} --out {output:q} 2> {log:q}"


rule audit_cohort:
    """Leaks across splits, labels that contradict, and shortcuts in the files' metadata."""
    input:
        photos=study.path("photos"),
        labels=study.of_all("labels"),
        boxes=study.path("rater_boxes"),
        intake=study.path("intake"),
        registration=study.path("registration"),
        duplicates=study.path("duplicates"),
        splits=lambda w: study.splits(w.cohort),
    output:
        study.path("audit"),
    log:
        study.log("audit/{cohort}"),
    benchmark:
        study.benchmark("audit/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: settings.audit(w.cohort, study.sources),
        labels=lambda _, input: each("labels", input.labels),
        splits=lambda _, input: each("splits", input.splits),
    shell:
        "acnegrade stage --threads {threads} audit --settings {params.settings:q} "
        "--photos {input.photos:q} {params.labels} --boxes {input.boxes:q} "
        "--intake {input.intake:q} --registration {input.registration:q} "
        "--duplicates {input.duplicates:q} {params.splits} --out {output:q} 2> {log:q}"


rule check_masks:
    """How much skin, and how many of the rater's lesions, each mask keeps."""
    input:
        photos=study.path("photos"),
        masks=study.path("masks"),
        boxes=study.path("rater_boxes"),
    output:
        study.path("mask_quality"),
    log:
        study.log("mask_quality/{cohort}/{mask}"),
    benchmark:
        study.benchmark("mask_quality/{cohort}/{mask}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=60,
    params:
        settings=settings.plain("mask_quality"),
    shell:
        "acnegrade stage --threads {threads} mask-quality --photos {input.photos:q} "
        "--masks {input.masks:q} --boxes {input.boxes:q} --out {output:q} 2> {log:q}"


rule measure_photos:
    """Each photo's sharpness, exposure, share of skin and skin tone."""
    input:
        photos=study.path("photos"),
    output:
        study.path("quality"),
    log:
        study.log("quality/{cohort}"),
    benchmark:
        study.benchmark("quality/{cohort}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=240,
    params:
        settings=settings.plain("quality"),
    shell:
        "acnegrade stage --threads {threads} quality "
        "--photos {input.photos:q} --out {output:q} 2> {log:q}"
