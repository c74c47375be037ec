"""Resolving a source reference, and fetching its verified files onto the disk."""
