"""Rendering and comparing without writing, for `holdfast render`, `diff` and `approve`."""
