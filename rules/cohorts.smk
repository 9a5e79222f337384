rule draw_demo:
    """The synthetic cohort, in the same files as a user's."""
    output:
        directory(study.path("drawn")),
    log:
        study.log("demo/{cohort}"),
    benchmark:
        study.benchmark("demo/{cohort}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        settings=lambda w: settings.demo(w.cohort),
    shell:
        "acnegrade stage --threads {threads} demo --settings {params.settings:q} --out {output:q} "
        "2> {log:q}"


rule scan_photos:
    """Each photo's SHA-256 and size. The settings hold a fingerprint of the folder."""
    input:
        lambda w: study.drawn(w.cohort),
    output:
        study.path("photos"),
    log:
        study.log("scan/{cohort}"),
    benchmark:
        study.benchmark("scan/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
        runtime=240,
    params:
        settings=lambda w: study.sources[w.cohort].scan_settings,
    shell:
        "acnegrade stage --threads {threads} scan --settings {params.settings:q} --out {output:q} "
        "2> {log:q}"


rule read_labels:
    """Grades, splits and the rater's boxes."""
    input:
        lambda w: study.drawn(w.cohort),
        photos=study.path("photos"),
    output:
        labels=study.path("labels"),
        splits=study.path("splits"),
        boxes=study.path("rater_boxes"),
        intake=study.path("intake"),
    log:
        study.log("labels/{cohort}"),
    benchmark:
        study.benchmark("labels/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        settings=lambda w: study.sources[w.cohort].labels_settings,
    shell:
        "acnegrade stage --threads {threads} labels --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {output.labels:q} --splits {output.splits:q} "
        "--boxes {output.boxes:q} --intake {output.intake:q} 2> {log:q}"
