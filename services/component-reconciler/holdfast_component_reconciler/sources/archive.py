"""Unpacking a gzipped tar that nobody vouches for. Links become copies of their targets."""

import contextlib
import gzip
import io
import os
import posixpath
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from holdfast_common.config.units import in_words
from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.errors import ComponentError, is_disk_fault
from holdfast_component_reconciler.gaps import Cause

_LARGEST_HEADER = 1 << 20
_ROOM_FOR_A_HEADER = 4096
_MOST_HOPS = 40
_DEEPEST = 100
_BLOCK = 4096


class _BrokenLink(ComponentError):
    """A link's target does not exist."""


class TooLarge(ComponentError):
    """An artifact is past the limit on its size or on its number of files."""


@dataclass
class SizeLimit:
    """What may still be unpacked. Nested archives share one."""

    max_files: int
    max_size: int
    size: int = 0
    files: int = 0

    @property
    def on_disk(self) -> int:
        return self.size + self.files * _BLOCK

    def spend(self, size: int) -> None:
        self.size += size
        self.files += 1
        if self.files > self.max_files:
            limit = f"{self.max_files} files (artifacts.maxFiles)"
        elif self.size > self.max_size:
            limit = f"{in_words(self.max_size)} (artifacts.maxUnpackedSize)"
        else:
            return
        raise TooLarge(f"the artifact holds more than {limit}")


@dataclass
class _Guarded:
    """A stream with limits, since tarfile reads extended headers whole, however large or many."""

    stream: io.BufferedIOBase
    budget: SizeLimit

    def tell(self) -> int:
        return self.stream.tell()

    def seek(self, position: int) -> int:
        return self.stream.seek(position)

    def read(self, size: int | None = -1) -> bytes:
        allowed = self.budget.size + self.budget.files * _ROOM_FOR_A_HEADER + 4 * _LARGEST_HEADER
        # Newer Pythons ask for a larger header in pieces of just this size.
        if not 0 <= (size or 0) < _LARGEST_HEADER or self.tell() > allowed:
            raise ComponentError("the archive's headers or padding are too large")
        return self.stream.read(size)


def unpack(packed: Path, folder: Path, budget: SizeLimit, gzipped: bool = True) -> int:
    """Unpack an archive into the folder, and return what the budget's files take on the disk."""
    try:
        with gzip.open(packed) if gzipped else packed.open("rb") as opened:
            stream = _Guarded(opened, budget)
            with tarfile.open(
                fileobj=cast(IO[bytes], stream), mode="r:", errors="replace"
            ) as archive:
                links = _extract(archive, folder, budget)
            # tarfile takes a damaged header for the end, which would lose files in silence.
            while rest := stream.read(1 << 16):
                if rest.strip(b"\0"):
                    raise ComponentError("the archive is damaged: data follows its end")
        for name in links:
            copy_link(name, links, folder, budget)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, RecursionError) as error:
        kind = "gzipped tar" if gzipped else "tar"
        raise ComponentError(f"the artifact is not a whole {kind}: {error}") from None
    except (OSError, ValueError) as error:
        if is_disk_fault(error):
            raise
        name = os.path.relpath(getattr(error, "filename", None) or folder, folder)
        why = getattr(error, "strerror", error)
        raise ComponentError(f"cannot unpack {name[:200]!r}: {why}") from None
    return budget.on_disk


def record_unused(packed: Path, title: str, scratch: Path, folder: Path, budget: SizeLimit) -> None:
    """Record the files of a layer that is not used as gaps of the artifact in `folder`.

    A layer that is no archive is the one file that its `title` names.
    """
    try:
        unpack(packed, scratch, budget, is_gzipped(packed))
        names = [str(path.relative_to(scratch)) for path in scratch.rglob("*") if path.is_file()]
    except TooLarge:
        raise
    except ComponentError:
        names = [clean_name(title)] if title else []
    gaps.record(folder, dict.fromkeys(names, Cause.LAYER))


def is_gzipped(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(2) == b"\x1f\x8b"


def make_parents(path: Path, budget: SizeLimit) -> None:
    """Create a path's missing folders, and count them although they have no entry of their own."""
    missing = path.parent
    while not missing.exists():
        budget.spend(0)
        missing = missing.parent
    path.parent.mkdir(parents=True, exist_ok=True)


def _extract(archive: tarfile.TarFile, folder: Path, budget: SizeLimit) -> dict[str, str]:
    """Write the files and folders, and return the links with their relative targets."""
    links, pointers = {}, {}
    for member in archive:
        name = clean_name(member.name)
        budget.spend(max(member.size, 0) if member.isfile() else 0)
        path = folder / name
        make_parents(path, budget)
        if member.isdir():
            path.mkdir(exist_ok=True)
        elif member.issym():
            links[name] = member.linkname
        elif member.islnk():
            links[name] = "../" * name.count("/") + clean_name(member.linkname)
        elif member.isfile():
            with path.open("wb") as out:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), out, 1 << 16)
            if gaps.is_lfs_pointer(path, member.size):
                pointers[name] = Cause.LFS
        else:
            raise ComponentError(f"the archive's entry {name!r} is a device or pipe")
    gaps.record(folder, pointers)
    return links


def clean_name(name: str) -> str:
    clean = posixpath.normpath(name)
    if clean.startswith("/") or clean.split("/")[0] == "..":
        raise ComponentError(f"the archive's entry {name[:200]!r} leaves its folder")
    if clean.count("/") >= _DEEPEST:
        raise ComponentError(f"the archive's entry {name[:200]!r} is over {_DEEPEST} folders deep")
    return clean


def _resolve(link: str, links: dict[str, str]) -> str:
    reached: list[str] = []
    ahead, hops = link.split("/"), 0
    while ahead:
        step = ahead.pop(0)
        target = links.get("/".join([*reached, step]))
        if (step == ".." and not reached) or (target or "").startswith("/"):
            raise ComponentError(f"the archive's link {link!r} leaves its folder")
        if target is not None:
            if (hops := hops + 1) > _MOST_HOPS:
                raise ComponentError(f"the archive's link {link!r} is part of a loop")
            ahead[:0] = target.split("/")
        elif step == "..":
            reached.pop()
        elif step not in ("", "."):
            reached.append(step)
    return "/".join(reached)


def copy_link(
    name: str, links: dict[str, str], folder: Path, budget: SizeLimit, within: tuple[str, ...] = ()
) -> str:
    """Replace a link with a copy of its target, and return the target's path.

    The links inside that target are replaced first.
    """
    target = _resolve(name, links)
    prefix = f"{target}/" if target else ""
    if name.startswith(prefix) or name in within:
        raise ComponentError(f"the archive's link {name!r} is part of a loop")
    if (folder / name).exists():
        return target

    def duplicate(source: str, destination: str) -> None:
        budget.spend(Path(source).stat().st_size)
        os.link(source, destination)

    def count_folder(*_: object) -> list[str]:
        budget.spend(0)
        return []

    if (folder / target).is_dir():
        for inner in links:
            # A broken link in there is reported under its own name.
            with contextlib.suppress(_BrokenLink):
                if inner.startswith(prefix):
                    copy_link(inner, links, folder, budget, (*within, name))
        shutil.copytree(
            folder / target, folder / name, ignore=count_folder, copy_function=duplicate
        )
    elif (folder / target).exists():
        duplicate(str(folder / target), str(folder / name))
    else:
        raise _BrokenLink(f"the archive's link {name!r} leads nowhere")
    return target
