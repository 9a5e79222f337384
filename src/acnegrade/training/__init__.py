"""Light heads, trained from the caches."""
