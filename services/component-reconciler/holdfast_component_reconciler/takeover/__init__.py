"""Continuing what Helm, upstream, an earlier release or an earlier Component has deployed."""
