wildcard_constraints:
    cohort="[^/]+",
    detector="[^/]+",
    encoder="[^/]+",
    mask="[^/]+",
    model="[^/]+",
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
