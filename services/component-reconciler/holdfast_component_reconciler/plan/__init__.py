"""Deciding what to do with each object, and in which order, as pure functions."""
