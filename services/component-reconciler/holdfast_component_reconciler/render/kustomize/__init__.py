"""Rendering a folder of manifests with the real kustomize."""
