"""Training and running lesion detectors."""
