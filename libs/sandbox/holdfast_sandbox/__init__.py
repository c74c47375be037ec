"""A real, throw-away Kubernetes control plane on loopback. Internal to Holdfast."""
