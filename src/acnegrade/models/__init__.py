"""Torch modules and losses. Nothing here touches a file."""
