"""Bundles, their guards, the Grader, and fitting a bundle to a new site."""
