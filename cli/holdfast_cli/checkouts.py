"""What git says of a local checkout: its root, its remotes and its other commits."""

import os
import re
import subprocess
from pathlib import Path

from holdfast_cli.connecting import program_path
from holdfast_cli.errors import CommandError
from holdfast_component_reconciler.engine_facade import Checkout


def _git(folder: Path, *arguments: str, **variables: str) -> str | None:
    """Run git in a folder. Returns its output, or None if it fails or is not installed."""
    if not (git := program_path("git")):
        return None
    command, environment = [git, "-C", str(folder), *arguments], os.environ | variables
    done = subprocess.run(command, capture_output=True, env=environment, check=False)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def root_of(folder: Path) -> Path | None:
    """Return the top folder of the checkout that a folder is in."""
    return Path(root).resolve() if (root := _git(folder, "rev-parse", "--show-toplevel")) else None


def remotes_of(folder: Path) -> list[str]:
    """List the URLs of the remotes, that of origin first, and without any login in them."""
    listed = _git(folder, "config", "--get-regexp", r"^remote\..*\.url$") or ""
    lines = sorted(listed.splitlines(), key=lambda line: not line.startswith("remote.origin."))
    return [re.sub(r"^(https?://)[^/]*@", r"\1", line.partition(" ")[2]) for line in lines]


def tags_and_branches(folder: Path) -> tuple[frozenset[str], frozenset[str]]:
    refs = (_git(folder, "for-each-ref", "--format=%(refname)") or "").splitlines()
    tags, branches = (
        frozenset(ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix))
        for prefix in ("refs/tags/", "refs/remotes/origin/")
    )
    return tags, branches


def checkout_at(folder: Path, base: str = "") -> Checkout:
    """Describe a folder, which stands for no source yet.

    A checkout for CI does not know the default branch, so `base` may then be that too.
    """
    head = _git(folder, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    defaults = (
        [head.removeprefix("refs/remotes/origin/")]
        if head
        else ["main", "master", base.removeprefix("origin/")]
    )
    return Checkout(folder.resolve(), tuple(defaults))


def export(root: Path, ref: str, scratch: Path) -> Path:
    """Write the files of a commit into `scratch`, and return their root."""
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise CommandError(f"--base: {root} has no commit {ref}; a shallow clone must fetch it", 2)
    index, files = str(scratch / "index"), scratch / "files"
    files.mkdir()
    for arguments in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={files}/")):
        if _git(root, *arguments, GIT_INDEX_FILE=index) is None:
            raise CommandError(f"--base: git cannot write the files of {ref}", 2)
    return files.resolve()
