"""Sharing what a server has answered among all Components that ask it the same."""

import asyncio
import copy
import math
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from holdfast_common.kube import stall
from holdfast_component_reconciler.errors import ComponentError

#: How long a failure is passed on without asking again, unless the interval is shorter.
_FAILURE_LIFE = 15.0

T = TypeVar("T")
#: Gets the last good answer, for a conditional request. Raises ComponentError.
Ask = Callable[[T | None], Awaitable[T]]


@dataclass
class _Poll:
    answer: Any = None
    #: Only copies are raised, since a traceback would keep its reconcile alive.
    failure: ComponentError | None = None
    began: float = -math.inf
    ended: float = -math.inf
    running: asyncio.Task[None] | None = None
    asker: stall.ReconcileSlot | None = None
    expiry: asyncio.TimerHandle | None = None

    def due(self, interval: float, not_before: float) -> float:
        """Return when to ask again.

        A server that told us to wait is not asked earlier for anyone.
        """
        wait = self.failure.retry_after if self.failure else 0.0
        usual = min(interval, _FAILURE_LIFE) if self.failure else interval
        return self.ended + max(wait, usual if self.began >= not_before else 0.0)


class Polls:
    """The latest answer to each question, shared by all. Times are on the event loop's clock."""

    def __init__(self) -> None:
        self._polls: dict[Hashable, _Poll] = {}

    async def get(self, key: Hashable, ask: Ask[T], interval: float, not_before: float) -> T:
        """Return an answer at most `interval` old, to a question asked after `not_before`."""
        loop, poll = asyncio.get_running_loop(), self._polls.setdefault(key, _Poll())
        self._keep(key, poll, loop.time() + 2 * interval + 120)
        while poll.due(interval, not_before) <= loop.time():
            if not poll.running:
                poll.running, poll.asker = asyncio.create_task(_run(poll, ask)), stall.current.get()
            with stall.waiting_for(poll.asker):
                await asyncio.shield(poll.running)
        if poll.failure:
            raise copy.copy(poll.failure)
        return cast(T, poll.answer)

    def due(self, key: Hashable, interval: float) -> float:
        """Return the time at which `get` will ask again."""
        return self._polls[key].due(interval, -math.inf) if key in self._polls else -math.inf

    def note_failure(self, key: Hashable, error: ComponentError, began: float) -> None:
        """Record a failure of work that is not done through `get`."""
        now, poll = asyncio.get_running_loop().time(), self._polls.setdefault(key, _Poll())
        poll.failure, poll.began, poll.ended = copy.copy(error), began, now
        self._keep(key, poll, now + max(_FAILURE_LIFE, error.retry_after))

    def raise_failure(self, key: Hashable, interval: float, not_before: float) -> None:
        poll, now = self._polls.get(key), asyncio.get_running_loop().time()
        if poll and poll.failure and now < poll.due(interval, not_before):
            raise copy.copy(poll.failure)

    async def close(self) -> None:
        running = [poll.running for poll in self._polls.values() if poll.running]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def _keep(self, key: Hashable, poll: _Poll, until: float) -> None:
        if not poll.expiry or poll.expiry.when() < until:
            if poll.expiry:
                poll.expiry.cancel()
            loop = asyncio.get_running_loop()
            poll.expiry = loop.call_at(until, self._polls.pop, key, None, context=Context())


async def _run(poll: _Poll, ask: Ask[Any]) -> None:
    loop = asyncio.get_running_loop()
    began = loop.time()
    try:
        poll.answer, poll.failure = await ask(poll.answer), None
    except ComponentError as error:
        poll.failure = copy.copy(error)
    finally:
        poll.running = poll.asker = None
    poll.began, poll.ended = began, loop.time()
