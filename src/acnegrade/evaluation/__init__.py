"""Metrics, intervals and tests. They read predictions and labels only."""
