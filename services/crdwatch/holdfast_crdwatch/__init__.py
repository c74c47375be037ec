"""Notices that served APIs changed, so that controllers follow without a restart."""
