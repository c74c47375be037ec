"""Describing a deployed Component, for `holdfast why`, `tree`, `doctor` and `prune`."""
