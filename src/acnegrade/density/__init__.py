"""The density detector: small heads on cached tokens, cross-fitted."""
