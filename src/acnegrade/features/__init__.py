"""Skin masks, frozen encoders, and the embeddings that they give."""
