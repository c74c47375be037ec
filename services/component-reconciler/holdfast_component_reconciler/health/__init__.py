"""Whether objects are ready, as pure functions."""
