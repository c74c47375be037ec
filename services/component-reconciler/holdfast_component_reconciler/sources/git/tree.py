"""Writing a commit's files from a bare repository. It is a job for a worker.

There is no checkout, so no hook, filter or attribute of the repository has any effect.
"""

import contextlib
import posixpath
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, cast

from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.errors import ComponentError, is_disk_fault
from holdfast_component_reconciler.gaps import Cause
from holdfast_component_reconciler.sources import archive
from holdfast_component_reconciler.sources.git import commits, ignoring

_LINK, _SUBMODULE = "120000", "160000"
_LARGEST_NOTE = 1 << 20
_MOST_HOPS = 10
# This bounds the ignored files, which count for no other limit.
_MOST_LISTED_PER_FILE = 10


@dataclass
class Progress:
    """What a repository hands on to its submodules."""

    budget: archive.SizeLimit
    rules: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, Cause] = field(default_factory=dict)


class Submodule(NamedTuple):
    """A submodule that is still to be fetched."""

    # Its path in the artifact.
    path: str
    url: str
    commit: str


class _Entry(NamedTuple):
    mode: str
    hash: str
    size: int
    name: str


class Repository(NamedTuple):
    """A fetched commit in a bare repository, and the git that reads it."""

    program: Path
    variables: dict[str, str]
    commit: str

    @contextlib.contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        command = [str(self.program), *arguments]
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=nowhere, env=self.variables
        ) as git:
            try:
                yield git
            finally:
                git.kill()


def export(
    repository: Repository, folder: Path, prefix: str, progress: Progress, with_submodules: bool
) -> tuple[Progress, list[Submodule]]:
    """Write the commit's files below `prefix` in `folder`, and return its submodules."""
    entries = _entries(repository, prefix, progress.budget)
    if not prefix:
        with repository.running("cat-file", "commit", repository.commit) as git:
            commits.record(folder, git.stdout.read(_LARGEST_NOTE) if git.stdout else b"")
    with repository.running("cat-file", "--batch") as reader:
        named = {entry.name: entry for entry in entries}
        ignores = ignoring.ignores_among(
            named, lambda name: _text(reader, _followed(reader, named, name)), progress.rules
        )
        kept = []
        for entry in entries:
            if ignores(entry.name + "/" * (entry.mode == _SUBMODULE)):
                progress.gaps[entry.name] = Cause.IGNORED
            else:
                kept.append(entry)
        for entry in (candidate for candidate in kept if candidate.mode != _SUBMODULE):
            with _blaming(entry.name):
                progress.budget.spend(entry.size)
                archive.make_parents(folder / entry.name, progress.budget)
                if entry.mode == _LINK:
                    progress.links[entry.name] = _text(reader, entry)
                else:
                    with (folder / entry.name).open("xb") as file:
                        file.writelines(_content(reader, entry))
                    if gaps.is_lfs_pointer(folder / entry.name, entry.size):
                        progress.gaps[entry.name] = Cause.LFS
    submodules = [entry for entry in kept if entry.mode == _SUBMODULE]
    settings = _submodule_settings(repository, prefix) if submodules and with_submodules else {}
    wanted = []
    for entry in submodules:
        url, update = settings.get(entry.name, ("", ""))
        if not with_submodules or update == "none":  # which a recursive clone skips too
            progress.gaps[entry.name] = Cause.SKIPPED_SUBMODULE if update else Cause.SUBMODULE
        elif not url:
            raise ComponentError(f"the submodule {entry.name!r} is not in .gitmodules")
        else:
            wanted.append(Submodule(entry.name, url, entry.hash))
    return progress, wanted


def finish(folder: Path, progress: Progress) -> int:
    """Replace links with copies, record what the artifact lacks, and return its size on disk."""
    copied = {}
    for name in progress.links:
        try:
            with _blaming(name):
                copied[name] = archive.copy_link(name, progress.links, folder, progress.budget)
        except archive.TooLarge:
            raise
        except ComponentError:
            progress.gaps[name] = Cause.LINK
    _copy_gaps(copied, progress.gaps)
    gaps.record(folder, progress.gaps)
    return progress.budget.on_disk


def _copy_gaps(copied: dict[str, str], lacking: dict[str, Cause]) -> None:
    """Let each copy lack what its original does, also where that is a copy itself."""
    links_to = defaultdict[str, list[str]](list)
    for name, target in copied.items():
        links_to[target].append(name)
    for path in (waiting := list(lacking) if copied else []):
        target = path
        while target:
            for name in links_to.get(target, ()):
                if (copy := name + path.removeprefix(target)) not in lacking:
                    lacking[copy] = lacking[path]
                    waiting.append(copy)
            target = posixpath.dirname(target)


def _followed(reader: subprocess.Popen[bytes], named: dict[str, _Entry], name: str) -> _Entry:
    """Return the file of this name, or the one that it is a link to."""
    entry: _Entry | None = named[name]
    for _ in range(_MOST_HOPS):
        if entry and entry.mode == _LINK:
            beside = posixpath.join(posixpath.dirname(entry.name), _text(reader, entry))
            entry = named.get(posixpath.normpath(beside))
    if entry is None or entry.mode == _LINK:
        raise gaps.Gap(name, Cause.LINK).error()
    return entry


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        if is_disk_fault(error):
            raise
        why = getattr(error, "strerror", error)
        raise ComponentError(f"cannot write the commit's file {name[:200]!r}: {why}") from None


def _entries(repository: Repository, prefix: str, budget: archive.SizeLimit) -> list[_Entry]:
    entries, rest, most = [], b"", budget.max_files * _MOST_LISTED_PER_FILE
    with repository.running("ls-tree", "-r", "-z", "-l", f"{repository.commit}^{{commit}}") as git:
        while chunk := cast(IO[bytes], git.stdout).read(1 << 16):
            *lines, rest = (rest + chunk).split(b"\0")
            for line in lines:
                facts, _, name = line.decode(errors="replace").partition("\t")
                mode, _, digest, size = facts.split()
                path = posixpath.join(prefix, archive.clean_name(name))
                entries.append(_Entry(mode, digest, int(size) if size.isdecimal() else 0, path))
            if len(entries) > most:
                raise ComponentError(
                    f"the commit has more than {most} files, ignored ones included "
                    f"({_MOST_LISTED_PER_FILE} times artifacts.maxFiles)"
                )
        if git.wait():
            raise ComponentError(f"the server has not sent the commit {repository.commit}")
    return entries


def _content(reader: subprocess.Popen[bytes], entry: _Entry) -> Iterator[bytes]:
    questions, answers = cast(IO[bytes], reader.stdin), cast(IO[bytes], reader.stdout)
    questions.write(f"{entry.hash}\n".encode())
    questions.flush()
    left = entry.size
    whole = answers.readline() == f"{entry.hash} blob {left}\n".encode()
    while whole and left and (chunk := answers.read(min(left, 1 << 16))):
        left -= len(chunk)
        yield chunk
    if not whole or answers.read(1) != b"\n":
        raise ComponentError(f"git cannot read the commit's file {entry.name[:200]!r}")


def _text(reader: subprocess.Popen[bytes], entry: _Entry) -> str:
    if entry.size > _LARGEST_NOTE:
        raise ComponentError(f"{entry.name[:200]} is larger than the limit of 1 MiB")
    return b"".join(_content(reader, entry)).decode("utf-8-sig", errors="replace")


def _submodule_settings(repository: Repository, prefix: str) -> dict[str, tuple[str, str]]:
    """Read each submodule's `url` and `update` from .gitmodules, by its path in the artifact."""
    blob = f"--blob={repository.commit}:.gitmodules"
    with repository.running("config", blob, "--no-includes", "--null", "--list") as git:
        listed = cast(IO[bytes], git.stdout).read(_LARGEST_NOTE).decode(errors="replace")
    settings = {
        key: value for key, _, value in (part.partition("\n") for part in listed.split("\0"))
    }
    return {
        posixpath.normpath(posixpath.join(prefix, path)): (
            settings.get(f"{key.removesuffix('.path')}.url", ""),
            settings.get(f"{key.removesuffix('.path')}.update", ""),
        )
        for key, path in settings.items()
        if key.endswith(".path")
    }
