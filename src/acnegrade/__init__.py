"""Grade acne from facial photos, and evaluate graders honestly."""

__version__ = "0.1.0"
