"""Making revisions, storing them and loading them."""
