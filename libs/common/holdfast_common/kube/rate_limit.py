"""Limiting the rate of requests."""

import asyncio
import math


class RateLimiter:
    """A token bucket that serves its callers in order."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._credit = (burst - 1) * self._interval
        self._next = -math.inf
        self._turn = asyncio.Lock()

    def admits(self) -> bool:
        """Take a token if there is one now."""
        now = asyncio.get_running_loop().time()
        if self._next > now:
            return False
        self._next = max(self._next, now - self._credit) + self._interval
        return True

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        # Callers wait under the lock, so that one who is cancelled has spent nothing.
        async with self._turn:
            self._next = max(self._next, loop.time() - self._credit)
            await asyncio.sleep(self._next - loop.time())
            self._next += self._interval
