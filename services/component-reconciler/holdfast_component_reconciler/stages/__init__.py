"""The steps of `pipeline.py`, each of which joins several packages."""
