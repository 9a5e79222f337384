rule fetch_encoder:
    """An encoder's weights and preprocessing. Local, since compute nodes may have no network."""
    output:
        directory(study.path("encoder_weights")),
    log:
        study.log("encoder_weights/{encoder}"),
    benchmark:
        study.benchmark("encoder_weights/{encoder}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(4000),
        runtime=60,
    params:
        settings=lambda w: settings.encoder_weights(w.encoder),
    shell:
        "acnegrade stage --threads {threads} encoder-weights --settings {params.settings:q} "
        "--out {output:q} 2> {log:q}"


rule fetch_detector:
    """The weights that a detector starts from."""
    output:
        directory(study.path("detector_weights")),
    log:
        study.log("detector_weights/{detector}"),
    benchmark:
        study.benchmark("detector_weights/{detector}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=60,
    params:
        settings=lambda w: settings.detector_weights(w.detector),
    shell:
        "acnegrade stage --threads {threads} detector-weights --settings {params.settings:q} "
        "--out {output:q} 2> {log:q}"
