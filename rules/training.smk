rule train_global_head:
    """The global head for every seed, and what it says of each photo."""
    input:
        labels=lambda w: study.model_files(w.model, w.fold)["labels"],
        splits=lambda w: study.model_files(w.model, w.fold)["splits"],
        faces=lambda w: study.model_files(w.model, w.fold)["faces"],
    output:
        heads=path("global_heads"),
        out=directory(path("global_outputs")),
    log:
        study.log("global_head/{model}/{fold}"),
    benchmark:
        study.benchmark("global_head/{model}/{fold}")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=60, gpu=True),
    params:
        settings=lambda w: settings.global_head(w.model, w.fold),
        files=session.files,
    shell:
        stage("methods.global_head.fit.train_global_head")


for kind, method in Method.kinds().items():

    rule:
        """Any method: fitted on the features that it asks for, saved, and asked to predict."""
        name:
            f"run_{kind}"
        input:
            unpack(lambda w: study.model_files(w.model, w.fold)),
        output:
            **study.fitted(method),
            out=path("predictions"),
        log:
            study.log(f"{kind}/{{model}}/{{fold}}"),
        benchmark:
            study.benchmark(f"{kind}/{{model}}/{{fold}}")
        wildcard_constraints:
            model=one_of(name for name, spec in study.models.items() if spec.kind == kind),
        conda:
            ENVIRONMENT
        resources:
            **needs(2000, minutes=120, gpu=method.gpu),
        params:
            settings=lambda w: settings.model(w.model, w.fold),
            files=session.files,
        shell:
            stage("methods.model.run_model")
