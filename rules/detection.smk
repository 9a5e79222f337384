rule train_detector:
    """Any detector, trained on one fold's photos or on other cohorts."""
    input:
        unpack(lambda w: study.training_files(w.cohort, w.detector)),
    output:
        out=directory(path("detector")),
    log:
        study.log("detector/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detector/{cohort}/{detector}/{fold}")
    conda:
        ENVIRONMENT
    threads: lambda w: study.detectors[w.detector].threads
    resources:
        **needs(8000, minutes=720, gpu=True),
    params:
        settings=lambda w: settings.detector("detector", w.cohort, w.detector, w.fold),
        files=session.files,
    shell:
        stage("detectors.stages.train_detector")


rule detect_lesions:
    """Every photo's boxes."""
    input:
        photos=path("photos"),
        detector=lambda w: study.detector_path("detector", w.cohort, w.detector, w.fold),
        tokens=lambda w: study.tokens(w.detector, [w.cohort]),
        after=lambda w: study.shards("detections", w),
    output:
        out=path("detections"),
    log:
        study.log("detections/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("detections/{cohort}/{detector}/{fold}")
    wildcard_constraints:
        detector=one_of(name for name, spec in study.detectors.items() if not spec.maps),
    conda:
        ENVIRONMENT
    threads: lambda w: study.detectors[w.detector].threads
    resources:
        **needs(4000, minutes=240, gpu=True),
    params:
        settings=lambda w: settings.detector("detections", w.cohort, w.detector, w.fold),
        files=session.files,
    shell:
        stage("detectors.stages.detect_lesions")


rule map_lesions:
    """The same for a detector that gives maps too. The tokens are there, so it needs no GPU."""
    input:
        photos=path("photos"),
        detector=lambda w: study.detector_path("detector", w.cohort, w.detector, w.fold),
        tokens=lambda w: study.tokens(w.detector, [w.cohort]),
    output:
        out=path("detections"),
        maps=directory(path("density")),
    log:
        study.log("maps/{cohort}/{detector}/{fold}"),
    benchmark:
        study.benchmark("maps/{cohort}/{detector}/{fold}")
    wildcard_constraints:
        detector=one_of(name for name, spec in study.detectors.items() if spec.maps),
    conda:
        ENVIRONMENT
    threads: lambda w: study.detectors[w.detector].threads
    resources:
        **needs(4000, minutes=240),
    params:
        settings=lambda w: settings.detector("density", w.cohort, w.detector, w.fold),
        files=session.files,
    shell:
        stage("detectors.stages.detect_lesions --device cpu")
