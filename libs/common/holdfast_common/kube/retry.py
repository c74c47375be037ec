"""Trying a guarded write again after someone else has changed the object."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from holdfast_common.kube.errors import AlreadyExists, Conflict

_TRIES = 5

T = TypeVar("T")


async def retry_on_conflict(
    attempt: Callable[[], Awaitable[T]], refresh: Callable[[], Awaitable[None]] | None = None
) -> T:
    """Call `attempt` until it meets no conflict, and raise the last one if it always does.

    Either each attempt reads the object anew, or `refresh` does so between two of them.
    """
    for _ in range(_TRIES - 1):
        with contextlib.suppress(Conflict, AlreadyExists):
            return await attempt()
        if refresh:
            await refresh()
    return await attempt()
