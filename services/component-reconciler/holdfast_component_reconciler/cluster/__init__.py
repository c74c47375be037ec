"""The clusters that Components deploy to, and the identities that they use there."""
