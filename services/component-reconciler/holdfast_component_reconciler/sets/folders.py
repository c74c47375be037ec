"""The generator `folders`: the folders of an artifact that match a pattern."""

import os
import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.api.sets import Folders
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sets.expansion import Rows


def folders_in(root: Path, wanted: Folders) -> Rows:
    """Give the variables of each matching folder. Raises ComponentError if one may be unseen."""
    pattern, excluded = _steps_of(wanted.glob), list(map(_steps_of, wanted.exclude))

    def is_excluded(path: str) -> bool:
        return any(
            _begins_like(path, steps) and path.count("/") + 1 >= len(steps) for steps in excluded
        )

    for path, gap in gaps.recorded(root).items():
        may_match = path.count("/") < len(pattern) and _begins_like(path, pattern)
        if may_match and gap.may_be_folder and not is_excluded(path):
            raise gap.error()
    paths = [""]
    for step in pattern:
        paths = [
            posixpath.join(parent, entry.name)
            for parent in paths
            for entry in os.scandir(root / parent)
            if _fits(entry.name, step) and entry.is_dir()
        ]
    return tuple(
        {"folder": posixpath.basename(path), "path": path}
        for path in sorted(paths)
        if not is_excluded(path)
    )


def _steps_of(glob: str) -> list[str]:
    steps = posixpath.normpath(glob.strip("/") or ".").split("/")
    if "**" in glob or steps[0] in (".", ".."):
        raise ComponentError(
            f"folders: {glob[:200]!r} is not a pattern such as apps/*, with one * for each level"
        )
    return steps


def _begins_like(path: str, steps: Sequence[str]) -> bool:
    return all(map(_fits, path.split("/"), steps))


def _fits(name: str, step: str) -> bool:
    """Match one name. As in a shell, a wildcard takes no hidden folder."""
    is_hidden = name == ".git" or (name.startswith(".") and not step.startswith("."))
    return not is_hidden and fnmatchcase(name, step)
