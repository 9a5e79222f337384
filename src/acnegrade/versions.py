"""Versions of what is computed and of how it is stored."""

# Raise a stage's number when a code change alters its results. Snakemake does not see Python
# imports, so this is what makes it rerun the stage; the number is also part of the cache recipe.
# Each method and detector has such a number of its own, in its spec.
STAGES = {
    "demo": 1,
    "scan": 1,
    "labels": 4,
    "owners": 1,
    "registration": 1,
    "sketches": 1,
    "landmarks": 1,
    "duplicates": 1,
    "splits": 1,
    "audit": 1,
    "encoder_weights": 1,
    "detector_weights": 1,
    "masks": 1,
    "mask_quality": 1,
    "faces": 1,
    "frames": 2,
    "tokens": 1,
    "density": 1,
    "detector": 1,
    "detections": 1,
    "lesions": 1,
    "global_head": 1,
    "predictions": 1,
    "quality": 1,
    "readings": 1,
    "thumbnails": 1,
    "bundle": 4,
    "grades": 1,
    "trial": 3,
    "stress": 2,
    "detector_scores": 3,
    "statistics": 4,
    "curve": 2,
    "report": 3,
}

# The stages that have no rule of their own, or run in another's too, by the stage of that rule.
RUNS_WITHIN = {
    "labels": ["owners"],
    "duplicates": ["landmarks"],
    "detector": ["density"],
    "density": ["readings"],
    "bundle": ["thumbnails"],
    "trial": ["stress", "grades"],
    "grades": ["owners"],
    "curve": ["density", "readings", "predictions"],
}

# Raise this, and not `scan`, when the photo reader changes for some files only. Every photo is
# scanned again, and only those that the reader marks as corrected lose their cached values.
READER = 3

# Raise this, and not `encoder_weights`, when some encoders are described differently. All are
# fetched again, and only those whose recipe changes lose their cached values.
DESCRIPTIONS = 2

FROM_PIXELS = ["scan", "masks", "faces", "lesions", "tokens", "density", "detections", "quality"]

# The stages whose code also shapes a cached stage's values. The photo reader counts as `scan`.
BUILT_ON = {
    "scan": [],
    "owners": [],
    "registration": ["scan"],
    "sketches": ["scan", "encoder_weights"],
    "landmarks": ["scan"],
    "duplicates": ["scan", "landmarks"],
    "masks": ["scan"],
    "faces": ["scan", "encoder_weights"],
    "lesions": ["scan", "encoder_weights"],
    "frames": ["scan", "encoder_weights"],
    "tokens": ["scan", "encoder_weights"],
    "density": ["scan", "encoder_weights", "tokens"],
    "detector": ["scan", "detector_weights"],
    "detections": ["scan"],
    "quality": ["scan"],
    "readings": ["scan", "encoder_weights", "tokens", "density"],
    "thumbnails": ["scan"],
    "grades": [*FROM_PIXELS, "frames", "readings"],
    "stress": ["grades", *FROM_PIXELS, "frames", "readings"],
}

# Raise a format's number when its layout changes, and keep reading the older ones.
FORMATS = {
    "cache": 1,
    "photos": 1,
    "labels": 1,
    "splits": 1,
    "boxes": 1,
    "predictions": 1,
    "mask_quality": 1,
    "masks": 1,
    "faces": 1,
    "lesions": 1,
    "frames": 1,
    "tokens": 1,
    "density": 1,
    "grader": 1,
    "anchors": 1,
    "count_table": 1,
    "stack": 1,
    "quality": 1,
    "bundle": 2,
    "export": 1,
    "probe": 1,
    "guards": 2,
    "guard_scores": 1,
    "comparison": 1,
    "evaluation": 2,
    "endpoints": 1,
    "grades": 1,
    "routing": 1,
    "sketches": 1,
    "duplicates": 1,
    "registration": 1,
    "intake": 1,
    "withdrawals": 1,
    "audit": 1,
    "encoder": 1,
    "detector": 1,
    "heads": 1,
    "detector_scores": 2,
    "statistics": 2,
    "learning_curve": 1,
    "outputs": 1,
}
