"""Substituting variables in rendered objects."""
