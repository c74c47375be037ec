"""Waiting for conditions."""

import asyncio
import time

PATIENCE = 45


def eventually(condition, what="", timeout=PATIENCE):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout}s: {what or condition}"
        time.sleep(0.03)
    return value


async def until(condition, timeout=PATIENCE):
    async with asyncio.timeout(timeout):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value
