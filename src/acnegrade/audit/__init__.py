"""Checks of the data that limit what results mean."""
