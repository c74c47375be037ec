"""Reading YAML and JSON as Kubernetes's own tools do."""
