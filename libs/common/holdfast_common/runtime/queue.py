"""The keys that wait for a reconcile."""

import asyncio
import contextvars
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from holdfast_common.runtime.metrics import QueueMetrics

K = TypeVar("K", bound=Hashable)

FIRST_BACKOFF = 0.005
LONGEST_BACKOFF = 1000.0


def backoff(earlier_failures: int) -> float:
    return min(FIRST_BACKOFF * 2.0 ** min(earlier_failures, 30), LONGEST_BACKOFF)


class WorkQueue(Generic[K]):
    """Holds a key once, gives it to one worker at a time, and serves the backlog last."""

    def __init__(self, metrics: QueueMetrics, workers: int = 1) -> None:
        #: How many workers are to call `get`.
        self.most_active = workers
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        # Each maps a key to the time since when it has been in that state.
        self._fresh: OrderedDict[K, float] = OrderedDict()
        self._backlog: OrderedDict[K, float] = OrderedDict()
        self._active: dict[K, float] = {}
        #: Active keys that were added again, and whether only as backlog.
        self._again: dict[K, bool] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        #: The timers run in this context, or each would keep its reconcile's context alive.
        self._context = contextvars.Context()
        self._failures: dict[K, int] = {}
        self._available = asyncio.Semaphore(0)
        metrics.fresh_depth.set_function(lambda: len(self._fresh))
        metrics.backlog_depth.set_function(lambda: len(self._backlog))
        metrics.unfinished.set_function(lambda: sum(self._ages()))
        metrics.longest.set_function(lambda: max(self._ages(), default=0))

    def __len__(self) -> int:
        return len(self._fresh) + len(self._backlog)

    @property
    def active(self) -> int:
        return len(self._active)

    def add(self, key: K, *, backlog: bool = False) -> None:
        if key in self._active:
            self._again[key] = backlog and self._again.get(key, True)
        elif key in self._backlog:
            if not backlog:
                self._fresh[key] = self._backlog.pop(key)
                self._line_up(key, is_new=False)
        elif key in self._fresh:
            self._line_up(key, is_new=False)
        else:
            (self._backlog if backlog else self._fresh)[key] = self._loop.time()
            self._metrics.adds.inc()
            self._line_up(key, is_new=True)

    def start_afresh(self, key: K) -> None:
        """Add a key whose inputs have changed, so that its earlier reconciles count for nothing."""
        self.add(key)

    def add_after(self, key: K, delay: float) -> None:
        """Add the key later. Of two such requests the earlier one wins."""
        self._metrics.retries.inc()
        due = self._loop.time() + delay
        if timer := self._timers.get(key):
            if timer.when() <= due:
                return
            timer.cancel()
        self._timers[key] = self._loop.call_at(due, self._timer_fired, key, context=self._context)

    def back_off(self, key: K, at_least: float = 0.0) -> float:
        """Add the key after a delay that doubles with each call. Returns the delay."""
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        delay = max(backoff(failures), at_least)
        self.add_after(key, delay)
        return delay

    def reset_backoff(self, key: K) -> None:
        self._failures.pop(key, None)

    async def get(self) -> K:
        """Wait for the next key. Call `done` with it afterwards."""
        key = await self._next()
        since = (self._fresh if key in self._fresh else self._backlog).pop(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()  # this reconcile decides anew when the next is due
        self._active[key] = now = self._loop.time()
        self._metrics.waited.observe(now - since)
        return key

    def done(self, key: K) -> None:
        self._metrics.worked.observe(self._loop.time() - self._active.pop(key))
        if key in self._again:
            self.add(key, backlog=self._again.pop(key))

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        for waiting in (self._timers, self._fresh, self._backlog):
            waiting.clear()

    def _line_up(self, key: K, *, is_new: bool) -> None:
        if is_new:
            self._available.release()

    async def _next(self) -> K:
        await self._available.acquire()
        return next(iter(self._fresh or self._backlog))

    def _timer_fired(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _ages(self) -> list[float]:
        return [self._loop.time() - since for since in self._active.values()]
