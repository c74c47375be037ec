"""Rendering a chart with the real helm."""
