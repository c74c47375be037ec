"""A set of files by their paths in the artifact. Unchanged ones stay on the disk."""

import hashlib
import itertools
import mmap
import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.errors import ComponentError, is_disk_fault
from holdfast_component_reconciler.gaps import Cause, Gap

#: Reading a gap raises its error.
Content = Path | bytes | Gap
Files = dict[str, Content]


def inside(base: str, relative: str) -> str | None:
    """Resolve `relative` to a path from the artifact's root (''), or None if it leaves the root."""
    path = posixpath.normpath(posixpath.join(base, relative))
    if path.split("/")[0] in ("", "..") or "\0" in path:
        return None
    return "" if path == "." else path


def is_under(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def relative_to(path: str, folder: str) -> str:
    return path.removeprefix(f"{folder}/") if folder else path


def list_files(root: Path, folder: str) -> Files:
    """List every file at or below `folder` in order of name, and the gaps but ignored files."""
    found: Files = {folder: root / folder} if (root / folder).is_file() else {}
    for parent, folders, names in os.walk(root / folder, followlinks=True):
        broken = {name for name in (*folders, *names) if _is_broken_link(root, Path(parent, name))}
        folders[:] = [name for name in folders if name != ".git" and name not in broken]
        for name in {*names, *broken}:
            path = Path(parent, name).relative_to(root).as_posix()
            found[path] = Gap(path, Cause.LINK) if name in broken else root / path
    for path, gap in gaps.recorded(root).items():
        if gap.cause is not Cause.IGNORED and is_under(path, folder):
            found[path] = gap
    return dict(sorted(found.items()))


def folder_at(root: Path, path: str) -> str:
    folder = inside("", path.lstrip("/") or ".")
    if folder:
        gaps.refuse_gap_at(root, folder)
    if folder is None or not os.path.isdir(root / folder):  # noqa: PTH112
        raise ComponentError(f"spec.path: {path!r} is not a folder of the artifact")
    if not folder:
        # A packaged chart is one folder. Some tar programs add files that begin with ._
        with os.scandir(root) as listing:
            others = (entry for entry in listing if not entry.name.startswith(("._", ".git")))
            entries = list(itertools.islice(others, 2))
        if len(entries) == 1 and Path(entries[0], "Chart.yaml").is_file():
            return entries[0].name
    return folder


class Tree:
    """An artifact's files, with a record of which paths were listed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: set[str] = set()

    def list(self, path: str) -> Files:
        self.paths.add(path)
        return list_files(self.root, path)

    def below(self, folder: str) -> Files:
        """List the files below a folder, by their paths from that folder."""
        return {relative_to(name, folder): value for name, value in self.list(folder).items()}

    def ignored_below(self, folder: str) -> Files:
        """List the files below a folder that a .sourceignore has left out, like `below`."""
        return {
            relative_to(path, folder): gap
            for path, gap in gaps.recorded(self.root).items()
            if gap.cause is Cause.IGNORED and is_under(path, folder)
        }


def digest_of_files(root: Path, paths: Iterable[str]) -> str:
    """Hash the names and contents of all files at or below the paths."""
    digests = {}
    for name, content in (entry for path in paths for entry in list_files(root, path).items()):
        if isinstance(content, Gap) and content.cause is not Cause.LFS:
            digests[name] = content.cause.name
            continue
        with (root / name).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest_of(digests)


def _is_broken_link(root: Path, path: Path) -> bool:
    """Tell whether it is a link that leads nowhere, out of the root, or to a folder above it.

    Only a local --source has links.
    """
    if not path.is_symlink():
        return False
    target = Path(os.path.realpath(path))  # unlike Path.resolve, it does not raise for a loop
    inside_root = target.is_relative_to(root.resolve()) and target.exists()
    return not inside_root or target in map(Path.resolve, path.parents)


def read(content: Content) -> bytes:
    if isinstance(content, Gap):
        raise content.error()
    return content if isinstance(content, bytes) else content.read_bytes()


def size_of(content: Content) -> int:
    if isinstance(content, Gap):
        return 0
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def contains(content: Content, *needles: bytes) -> bool:
    """Tell whether any needle is in the content, without holding a large file in memory."""
    if isinstance(content, Gap):
        return False
    if isinstance(content, bytes) or size_of(content) < 1 << 20:
        whole = read(content)
        return any(needle in whole for needle in needles)
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
        return any(view.find(needle) >= 0 for needle in needles)


def write_files(files: Files, folder: Path) -> None:
    for name, content in files.items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # it may be a link into the shared cache
            if not isinstance(content, Path) or not _link(content, path):
                path.write_bytes(read(content))
        except OSError as error:
            if is_disk_fault(error):
                raise
            raise ComponentError(f"{name}: {error.strerror}") from None


def _link(source: Path, path: Path) -> bool:
    try:
        os.link(source.resolve(), path)
    except OSError:
        return False
    return True
