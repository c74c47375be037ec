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
    """Removed at exit. What a killed process left, perhaps with keys, goes at the next start."""

    def __init__(self, parent: str = "") -> None:
        folder = Path(parent or tempfile.gettempdir())
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for old in folder.glob(f"{_PREFIX}*"):
                _remove_if_abandoned(old)
            # Named only once it is locked, so that no other process takes it for abandoned.
            fresh = Path(tempfile.mkdtemp(dir=folder)).resolve()
            lock = os.open(fresh, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.folder = fresh.rename(fresh.with_name(_PREFIX + fresh.name))
        except OSError as error:
            raise ConfigError(f"workDir: cannot write to {folder}: {error.strerror}") from None
        self.close = weakref.finalize(self, _remove, self.folder, lock)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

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
