"""Decisions about objects, as pure functions. Nothing here reads or writes a cluster."""
