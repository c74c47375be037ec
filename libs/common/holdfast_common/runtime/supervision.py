"""Making sure that no background task dies unnoticed."""

import asyncio
from collections.abc import Awaitable, Callable

from holdfast_common.runtime.results import FatalError


async def supervised(job: Callable[[], Awaitable[None]], failure: type[Exception]) -> None:
    """Run a job that should never end. A task group overlooks one that returns or is cancelled."""
    try:
        await job()
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
    raise failure(f"the task {getattr(job, '__qualname__', job)} ended unexpectedly")


def first_cause(error: BaseException) -> BaseException:
    """Unwrap the exception inside nested task groups, preferring a fatal one."""
    if isinstance(error, BaseExceptionGroup):
        return first_cause((error.subgroup(FatalError) or error).exceptions[0])
    return error
