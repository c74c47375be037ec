"""Cutting a reconcile short, so that no slow download, render or write puts off a Timeout."""

import asyncio
from datetime import UTC, datetime

from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.status import lifecycle

_LONGEST_RECONCILE = 900.0


class Deadline:
    """The time limit of one reconcile."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._latest = self._loop.time() + _LONGEST_RECONCILE
        self.timeout = asyncio.timeout_at(self._latest)

    def follow(self, status: Status, timing: Timing) -> None:
        """Move the deadline to the countdown's end. A reconcile that begins later may finish."""
        left = lifecycle.seconds_left(status, timing, datetime.now(UTC))
        due = self._loop.time() + left + 0.01 if left else self._latest
        self.timeout.reschedule(min(due, self._latest))
