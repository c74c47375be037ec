"""Turning a burst of signals into one."""

import asyncio
import contextlib
import math


class Debouncer:
    """Fires once signals have paused for `quiet` seconds, or `limit` after the burst began."""

    def __init__(self, quiet: float, limit: float = math.inf) -> None:
        self._quiet = quiet
        self._limit = limit
        self._first = self._last = 0.0
        self._pending = asyncio.Event()

    def signal(self) -> None:
        self._last = asyncio.get_running_loop().time()
        if not self._pending.is_set():
            self._first = self._last
            self._pending.set()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for a burst to end. False if none began within `timeout`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._pending.wait()
        if not self._pending.is_set():
            return False
        loop = asyncio.get_running_loop()
        slept_until = -math.inf
        while (due := min(self._last + self._quiet, self._first + self._limit)) > slept_until:
            await asyncio.sleep(due - loop.time())
            slept_until = due
        self._pending.clear()
        return True
