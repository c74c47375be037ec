"""Making a cluster hold the rendered objects, and nothing that was rendered before."""
