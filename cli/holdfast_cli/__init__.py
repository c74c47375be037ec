"""The `holdfast` command. Its Python modules are internal."""
