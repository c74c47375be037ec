"""From a source reference to verified files on disk."""
