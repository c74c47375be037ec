"""Sharing live reads without ever getting an answer that is older than the question."""

import asyncio
import copy
import functools
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar, cast

from holdfast_common.kube.errors import NoReply, Unreachable

K = TypeVar("K")
T = TypeVar("T")


class FreshRead(Generic[T]):
    """Makes one read at a time. Its answer serves everyone who asked before it began."""

    def __init__(self, read: Callable[[], Awaitable[T]], good_for: float = math.inf) -> None:
        """Share `read`. An answer is handed out for at most `good_for` seconds."""
        #: The last answer, however old it is.
        self.latest: T | None = None
        self._read = read
        self._good_for = good_for
        self._began = self._ended = -math.inf
        self._lock = asyncio.Lock()
        self._silence: NoReply | Unreachable | None = None

    async def once(self) -> T:
        """Return the last answer, and read only if there is none."""
        return await self.get(-math.inf)

    async def get(self, asked: float | None = None) -> T:
        """Return the answer of a read that began after `asked` (monotonic; by default now)."""
        asked = time.monotonic() if asked is None else asked
        earlier = self._silence
        async with self._lock:
            expired = time.monotonic() - self._ended > self._good_for
            if self._began == -math.inf or self._began < asked or expired:
                if self._silence and self._silence is not earlier:
                    # Share the failure, or each waiting caller would sit through its own timeout.
                    raise copy.copy(self._silence)
                began = time.monotonic()
                try:
                    self.latest = await self._read()
                except (NoReply, Unreachable) as error:
                    self._silence = copy.copy(error)
                    raise
                self._began, self._ended = began, time.monotonic()
            return cast(T, self.latest)


class FreshReads(Generic[K, T]):
    """One `FreshRead` for each key, made on first use."""

    def __init__(self, read: Callable[[K], Awaitable[T]]) -> None:
        self._read = read
        self._reads: dict[K, FreshRead[T]] = {}

    def __getitem__(self, key: K) -> FreshRead[T]:
        if key not in self._reads:
            self._reads[key] = FreshRead(functools.partial(self._read, key))
        return self._reads[key]

    def forget(self, *keys: K) -> None:
        """Drop the answers for these keys, or all if none is given."""
        for key in keys or list(self._reads):
            self._reads.pop(key, None)
