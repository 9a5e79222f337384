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
        mem_mb=memory(1000),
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
        mem_mb=memory(2000),
        runtime=240,
    params:
        settings=lambda w: study.sources[w.cohort].scan_settings,
    shell:
        "acnegrade stage --threads {threads} scan --settings {params.settings:q} --out {output:q} "
        "2> {log:q}"


rule read_labels:
    """The check of a cohort's own files; then its grades, and the raters' boxes as drawn."""
    input:
        lambda w: study.drawn(w.cohort),
        photos=study.path("photos"),
    output:
        labels=study.path("labels"),
        boxes=study.path("drawn_boxes"),
        intake=study.path("intake"),
        disagreements=study.path("disagreements"),
    log:
        study.log("labels/{cohort}"),
    benchmark:
        study.benchmark("labels/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=30,
    params:
        settings=lambda w: study.sources[w.cohort].labels_settings,
    shell:
        "acnegrade stage --threads {threads} labels --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {output.labels:q} --boxes {output.boxes:q} "
        "--intake {output.intake:q} --disagreements {output.disagreements:q} 2> {log:q}"


rule register_crops:
    """Every rater's boxes on the whole photos, and the subjects that all raters share."""
    input:
        photos=study.path("photos"),
        labels=study.path("labels"),
        drawn=study.path("drawn_boxes"),
        intake=study.path("intake"),
    output:
        boxes=study.path("rater_boxes"),
        fits=directory(study.path("registration")),
    log:
        study.log("registration/{cohort}"),
    benchmark:
        study.benchmark("registration/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=240,
    params:
        settings=settings.registration(),
    shell:
        "acnegrade stage --threads {threads} register --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {input.labels:q} --drawn {input.drawn:q} "
        "--intake {input.intake:q} --boxes {output.boxes:q} --out {output.fits:q} 2> {log:q}"


rule split_cohort:
    """The given splits, or folds that keep subjects and duplicates together."""
    input:
        photos=study.path("photos"),
        labels=study.path("labels"),
        duplicates=study.path("duplicates"),
        registration=lambda w: study.common_cohort(w.cohort),
    output:
        study.path("splits"),
    log:
        study.log("splits/{cohort}"),
    benchmark:
        study.benchmark("splits/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: study.splits_settings(w.cohort),
        registration=lambda _, input: each("registration", input.registration),
    shell:
        "acnegrade stage --threads {threads} splits --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {input.labels:q} --duplicates {input.duplicates:q} "
        "{params.registration} --out {output:q} 2> {log:q}"
