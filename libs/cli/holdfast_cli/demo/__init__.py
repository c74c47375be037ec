"""The demo: one chapter per service."""
