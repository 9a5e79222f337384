"""The HTML report and the headline table."""
