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
        lambda _: session.target("weights"),


rule audit:
    """The check, registration, the splits and the search for leaks."""
    input:
        lambda _: session.target("audit"),


rule masks:
    """Skin masks, and how much each keeps."""
    input:
        lambda _: session.target("masks"),


rule detections:
    """Trained detectors and their boxes."""
    input:
        lambda _: session.target("detections"),


rule features:
    """All that the heads train from."""
    input:
        lambda _: session.target("features"),


rule train:
    """Every model's heads and predictions."""
    input:
        lambda _: session.target("train"),


rule statistics:
    """Metrics, intervals and paired tests."""
    input:
        lambda _: session.target("statistics"),


rule bundles:
    """Each model, frozen, with its folds as an ensemble."""
    input:
        lambda _: session.target("bundles"),


rule fold_bundles:
    """A bundle for each single fold."""
    input:
        lambda _: session.target("fold_bundles"),


rule transfer:
    """The frozen models, scored on other cohorts."""
    input:
        lambda _: session.target("transfer"),


rule stress:
    """The frozen models on shrunk, blurred, compressed, tinted and dimmed photos."""
    input:
        lambda _: session.target("stress"),


rule learning_curve:
    """Accuracy against the number of graded photos, and of boxed ones."""
    input:
        lambda _: session.target("learning_curve"),


rule grade:
    """Grades for the unlabelled photos in `grading.photos`."""
    input:
        lambda _: session.target("grade"),
