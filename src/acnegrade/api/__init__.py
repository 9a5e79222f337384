"""The functions that Python programs and the commands share, with their options."""
