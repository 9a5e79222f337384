"""A treatment study: its visits in time, and its endpoints."""
