rule sketch_photos:
    """An embedding of each photo's thumbnail. It waits for the check, whose faults come first."""
    input:
        photos=path("photos"),
        weights=path("encoder_weights", encoder=study.config.audit.encoder),
        after=path("intake"),
    output:
        out=directory(path("thumbnails")),
    log:
        study.log("thumbnails/{cohort}"),
    benchmark:
        study.benchmark("thumbnails/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(2000, minutes=240, gpu=True),
    params:
        settings=lambda w: settings.thumbnails(),
        files=session.files,
    shell:
        stage("features.embeddings.embed_thumbnails")


rule find_duplicates:
    """Identical photos, altered copies and other shots of one face, in and across cohorts."""
    input:
        photos=study.cohort_paths("photos"),
        sketches=branch(study.config.audit.near_duplicates, study.cohort_paths("thumbnails")),
    output:
        out=path("duplicates"),
    log:
        study.log("duplicates"),
    benchmark:
        study.benchmark("duplicates")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=480),
    params:
        settings=lambda w: settings.duplicates(),
        files=session.files,
    shell:
        stage("cohorts.duplicates.write_duplicates")


rule audit_cohort:
    """Leaks across splits, labels that contradict, and shortcuts in the files' metadata."""
    input:
        photos=path("photos"),
        labels=study.cohort_paths("labels"),
        boxes=path("rater_boxes"),
        intake=path("intake"),
        registration=path("registration"),
        duplicates=path("duplicates"),
        splits=branch(lambda w: w.cohort in study.graded, path("splits")),
    output:
        out=path("audit"),
    log:
        study.log("audit/{cohort}"),
    benchmark:
        study.benchmark("audit/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda w: settings.audit(w.cohort),
        files=session.files,
    shell:
        stage("cohorts.audit.audit_cohort")


rule check_masks:
    """How much skin, and how many of the rater's lesions, each mask keeps."""
    input:
        photos=path("photos"),
        masks=path("masks"),
        boxes=path("rater_boxes"),
    output:
        out=path("mask_quality"),
    log:
        study.log("mask_quality/{cohort}/{mask}"),
    benchmark:
        study.benchmark("mask_quality/{cohort}/{mask}")
    conda:
        ENVIRONMENT
    resources:
        **needs(1000, minutes=60),
    params:
        settings=encode("mask_quality"),
        files=session.files,
    shell:
        stage("features.masks.audit_masks")


rule measure_photos:
    """Each photo's sharpness, exposure and share of skin."""
    input:
        photos=path("photos"),
    output:
        out=path("quality"),
    log:
        study.log("quality/{cohort}"),
    benchmark:
        study.benchmark("quality/{cohort}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(2000, minutes=240),
    params:
        settings=encode("quality"),
        files=session.files,
    shell:
        stage("features.quality.measure_photos")
