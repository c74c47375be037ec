"""This process's private folder."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

from holdfast_common.concurrency import in_thread
from holdfast_common.config.errors import ConfigError

_PREFIX = "holdfast-reconciler-"


class Workspace:
    """A locked folder for this process's files, which is removed at exit.

    What a killed process left, perhaps with keys, goes at the next start.
    """

    def __init__(self, parent: str = "") -> None:
        self._parent = Path(parent or tempfile.gettempdir())
        try:
            self._make()
        except OSError as error:
            why = error.strerror
            raise ConfigError(f"workDir: cannot write to {self._parent}: {why}") from None

    def new_folder(self) -> Path:
        """Make an empty folder. If someone has removed the workspace, that is made anew first."""
        if not self.folder.is_dir():
            self.close()
            self._make()
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _make(self) -> None:
        self._parent.mkdir(parents=True, exist_ok=True)
        for old in self._parent.glob(f"{_PREFIX}*"):
            _remove_if_abandoned(old)
        # Named only once it is locked, so that no other process takes it for abandoned.
        fresh = Path(tempfile.mkdtemp(dir=self._parent)).resolve()
        lock = os.open(fresh, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self.folder = fresh.rename(fresh.with_name(_PREFIX + fresh.name))
        self.close = weakref.finalize(self, _remove, self.folder, lock)

    @contextlib.asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        folder = self.new_folder()
        try:
            yield folder
        finally:
            await asyncio.shield(remove_folder(folder))


async def remove_folder(folder: Path) -> None:
    await in_thread(lambda: shutil.rmtree(folder, ignore_errors=True))


def _remove_if_abandoned(folder: Path) -> None:
    with contextlib.suppress(OSError):
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os.close(lock)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
