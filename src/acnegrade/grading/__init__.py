"""Frozen models: bundles, their guards, and the grading of new photos."""
