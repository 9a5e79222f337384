rule fetch_encoder:
    """An encoder's weights and preprocessing. Local, since compute nodes may have no network."""
    output:
        out=directory(path("encoder_weights")),
    log:
        study.log("encoder_weights/{encoder}"),
    benchmark:
        study.benchmark("encoder_weights/{encoder}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **needs(4000, minutes=60),
    params:
        settings=lambda w: settings.encoder_weights(w.encoder),
        files=session.files,
    shell:
        stage("features.pretrained.fetch_encoder")


rule fetch_detector:
    """The weights that a detector starts from."""
    output:
        out=directory(path("detector_weights")),
    log:
        study.log("detector_weights/{detector}"),
    benchmark:
        study.benchmark("detector_weights/{detector}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=60),
    params:
        settings=lambda w: settings.detector_weights(w.detector),
        files=session.files,
    shell:
        stage("detectors.stages.fetch_detector")
