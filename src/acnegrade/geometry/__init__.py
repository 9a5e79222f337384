"""Fitting one image onto another, for registration and for the search for near-duplicates."""
