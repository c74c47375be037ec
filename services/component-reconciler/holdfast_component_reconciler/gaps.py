"""What an artifact lacks of its source. It is recorded once, when the artifact is made.

A render that uses such a path fails and names it. One that does not is untouched.
"""

import enum
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from holdfast_component_reconciler.errors import ComponentError

#: No listing of an artifact's files enters this folder.
_RECORD = ".git/holdfast-gaps.json"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"
_LARGEST_POINTER = 1024
_FILE_SUFFIX = re.compile(
    r"\.(ya?ml|json|md|rst|adoc|txt|pdf|html?|png|jpe?g|gif|svg|sh|py|go|sql|tpl|toml|lock|log)$",
    re.IGNORECASE,
)


class Cause(enum.StrEnum):
    """Why a path is lacking. A Blueprint may store these values."""

    IGNORED = enum.auto()
    LFS = enum.auto()
    SUBMODULE = enum.auto()
    SKIPPED_SUBMODULE = enum.auto()
    LINK = enum.auto()
    LAYER = enum.auto()
    BINARY = enum.auto()


_EXPLANATIONS = {
    Cause.IGNORED: "is left out by a .sourceignore; a rule with ! in front brings it back",
    Cause.LFS: "is in Git LFS, which is not fetched; commit its content itself",
    Cause.SUBMODULE: (
        "is a submodule; spec.sourceRef.git.submodules: true fetches it, "
        "and a .sourceignore leaves it out"
    ),
    Cause.SKIPPED_SUBMODULE: (
        "is a submodule with update = none, which is not fetched; a .sourceignore leaves it out"
    ),
    Cause.LINK: (
        "is a link that leads nowhere, in a loop, out of the source, or to what a .sourceignore "
        "leaves out; mend or remove it"
    ),
    Cause.LAYER: "is in a further layer of the artifact, which is not used; push all in one layer",
    Cause.BINARY: "is no text, which a Blueprint cannot hold; deploy it from git or a registry",
}


class Gap(msgspec.Struct, frozen=True):
    """Stands in for a file or folder that the source has, but the artifact does not."""

    path: str
    cause: Cause

    @property
    def may_be_folder(self) -> bool:
        """A link may have been a folder, such as `conf.d`, unless its suffix is a file's."""
        if self.cause is Cause.LINK:
            return not _FILE_SUFFIX.search(self.path)
        return self.cause in (Cause.SUBMODULE, Cause.SKIPPED_SUBMODULE)

    def error(self) -> ComponentError:
        return ComponentError(f"{self.path[:500]} {_EXPLANATIONS[self.cause]}")


def is_lfs_pointer(file: Path, size: int) -> bool:
    return len(_LFS_POINTER) < size <= _LARGEST_POINTER and file.read_bytes().startswith(
        _LFS_POINTER
    )


def record(root: Path, causes: Mapping[str, Cause]) -> None:
    """Add gaps to the record of the artifact at `root`."""
    if causes:
        known = {path: gap.cause for path, gap in recorded(root).items()}
        (root / _RECORD).parent.mkdir(exist_ok=True)
        (root / _RECORD).write_bytes(msgspec.json.encode(known | dict(causes)))


def as_file(causes: Mapping[str, Cause]) -> dict[str, str]:
    """Give the record as one of a Blueprint's files, or none if nothing is lacking."""
    return {_RECORD: msgspec.json.encode(causes).decode()} if causes else {}


def recorded(root: Path) -> Mapping[str, Gap]:
    """Read the gaps of the artifact at `root`, by their paths."""
    record = root / _RECORD
    return _decoded(record.read_bytes()) if record.is_file() else {}


def refuse_gap_at(root: Path, path: str) -> None:
    """Raise if the path is a gap or lies in one, or is missing since all its files are gaps."""
    is_there = os.path.exists(root / path)  # noqa: PTH110 (it takes a name that is too long)
    for gap in recorded(root).values():
        if f"{path}/".startswith(f"{gap.path}/") or (
            not is_there and gap.path.startswith(f"{path}/")
        ):
            raise gap.error()


@functools.lru_cache(2)  # a render asks for each path that it lists
def _decoded(content: bytes) -> dict[str, Gap]:
    try:
        causes = msgspec.json.decode(content, type=dict[str, Cause])
    except msgspec.DecodeError:
        raise ComponentError(f"the artifact may not have a file {_RECORD} of its own") from None
    return {path: Gap(path, cause) for path, cause in causes.items()}
