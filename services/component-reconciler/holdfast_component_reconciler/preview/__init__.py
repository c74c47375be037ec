"""Running the pipeline without writing anything, for `holdfast render`, `diff` and `why`."""
