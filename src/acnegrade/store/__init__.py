"""The cache and the stored formats."""
