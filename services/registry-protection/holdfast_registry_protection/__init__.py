"""Keeps a Registry, or any other kind, while something uses it."""
