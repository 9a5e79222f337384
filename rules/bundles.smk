rule pack_bundle:
    """A model's folds, frozen with their calibration, shift monitor and model card."""
    input:
        statistics=lambda w: path("statistics", cohort=study.models[w.model].cohort),
        audit=lambda w: path("audit", cohort=study.models[w.model].cohort),
        intake=lambda w: path("intake", cohort=study.models[w.model].cohort),
        frames=lambda w: study.bundle_frames(w.model),
        after=lambda w: study.bundle_inputs(w.model),
    output:
        out=touch(study.marker("bundle")),
    log:
        study.log("bundle/{model}"),
    benchmark:
        study.benchmark("bundle/{model}")
    conda:
        ENVIRONMENT
    resources:
        **needs(4000, minutes=30),
    params:
        settings=lambda w: settings.bundle(w.model),
        files=session.files,
    shell:
        stage("report.bundle_cards.write_bundle")


rule take_fold:
    """One fold of a bundle, as a bundle."""
    input:
        bundle=study.marker("bundle"),
    output:
        out=touch(study.marker("fold_bundle")),
    log:
        study.log("fold_bundle/{model}/{fold}"),
    benchmark:
        study.benchmark("fold_bundle/{model}/{fold}")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda w: encode("bundle", fold=int(w.fold)),
        files=session.files,
    shell:
        stage("report.bundle_cards.take_fold")


rule try_guards:
    """Each fold's bundle on its own test photos."""
    input:
        bundles=lambda w: study.bundles(w.cohort),
        photos=path("photos"),
        labels=path("labels"),
        boxes=path("rater_boxes"),
        splits=path("splits"),
        duplicates=path("duplicates"),
        after=path("quality"),
    output:
        out=path("guard_predictions"),
        scores=path("guard_scores"),
    log:
        study.log("guards/{cohort}"),
    benchmark:
        study.benchmark("guards/{cohort}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(6000, minutes=480, gpu=True),
    params:
        settings=lambda w: settings.bundle_scores(w.cohort),
        files=session.files,
    shell:
        stage("inference.bundle_scores.score_bundles")


# The same, on worsened copies of the test photos.
use rule try_guards as stress_models with:
    output:
        out=path("stress"),
        scores=path("stress_scores"),
    log:
        study.log("stress/{cohort}"),
    benchmark:
        study.benchmark("stress/{cohort}")
    params:
        settings=lambda w: settings.bundle_scores(w.cohort, stress=True),
        files=session.files,


# The same, on another cohort's photos.
use rule try_guards as transfer_models with:
    input:
        bundles=lambda w: study.bundles(w.cohort, w.target),
        photos=lambda w: path("photos", cohort=w.target),
        labels=lambda w: path("labels", cohort=w.target),
        boxes=lambda w: path("rater_boxes", cohort=w.target),
        splits=path("splits"),
        duplicates=path("duplicates"),
        after=lambda w: path("quality", cohort=w.target),
    output:
        out=path("transfer"),
        scores=path("transfer_guards"),
    log:
        study.log("transfer/{cohort}/{target}"),
    benchmark:
        study.benchmark("transfer/{cohort}/{target}")
    params:
        settings=lambda w: settings.bundle_scores(w.cohort, w.target),
        files=session.files,


rule grade_photos:
    """What `acnegrade grade` writes. The settings hold a fingerprint of the folder."""
    input:
        bundle=study.marker("bundle"),
    output:
        out=touch(study.marker("grades")),
    log:
        study.log("grades/{model}"),
    benchmark:
        study.benchmark("grades/{model}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=480, gpu=True),
    params:
        settings=lambda w: settings.grades,
        files=session.files,
    shell:
        stage("report.grade_folder.grade_folder")
