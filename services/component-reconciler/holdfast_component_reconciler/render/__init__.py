"""From files and values to Kubernetes objects."""
