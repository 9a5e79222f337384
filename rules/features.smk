rule make_masks:
    """AFSS skin masks."""
    input:
        photos=study.path("photos"),
    output:
        directory(study.path("masks")),
    log:
        study.log("masks/{cohort}/{mask}"),
    benchmark:
        study.benchmark("masks/{cohort}/{mask}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=240,
    params:
        settings=lambda w: settings.masks(w.mask),
    shell:
        "acnegrade stage --threads {threads} masks --settings {params.settings:q} "
        "--photos {input.photos:q} --out {output:q} 2> {log:q}"


rule embed_faces:
    """The embedding of each masked photo, plain and in its augmented views."""
    input:
        photos=study.path("photos"),
        masks=study.path("masks"),
        weights=study.path("encoder_weights"),
        shards=lambda w: study.shards("faces", w),
    output:
        directory(study.path("faces")),
    log:
        study.log("faces/{cohort}/{encoder}/{mask}"),
    benchmark:
        study.benchmark("faces/{cohort}/{encoder}/{mask}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=240,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.faces(w.encoder),
        shard="",
    shell:
        "acnegrade stage --threads {threads} {params.shard} "
        "faces --settings {params.settings:q} "
        "--photos {input.photos:q} --masks {input.masks:q} --weights {input.weights:q} "
        "--out {output:q} 2> {log:q}"


rule embed_lesions:
    """Patch embeddings and geometry of each photo's chosen boxes."""
    input:
        photos=study.path("photos"),
        boxes=lambda w: study.boxes(w.model, w.fold),
        weights=lambda w: study.patch_weights(w.model),
        shards=lambda w: study.shards("lesions", w),
    output:
        directory(study.path("lesions")),
    log:
        study.log("lesions/{cohort}/{model}/{fold}"),
    benchmark:
        study.benchmark("lesions/{cohort}/{model}/{fold}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=240,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.lesions(w.model),
        shard="",
    shell:
        "acnegrade stage --threads {threads} {params.shard} "
        "lesions --settings {params.settings:q} "
        "--photos {input.photos:q} --boxes {input.boxes:q} --weights {input.weights:q} "
        "--out {output:q} 2> {log:q}"


rule embed_tokens:
    """A grid of patch tokens for each photo."""
    input:
        photos=study.path("photos"),
        weights=study.path("encoder_weights"),
        shards=lambda w: study.shards("tokens", w),
    output:
        directory(study.path("tokens")),
    log:
        study.log("tokens/{cohort}/{encoder}"),
    benchmark:
        study.benchmark("tokens/{cohort}/{encoder}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=memory(4000),
        runtime=480,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.tokens(w.cohort, w.encoder),
        shard="",
    shell:
        "acnegrade stage --threads {threads} {params.shard} "
        "tokens --settings {params.settings:q} "
        "--photos {input.photos:q} --weights {input.weights:q} --out {output:q} 2> {log:q}"
