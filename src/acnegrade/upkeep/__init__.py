"""Looking after an installation: its cache, withdrawn subjects, and its health."""
