"""Running many requests at once, and work that would block the event loop."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from holdfast_common.kube import stall
from holdfast_common.runtime.supervision import first_cause

_AT_ONCE = 16
#: The limit for a stalled reconcile. Requests that hang take up the API server's seats too.
_AT_ONCE_IF_SLOW = 4
# Few, because each takes turns with the event loop for the interpreter's lock.
_THREADS = ThreadPoolExecutor(4, "blocking")

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Result = TypeVar("Result")


async def gather_limited(
    items: Sequence[Item], work: Callable[[Item], Awaitable[Result]]
) -> list[Result]:
    """Run `work` on a few items at a time, and return the results in the items' order.

    The first exception cancels the rest and is raised.
    """
    if len(items) <= 1:
        return [await work(item) for item in items]
    results: dict[int, Result] = {}
    waiting, slot = enumerate(items), stall.current.get()
    at_once = _AT_ONCE_IF_SLOW if slot and slot.slow else _AT_ONCE

    async def worker() -> None:
        for at, item in waiting:
            results[at] = await work(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(len(items), at_once)):
                tasks.create_task(worker())
    except ExceptionGroup as group:
        raise first_cause(group) from None
    return [results[at] for at in range(len(items))]


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    call = functools.partial(function, *args, **kwargs)
    with stall.working_locally():
        return await asyncio.get_running_loop().run_in_executor(_THREADS, call)


@contextlib.asynccontextmanager
async def after_delay(
    seconds: float, work: Callable[[], Coroutine[None, None, None]]
) -> AsyncIterator[None]:
    """Run `work` beside the block if that lasts so long, and wait for it."""
    started: list[asyncio.Task[None]] = []
    loop = asyncio.get_running_loop()
    timer = loop.call_later(seconds, lambda: started.append(asyncio.create_task(work())))
    try:
        yield
    finally:
        timer.cancel()
        for task in started:
            await task
