"""Writing a Blueprint's files. It is a job for a worker, since their names decide its cost."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from holdfast_component_reconciler.errors import ComponentError, is_disk_fault
from holdfast_component_reconciler.sources.archive import SizeLimit, make_parents


def write_files(files: Mapping[str, str], folder: Path, budget: SizeLimit) -> int:
    """Write the files into the folder, and return what they take on the disk."""
    for name, text in files.items():
        if name != posixpath.normpath(name) or name.split("/")[0] in ("", ".", ".."):
            raise ComponentError(f"the Blueprint's file {name!r} is not a clean relative path")
        try:
            make_parents(folder / name, budget)
            budget.spend((folder / name).write_bytes(text.encode()))
        except (OSError, ValueError, RecursionError) as error:
            if is_disk_fault(error):
                raise
            why = getattr(error, "strerror", error)
            raise ComponentError(f"the Blueprint's file {name[:200]!r}: {why}") from None
    return budget.on_disk
