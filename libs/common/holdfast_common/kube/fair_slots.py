"""A semaphore that no single holder can exhaust."""

import asyncio
from collections import Counter, deque
from collections.abc import Hashable


class FairSlots:
    """A semaphore that gives a free slot to whoever holds the fewest.

    A holder's own requests are served in order.
    """

    def __init__(self, size: int, *, reserve: float = 0) -> None:
        """Make `size` slots, and `reserve` more for those who hold none."""
        self._size = size
        self._reserve = reserve
        self._taken = 0
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}

    @property
    def contended(self) -> bool:
        return bool(self._waiting)

    def try_acquire(self, holder: Hashable) -> bool:
        if self._taken >= self._size + (0 if holder in self._held else self._reserve):
            return False
        self._taken += 1
        self._held[holder] += 1
        return True

    async def acquire(self, holder: Hashable) -> None:
        if self.try_acquire(holder):
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, deque()).append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release(holder)
            raise

    def release(self, holder: Hashable) -> None:
        self._taken -= 1
        self._held[holder] -= 1
        if not self._held[holder]:
            del self._held[holder]
        while self._waiting:
            neediest = min(self._waiting, key=self._held.__getitem__)
            line = self._waiting[neediest]
            if not line[0].cancelled():
                if not self.try_acquire(neediest):
                    return
                line[0].set_result(None)
            line.popleft()
            del self._waiting[neediest]
            # Move the holder to the end, so that equals take turns.
            if line:
                self._waiting[neediest] = line
