"""Raters' boxes, in the formats of their annotation tools."""
