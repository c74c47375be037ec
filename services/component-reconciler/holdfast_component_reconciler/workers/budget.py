"""The time and memory of one job, shared by its worker and the programs that it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

import psutil

from holdfast_common.config.units import in_words
from holdfast_component_reconciler.errors import OverBudget
from holdfast_component_reconciler.settings import Rendering

_WEIGH_EVERY = 0.025


class TimeLimit(NamedTuple):
    """How long a job may take."""

    seconds: float
    #: The name of the setting that it comes from.
    setting: str


class Budget:
    """The time and memory that one job may still use."""

    def __init__(self, limits: Rendering, activity: str, time: TimeLimit | None = None) -> None:
        self.limits = limits
        self.time = time or TimeLimit(limits.timeout, "rendering.timeout")
        #: What is being done, as the subject of a message.
        self.activity = activity
        self._loop = asyncio.get_running_loop()
        self._seconds_left = self.time.seconds
        self._processes: list[psutil.Process] = []
        self._too_heavy = False

    @contextlib.asynccontextmanager
    async def spending(self) -> AsyncIterator[None]:
        """Count the block's time against the budget, and watch its memory. Raises OverBudget."""
        began, timeout = self._loop.time(), asyncio.timeout(self._seconds_left)
        timer: asyncio.TimerHandle

        def weigh() -> None:
            """End the job if its processes together use too much memory.

            RLIMIT_DATA holds for one process, and misses what Go maps over its reservations.
            """
            nonlocal timer
            timer = self._loop.call_later(_WEIGH_EVERY, weigh)
            if self.resident_bytes() > self.limits.max_memory and not timeout.expired():
                self._too_heavy = True
                timeout.reschedule(0)

        timer = self._loop.call_later(_WEIGH_EVERY, weigh)
        try:
            async with timeout:
                yield
        except TimeoutError:
            raise self.too_much_memory() if self._too_heavy else self._too_slow() from None
        finally:
            timer.cancel()
            self._seconds_left -= self._loop.time() - began

    @contextlib.contextmanager
    def weighing(self, pid: int) -> Iterator[None]:
        before = self._processes
        with contextlib.suppress(psutil.Error):  # it has ended already
            self._processes = [*before, psutil.Process(pid)]
        try:
            yield
        finally:
            self._processes = before

    def resident_bytes(self) -> int:
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def too_much_memory(self) -> OverBudget:
        limit = in_words(self.limits.max_memory)
        return OverBudget(f"{self.activity} needs more than {limit} (rendering.maxMemory)")

    def _too_slow(self) -> OverBudget:
        limit = f"{self.time.seconds:g}s ({self.time.setting})"
        return OverBudget(f"{self.activity} did not finish within {limit}")
