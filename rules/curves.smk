rule train_curve_points:
    """One fold's model, trained again on fewer and fewer labels."""
    input:
        unpack(lambda w: study.training_files(w.cohort, study.curve_model.inputs().detector)),
    output:
        out=path("curve_points"),
    log:
        study.log("curve_points/{cohort}/{fold}"),
    benchmark:
        study.benchmark("curve_points/{cohort}/{fold}")
    conda:
        ENVIRONMENT
    resources:
        **needs(8000, minutes=720, gpu=True),
    params:
        settings=lambda w: settings.curve_points(w.fold),
        files=session.files,
    shell:
        stage("evaluation.learning_curve.train_points")


rule score_curve:
    """Each point's accuracy with its interval, and the picture."""
    input:
        labels=path("labels"),
        duplicates=path("duplicates"),
        points=lambda _: study.curve_points(),
    output:
        out=directory(path("learning_curve")),
    log:
        study.log("learning_curve/{cohort}"),
    benchmark:
        study.benchmark("learning_curve/{cohort}")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=10),
    params:
        settings=lambda _: settings.learning_curve(),
        files=session.files,
    shell:
        stage("report.learning_curve.score_curve")
