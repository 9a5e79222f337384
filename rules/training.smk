rule train_global_head:
    """The global head for every seed, and what it says of each photo."""
    input:
        labels=lambda w: study.of_cohort("labels", w.model),
        splits=lambda w: study.of_cohort("splits", w.model),
        faces=lambda w: study.faces(w.model),
    output:
        heads=study.path("global_heads"),
        anchors=directory(study.path("anchors")),
    log:
        study.log("global_head/{model}/{fold}"),
    benchmark:
        study.benchmark("global_head/{model}/{fold}")
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=60,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.global_head(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} global-head --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --faces {input.faces:q} "
        "--heads {output.heads:q} --out {output.anchors:q} 2> {log:q}"


rule run_global:
    """The global head's own predictions."""
    input:
        splits=lambda w: study.of_cohort("splits", w.model),
        anchors=lambda w: study.of_global_head("anchors", w.model, w.fold),
    output:
        study.path("predictions"),
    log:
        study.log("global/{model}/{fold}"),
    benchmark:
        study.benchmark("global/{model}/{fold}")
    wildcard_constraints:
        model=study.pattern_of("global"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: settings.model(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} global-model --settings {params.settings:q} "
        "--splits {input.splits:q} --anchors {input.anchors:q} --out {output:q} 2> {log:q}"


rule run_count_model:
    """The grade that the number of boxes implies, by the scale or by boosted trees."""
    input:
        labels=lambda w: study.of_cohort("labels", w.model),
        splits=lambda w: study.of_cohort("splits", w.model),
        boxes=lambda w: study.boxes(w.model, w.fold),
    output:
        fitted=study.path("count_table"),
        predictions=study.path("predictions"),
    log:
        study.log("count_model/{model}/{fold}"),
    benchmark:
        study.benchmark("count_model/{model}/{fold}")
    wildcard_constraints:
        model=study.pattern_of("count_rule", "count_trees"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=10,
    params:
        settings=lambda w: settings.model(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} count-model --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --boxes {input.boxes:q} "
        "--fitted {output.fitted:q} --out {output.predictions:q} 2> {log:q}"


rule run_lens_grf:
    """The Set Transformer and gated fusion, for every seed, and their predictions."""
    input:
        labels=lambda w: study.of_cohort("labels", w.model),
        splits=lambda w: study.of_cohort("splits", w.model),
        anchors=lambda w: study.of_global_head("anchors", w.model, w.fold),
        lesions=lambda w: study.lesions(w.model, w.fold),
    output:
        heads=study.path("fusion_heads"),
        predictions=study.path("predictions"),
    log:
        study.log("lens_grf/{model}/{fold}"),
    benchmark:
        study.benchmark("lens_grf/{model}/{fold}")
    wildcard_constraints:
        model=study.pattern_of("lens_grf"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=120,
        gpu=session.gpus,
    params:
        settings=lambda w: settings.model(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} lens-grf --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --anchors {input.anchors:q} "
        "--lesions {input.lesions:q} --heads {output.heads:q} --out {output.predictions:q} "
        "2> {log:q}"


rule run_cg_haf:
    """CG-HAF's stack on the global probabilities and the lesion burden, and its predictions."""
    input:
        photos=lambda w: study.of_cohort("photos", w.model),
        labels=lambda w: study.of_cohort("labels", w.model),
        splits=lambda w: study.of_cohort("splits", w.model),
        anchors=lambda w: study.of_global_head("anchors", w.model, w.fold),
        boxes=lambda w: study.boxes(w.model, w.fold),
    output:
        fitted=study.path("stack"),
        predictions=study.path("predictions"),
    log:
        study.log("cg_haf/{model}/{fold}"),
    benchmark:
        study.benchmark("cg_haf/{model}/{fold}")
    wildcard_constraints:
        model=study.pattern_of("cg_haf"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=30,
    params:
        settings=lambda w: settings.model(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} cg-haf --settings {params.settings:q} "
        "--photos {input.photos:q} --labels {input.labels:q} --splits {input.splits:q} "
        "--anchors {input.anchors:q} --boxes {input.boxes:q} --fitted {output.fitted:q} "
        "--out {output.predictions:q} 2> {log:q}"


rule run_ordinal:
    """The ordinal grader on a density detector's out-of-fold evidence, and its predictions."""
    input:
        labels=lambda w: study.of_cohort("labels", w.model),
        splits=lambda w: study.of_cohort("splits", w.model),
        density=lambda w: study.density(w.model, w.fold),
    output:
        grader=study.path("grader"),
        predictions=study.path("predictions"),
    log:
        study.log("ordinal/{model}/{fold}"),
    benchmark:
        study.benchmark("ordinal/{model}/{fold}")
    wildcard_constraints:
        model=study.pattern_of("ordinal"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=30,
    params:
        settings=lambda w: settings.model(w.model, w.fold),
    shell:
        "acnegrade stage --threads {threads} ordinal --settings {params.settings:q} "
        "--labels {input.labels:q} --splits {input.splits:q} --density {input.density:q} "
        "--grader {output.grader:q} --out {output.predictions:q} 2> {log:q}"
