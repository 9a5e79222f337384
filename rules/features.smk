# Encoders wait for the check of a cohort. It is `ancient`, so a corrected label does not rerun them.
rule make_masks:
    """AFSS skin masks."""
    input:
        photos=path("photos"),
    output:
        out=directory(path("masks")),
    log:
        study.log("masks/{cohort}/{mask}"),
    benchmark:
        study.benchmark("masks/{cohort}/{mask}")
    conda:
        ENVIRONMENT
    resources:
        **needs(2000, minutes=240),
    params:
        settings=lambda w: encode("masks", study.config.masks[w.mask]),
        files=session.files,
    shell:
        stage("features.masks.make_masks")


rule embed_faces:
    """The embedding of each masked photo, plain and in its augmented views."""
    input:
        photos=path("photos"),
        masks=path("masks"),
        weights=path("encoder_weights"),
        after=lambda w: [*study.shards("faces", w), *map(ancient, study.learnable_check(w.cohort))],
    output:
        out=directory(path("faces")),
    log:
        study.log("faces/{cohort}/{encoder}/{mask}"),
    benchmark:
        study.benchmark("faces/{cohort}/{encoder}/{mask}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=240, gpu=True),
    params:
        settings=lambda w: settings.faces(w.encoder),
        files=session.files,
    shell:
        stage("features.embeddings.embed_faces")


rule embed_lesions:
    """Patch embeddings and geometry of each photo's chosen boxes."""
    input:
        photos=path("photos"),
        boxes=lambda w: study.model_files(w.model, w.fold)["boxes"],
        weights=lambda w: path("encoder_weights", encoder=study.inputs[w.model].patches.encoder),
        after=lambda w: study.shards("lesions", w),
    output:
        out=directory(path("lesions")),
    log:
        study.log("lesions/{cohort}/{model}/{fold}"),
    benchmark:
        study.benchmark("lesions/{cohort}/{model}/{fold}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=240, gpu=True),
    params:
        settings=lambda w: settings.lesions(w.model),
        files=session.files,
    shell:
        stage("features.embeddings.embed_lesions")


rule find_faces:
    """The square around the face in each photo."""
    input:
        photos=path("photos"),
        weights=path("encoder_weights"),
        after=lambda w: list(map(ancient, study.learnable_check(w.cohort))),
    output:
        out=path("frames"),
    log:
        study.log("frames/{cohort}/{encoder}"),
    benchmark:
        study.benchmark("frames/{cohort}/{encoder}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=240, gpu=True),
    params:
        settings=lambda w: settings.frames(w.encoder),
        files=session.files,
    shell:
        stage("features.framing_fit.find_faces")


rule embed_tokens:
    """A grid of patch tokens for each photo, and for each of its training views."""
    input:
        photos=path("photos"),
        frames=lambda w: study.frames(w.cohort, [w.encoder]),
        boxes=lambda w: study.token_boxes(w.cohort, w.encoder),
        weights=path("encoder_weights"),
        after=lambda w: [*study.shards("tokens", w), *map(ancient, study.learnable_check(w.cohort))],
    output:
        out=directory(path("tokens")),
    log:
        study.log("tokens/{cohort}/{encoder}"),
    benchmark:
        study.benchmark("tokens/{cohort}/{encoder}")
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **needs(4000, minutes=480, gpu=True),
    params:
        settings=lambda w: settings.tokens(w.cohort, w.encoder),
        files=session.files,
    shell:
        stage("features.tokens.embed_tokens")
