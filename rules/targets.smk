wildcard_constraints:
    cohort="[^/]+",
    detector="[^/]+",
    encoder="[^/]+",
    mask="[^/]+",
    model="[^/]+",
    target="[^/]+",
    shard=r"\d+",
    fold=r"\d+|all",


rule weights:
    """All pretrained weights. No later stage needs the network."""
    input:
        TARGETS["weights"],


rule audit:
    """The check, registration, the splits and the search for leaks."""
    input:
        TARGETS["audit"],


rule masks:
    """Skin masks, and how much each keeps."""
    input:
        TARGETS["masks"],


rule detections:
    """Trained detectors and their boxes."""
    input:
        TARGETS["detections"],


rule features:
    """All that the heads train from."""
    input:
        TARGETS["features"],


rule train:
    """Every model's heads and predictions."""
    input:
        TARGETS["train"],


rule statistics:
    """Metrics, intervals and paired tests."""
    input:
        TARGETS["statistics"],


rule bundles:
    """Each model, frozen, with its folds as an ensemble."""
    input:
        TARGETS["bundles"],


rule fold_bundles:
    """A bundle for each single fold."""
    input:
        TARGETS["fold_bundles"],


rule transfer:
    """The frozen models, scored on other cohorts."""
    input:
        TARGETS["transfer"],


rule stress:
    """The frozen models on shrunk, blurred, compressed, tinted and dimmed photos."""
    input:
        TARGETS["stress"],


rule grade:
    """Grades for the unlabelled photos in `grading.photos`."""
    input:
        TARGETS["grade"],
