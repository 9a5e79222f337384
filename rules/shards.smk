# With `shards` above 1, these fill the cache side by side, and the rule that each copies finds all
# its values there.


use rule embed_faces as shard_faces with:
    input:
        photos=study.path("photos"),
        masks=study.path("masks"),
        weights=study.path("encoder_weights"),
    output:
        temp(directory(study.shard("faces"))),
    log:
        study.log("faces/{cohort}/{encoder}/{mask}/{shard}"),
    benchmark:
        study.benchmark("faces/{cohort}/{encoder}/{mask}/{shard}")
    params:
        settings=lambda w: settings.faces(w.encoder),
        shard=lambda w: f"--shard {w.shard} {study.config.shards}",


use rule embed_lesions as shard_lesions with:
    input:
        photos=study.path("photos"),
        boxes=lambda w: study.boxes(w.model, w.fold),
        weights=lambda w: study.patch_weights(w.model),
    output:
        temp(directory(study.shard("lesions"))),
    log:
        study.log("lesions/{cohort}/{model}/{fold}/{shard}"),
    benchmark:
        study.benchmark("lesions/{cohort}/{model}/{fold}/{shard}")
    params:
        settings=lambda w: settings.lesions(w.model),
        shard=lambda w: f"--shard {w.shard} {study.config.shards}",


use rule embed_tokens as shard_tokens with:
    input:
        photos=study.path("photos"),
        weights=study.path("encoder_weights"),
    output:
        temp(directory(study.shard("tokens"))),
    log:
        study.log("tokens/{cohort}/{encoder}/{shard}"),
    benchmark:
        study.benchmark("tokens/{cohort}/{encoder}/{shard}")
    params:
        settings=lambda w: settings.tokens(w.cohort, w.encoder),
        shard=lambda w: f"--shard {w.shard} {study.config.shards}",


use rule detect_lesions as shard_detections with:
    input:
        photos=study.path("photos"),
        detector=lambda w: study.detector(w.cohort, w.detector, w.fold),
    output:
        temp(study.shard("detections")),
    log:
        study.log("detections/{cohort}/{detector}/{fold}/{shard}"),
    benchmark:
        study.benchmark("detections/{cohort}/{detector}/{fold}/{shard}")
    params:
        settings=lambda w: settings.detections(w.cohort, w.detector),
        shard=lambda w: f"--shard {w.shard} {study.config.shards}",
