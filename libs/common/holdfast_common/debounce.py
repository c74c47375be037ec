"""Turning a burst of signals into one."""

import asyncio
import contextlib
import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Burst:
    """A run of signals that get one answer. It has no clock, so pure code can hold one."""

    first: float
    last: float

    @classmethod
    def including(cls, now: float, so_far: "Burst | None") -> "Burst":
        """Return the burst after a signal at `now`, beginning one if none is under way."""
        return cls(so_far.first if so_far else now, now)

    def due(self, quiet: float, limit: float) -> float:
        return min(self.last + quiet, self.first + limit)


class Debouncer:
    """Fires once signals have paused for `quiet` seconds, or `limit` after the burst began."""

    def __init__(self, quiet: float, limit: float = math.inf) -> None:
        self._quiet = quiet
        self._limit = limit
        self._burst = Burst(0.0, 0.0)
        self._pending = asyncio.Event()

    def signal(self) -> None:
        so_far = self._burst if self._pending.is_set() else None
        self._burst = Burst.including(asyncio.get_running_loop().time(), so_far)
        self._pending.set()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for a burst to end. Return False if none began within `timeout`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._pending.wait()
        if not self._pending.is_set():
            return False
        loop = asyncio.get_running_loop()
        slept_until = -math.inf
        while (due := self._burst.due(self._quiet, self._limit)) > slept_until:
            await asyncio.sleep(due - loop.time())
            slept_until = due
        self._pending.clear()
        return True
