rule draw_demo:
    """The synthetic cohort, in the same files as a user's."""
    output:
        out=directory(path("drawn")),
    log:
        study.log("demo/{cohort}"),
    benchmark:
        study.benchmark("demo/{cohort}")
    conda:
        ENVIRONMENT
    resources:
        **needs(1000, minutes=30),
    params:
        settings=lambda w: encode("demo", study.config.cohorts[w.cohort].drawing),
        files=session.files,
    shell:
        stage("cohorts.demo.draw_cohort")


rule scan_photos:
    """Each photo's SHA-256 and size. The settings hold a fingerprint of the folder."""
    input:
        after=lambda w: study.demo_files(w.cohort),
    output:
        out=path("photos"),
    log:
        study.log("scan/{cohort}"),
    benchmark:
        study.benchmark("scan/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=240),
    params:
        settings=lambda w: settings.scan(w.cohort),
        files=session.files,
    shell:
        stage("cohorts.scan.scan_photos")


rule read_labels:
    """The check of a cohort's own files; then its grades, and the raters' boxes as drawn."""
    input:
        photos=path("photos"),
        after=lambda w: study.demo_files(w.cohort),
    output:
        labels=path("labels"),
        boxes=path("drawn_boxes"),
        intake=path("intake"),
        disagreements=path("disagreements"),
    log:
        study.log("labels/{cohort}"),
    benchmark:
        study.benchmark("labels/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=30),
    params:
        settings=lambda w: settings.labels(w.cohort),
        files=session.files,
    shell:
        stage("cohorts.intake.read_cohort")


rule check_learnable:
    """A stop, ahead of the encoders, for a cohort that is too small or has one grade."""
    input:
        labels=path("labels"),
    output:
        out=path("learnable"),
    log:
        study.log("learnable/{cohort}"),
    benchmark:
        study.benchmark("learnable/{cohort}")
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        **needs(1000, minutes=10),
    params:
        settings=lambda w: settings.learnable(w.cohort),
        files=session.files,
    shell:
        stage("cohorts.training_labels.check_learnable")


rule register_crops:
    """Every rater's boxes on the whole photos, and the subjects that all raters share."""
    input:
        photos=path("photos"),
        labels=path("labels"),
        drawn=path("drawn_boxes"),
        intake=path("intake"),
    output:
        boxes=path("rater_boxes"),
        out=directory(path("registration")),
    log:
        study.log("registration/{cohort}"),
    benchmark:
        study.benchmark("registration/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=240),
    params:
        settings=encode("registration", study.config.registration),
        files=session.files,
    shell:
        stage("cohorts.registration.register_cohort")


rule split_cohort:
    """The given splits, or folds that keep subjects and duplicates together."""
    input:
        photos=path("photos"),
        labels=path("labels"),
        duplicates=path("duplicates"),
        registration=branch(
            lambda w: study.config.cohorts[w.cohort].common_only, path("registration")
        ),
        boxes=branch(lambda w: study.config.cohorts[w.cohort].holds_back, path("rater_boxes")),
    output:
        out=path("splits"),
    log:
        study.log("splits/{cohort}"),
    benchmark:
        study.benchmark("splits/{cohort}")
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda w: settings.splits(w.cohort),
        files=session.files,
    shell:
        stage("cohorts.splits.make_splits")
