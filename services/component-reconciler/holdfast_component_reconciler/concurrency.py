"""Running many requests at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from holdfast_common.runtime.supervision import first_cause

_AT_ONCE = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


async def each_of(items: Sequence[Item], work: Callable[[Item], Awaitable[Result]]) -> list[Result]:
    """The results in the items' order. The first exception cancels the rest and is raised."""
    if len(items) <= 1:
        return [await work(item) for item in items]
    results: dict[int, Result] = {}
    waiting = enumerate(items)

    async def worker() -> None:
        for at, item in waiting:
            results[at] = await work(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(len(items), _AT_ONCE)):
                tasks.create_task(worker())
    except ExceptionGroup as group:
        raise first_cause(group) from None
    return [results[at] for at in range(len(items))]
