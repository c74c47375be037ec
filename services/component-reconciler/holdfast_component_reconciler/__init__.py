"""Deploys manifests from a source, with timeouts and sticky revisions."""
