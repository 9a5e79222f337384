"""A synthetic cohort, drawn from a seed."""
