"""The bounded disk cache of unpacked artifacts."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_common.workspace import Workspace, remove_folder

#: Each takes some memory too, however small it is on the disk.
MOST_ARTIFACTS = 2048


@dataclass
class _Slot:
    folder: Path
    #: Gives the bytes on disk.
    filled: asyncio.Task[int]
    size: int = 0
    users: int = 0


class ArtifactCache:
    """All who want the same artifact share one download. Folders must not be changed."""

    def __init__(self, workspace: Workspace, capacity: int) -> None:
        self.size = 0
        self._workspace = workspace
        self._capacity = capacity
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()

    @contextlib.asynccontextmanager
    async def use(
        self, key: Hashable, fill: Callable[[Path], Awaitable[int]]
    ) -> AsyncIterator[Path]:
        if key not in self._slots:
            folder = self._workspace.new_folder()
            filled = asyncio.create_task(self._fill(key, folder, fill))
            filled.add_done_callback(lambda task: task.cancelled() or task.exception())
            self._slots[key] = _Slot(folder, filled)
        slot = self._slots[key]
        self._slots.move_to_end(key)
        slot.users += 1
        try:
            await asyncio.shield(slot.filled)  # others may wait for it too
            yield slot.folder
        finally:
            slot.users -= 1
            if self._overfull:
                await asyncio.shield(self._evict())

    @property
    def _overfull(self) -> bool:
        return self.size > self._capacity or len(self._slots) > MOST_ARTIFACTS

    async def _fill(
        self, key: Hashable, folder: Path, fill: Callable[[Path], Awaitable[int]]
    ) -> int:
        try:
            size = await fill(folder)
        except BaseException:
            del self._slots[key]
            await remove_folder(folder)
            raise
        self._slots[key].size = size
        self.size += size
        return size

    async def _evict(self) -> None:
        evicted = []
        for key, slot in list(self._slots.items()):
            if self._overfull and slot.filled.done() and not slot.users:
                evicted.append(self._slots.pop(key).folder)
                self.size -= slot.size
        for folder in evicted:
            await remove_folder(folder)
