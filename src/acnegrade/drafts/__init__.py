"""Picks photos to box, and exports them with a model's boxes as a draft for a rater."""
