"""Asking git which of a folder's files it ignores."""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from holdfast_component_reconciler.facade import ComponentError

#: git sets these for its hooks, where they would point our git at the hook's repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def ignored_by_git(folder: Path, names: Collection[str]) -> set[str]:
    """Return those of the names that git ignores, or that are links to what it ignores.

    Outside a checkout, the folder's own .gitignore files count as they would in one.
    """
    folder = folder.resolve()
    has_rules = any(Path(name).name == ".gitignore" for name in names)
    paths = {name: set(_real_paths(folder, name)) for name in names}
    by_root: dict[Path, list[Path]] = defaultdict(list)
    for path in set().union(*paths.values()):
        # A submodule has rules and an index of its own.
        if root := _checkout_of(path) or (folder if has_rules else None):
            by_root[root].append(path)
    ignored = {path for root, own in by_root.items() for path in _check_ignore(root, own)}
    return {name for name in names if paths[name] & ignored}


def _real_paths(folder: Path, name: str) -> Iterator[Path]:
    """Yield the file, and each link and nested checkout on the way, since git follows no link."""
    yield Path(os.path.realpath(folder / name))  # unlike Path.resolve, it takes a loop of links
    for step in (Path(name), *Path(name).parents[:-1]):
        if (path := folder / step).is_symlink() or (path / ".git").exists():
            yield path.parent.resolve() / path.name


def _checkout_of(path: Path) -> Path | None:
    markers = (parent / ".git" for parent in path.parents)
    return next(
        (marker.parent for marker in markers if marker.is_file() or _is_repository(marker)), None
    )


def _is_repository(folder: Path) -> bool:
    return (folder / "HEAD").exists()


def _check_ignore(root: Path, paths: list[Path]) -> list[Path]:
    """Ask git which paths it ignores. A tracked file is not ignored, whatever the rules say."""
    asked = b"".join(b"./" + os.fsencode(path.relative_to(root)) + b"\0" for path in paths)
    with tempfile.TemporaryDirectory() as scratch:
        repository = []
        if _checkout_of(root / ".git") != root:
            _git(root, "init", "--bare", "--quiet", scratch)
            repository = [f"--git-dir={scratch}", "--work-tree=."]
        answer = _git(root, *repository, "check-ignore", "--stdin", "-z", stdin=asked)
    return [root / os.fsdecode(name) for name in answer.split(b"\0") if name]


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    # With fsmonitor, a checkout's configuration could name a program to run.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=stdin, capture_output=True, check=False
        )
    except OSError as error:
        why = f"git: {error.strerror}"
    else:
        if done.returncode in (0, 1):  # check-ignore gives 1 if nothing is ignored
            return done.stdout
        why = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    raise ComponentError(
        f"cannot ask git what it ignores in {folder} ({why}); --include-ignored takes every file"
    )
