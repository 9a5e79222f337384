rule audit_cohort:
    """Identical photos, and subjects on both sides of a split."""
    input:
        photos=study.path("photos"),
        labels=study.path("labels"),
        splits=study.path("splits"),
        boxes=study.path("rater_boxes"),
        intake=study.path("intake"),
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
        mem_mb=1000,
        runtime=10,
    params:
        settings=lambda w: settings.audit(w.cohort),
    shell:
        "acnegrade stage --threads {threads} audit --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {input.labels:q} --splits {input.splits:q} "
        "--boxes {input.boxes:q} --intake {input.intake:q} --out {output:q} 2> {log:q}"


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
        mem_mb=1000,
        runtime=60,
    params:
        settings=settings.plain("mask_quality"),
    shell:
        "acnegrade stage --threads {threads} mask-quality --photos {input.photos:q} "
        "--masks {input.masks:q} --boxes {input.boxes:q} --out {output:q} 2> {log:q}"
