"""Bringing deleted objects back. This runs in the `holdfast` command, as the user."""
