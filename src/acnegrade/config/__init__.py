"""Settings: their types, and how named entries resolve. The defaults stand in config.yaml."""
