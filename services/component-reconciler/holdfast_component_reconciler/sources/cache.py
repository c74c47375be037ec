"""The bounded disk cache of unpacked artifacts."""

import asyncio
import contextlib
import errno
import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

from holdfast_common.concurrency import in_thread
from holdfast_common.kube import stall
from holdfast_component_reconciler.errors import is_disk_fault
from holdfast_component_reconciler.workspace import Workspace, remove_folder

#: Each takes some memory too, however small it is on the disk.
MOST_ARTIFACTS = 2048
#: Counting the files of a larger artifact is worth a thread.
_SMALL = 256 << 10

Fill = Callable[[Path], Awaitable[int]]


@dataclass
class _Slot:
    folder: Path
    #: Gives the number of files and folders.
    filled: asyncio.Future[int]
    filler: stall.ReconcileSlot | None
    #: The bytes on the disk.
    size: int = 0
    users: int = 0


class ArtifactCache:
    """A cache of unpacked artifacts, where all who want the same one share a download.

    Its folders must not be changed.
    """

    def __init__(self, workspace: Workspace, capacity: int) -> None:
        self.size = 0
        self._workspace = workspace
        self._capacity = capacity
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()

    @contextlib.asynccontextmanager
    async def use(self, key: Hashable, fill: Fill, *, whole: bool = True) -> AsyncIterator[Path]:
        """Lend the artifact's folder for the block, and fill it first if it is not cached.

        Raises OSError if files have vanished: a render of the rest would prune their objects.

        Finding that out walks the artifact. Without `whole`, that is done only after a failure.
        """
        slot = self._slots.get(key)
        if not slot or not slot.folder.is_dir():
            slot = self._begin(key, fill)
        self._slots.move_to_end(key)
        slot.users += 1
        disk_is_full = False
        try:
            with stall.waiting_for(slot.filler):
                entries = await asyncio.shield(slot.filled)  # others may wait for it too
            try:
                yield slot.folder
            except Exception:
                await self._require_whole(key, slot, entries)
                raise
            if whole:
                await self._require_whole(key, slot, entries)
        except OSError as error:
            disk_is_full = is_disk_fault(error)
            raise
        finally:
            slot.users -= 1
            if not slot.users and not slot.filled.done():  # or downloads would pile up
                self._forget(key, slot)
                slot.filled.cancel()
            if disk_is_full or self._overfull:
                await asyncio.shield(self._evict(all_unused=disk_is_full))

    @property
    def _overfull(self) -> bool:
        return self.size > self._capacity or len(self._slots) > MOST_ARTIFACTS

    def _begin(self, key: Hashable, fill: Fill) -> _Slot:
        async def run() -> int:
            try:
                with self._noticing_removal():
                    size = await fill(slot.folder)
                    entries = await _count_entries(slot.folder, size)
            except BaseException:
                await self._discard(key, slot)
                raise
            # Drop the finished task, which would keep the context of the reconcile that began it.
            slot.filler, slot.filled = None, asyncio.get_running_loop().create_future()
            slot.filled.set_result(entries)
            if self._slots.get(key) is slot:
                slot.size = size
                self.size += size
            return entries

        slot = _Slot(self._workspace.new_folder(), asyncio.create_task(run()), stall.current.get())
        slot.filled.add_done_callback(lambda task: task.cancelled() or task.exception())
        if vanished := self._slots.get(key):
            self._forget(key, vanished)
        self._slots[key] = slot
        return slot

    @contextlib.contextmanager
    def _noticing_removal(self) -> Iterator[None]:
        """Raise if the workspace was wiped during the block.

        Unpacking makes its folders anew, and would go on without the files that it has lost.
        """
        witness = self._workspace.new_folder()
        try:
            yield
        finally:
            try:
                witness.rmdir()
            except FileNotFoundError:
                raise _vanished() from None

    async def _require_whole(self, key: Hashable, slot: _Slot, entries: int) -> None:
        if await _count_entries(slot.folder, slot.size) != entries:
            await self._discard(key, slot)
            raise _vanished()

    def _forget(self, key: Hashable, slot: _Slot) -> None:
        if self._slots.get(key) is slot:
            self.size -= self._slots.pop(key).size

    async def _discard(self, key: Hashable, slot: _Slot) -> None:
        self._forget(key, slot)
        await remove_folder(slot.folder)

    async def _evict(self, *, all_unused: bool) -> None:
        for key, slot in list(self._slots.items()):
            if (all_unused or self._overfull) and slot.filled.done() and not slot.users:
                await self._discard(key, slot)


def _vanished() -> OSError:
    return OSError(errno.ENOENT, "some of the artifact's files have vanished")


async def _count_entries(folder: Path, size: int) -> int:
    def count() -> int:
        return sum(1 + len(files) for _, _, files in os.walk(folder))

    return count() if size < _SMALL else await in_thread(count)
