"""Rendering a source's files and values into Kubernetes objects."""
