"""When a Component's next reconcile is due, and whether that has to read the inputs again."""

import dataclasses
import math
import random
from dataclasses import dataclass
from datetime import datetime

from holdfast_common.runtime.queue import backoff
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.reconcile.inputs import CachedInputs
from holdfast_component_reconciler.status import lifecycle


@dataclass(frozen=True)
class Outcome:
    """How a reconcile went."""

    result: Result
    status: Status
    timing: Timing
    #: None if it did not get as far as reading the inputs.
    inputs: CachedInputs | None
    # Some of its inputs, or of its dependents, may not be watched and have to be polled.
    polls_inputs: bool = False
    polls_dependents: bool = False
    #: It has changed the status.
    advanced: bool = False
    #: An exception that nothing expected. The status has been written all the same.
    crash: Exception | None = None
    # The Component's resourceVersion after the last write.
    resource_version: str = ""


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a Component is next due. The times are on the event loop's clock."""

    #: What resyncs take for granted, until `inputs_due`.
    inputs: CachedInputs | None = None
    inputs_due: float = -math.inf
    #: When a resync is due even without an event.
    check_due: float = math.inf
    failures: int = 0
    polls: int = 0

    @property
    def due(self) -> float:
        return min(self.inputs_due, self.check_due)

    def after_heartbeat(self, now: float, interval: float) -> "Schedule":
        return dataclasses.replace(self, inputs_due=now + _jittered(interval, now))

    def valid_inputs(self, now: float) -> CachedInputs | None:
        return self.inputs if now < self.inputs_due else None

    def after(
        self, outcome: Outcome, now: float, clock: datetime, poll_interval: float
    ) -> "Schedule":
        """Return the schedule that follows a reconcile.

        Resyncs neither put off the next reading of the inputs nor count as a retry.
        """
        result, timing = outcome.result, outcome.timing
        resync = outcome.inputs is not None and outcome.inputs is self.inputs
        failures = self.failures + (not resync) if result.type is ResultType.FAILED else 0
        delay = min(
            _interval(result, timing, failures, now),
            poll_interval if outcome.polls_inputs else math.inf,
        )
        inputs_due = min(now + delay, self.inputs_due if resync else math.inf)
        if (
            outcome.inputs
            and outcome.inputs.pinned
            and not lifecycle.pin(outcome.status, sticky=True)
        ):
            inputs_due = now  # what the source offered during the pin sends no second event
        polls = 0 if outcome.advanced or result.type is ResultType.READY else self.polls + 1
        findings = result.findings
        delays = [findings.due, poll_interval if outcome.polls_dependents else math.inf]
        if findings.poll or (outcome.polls_dependents and findings.waiting):
            delays.append(_poll_delay(polls) + (result.type is ResultType.BLOCKED))
        if outcome.advanced and outcome.status.rejected and not outcome.status.rollback:
            delays.append(0.0)  # the rollback is due
        if (left := lifecycle.seconds_left(outcome.status, timing, clock)) is not None:
            delays.append(left)
        return Schedule(outcome.inputs, inputs_due, now + min(delays), failures, polls)


def _interval(result: Result, timing: Timing, failures: int, now: float) -> float:
    match result.type:
        case ResultType.FAILED:
            delay = min(backoff(max(failures - 1, 0)), result.retry_within)
            return max(delay, result.retry_after)
        case ResultType.SUSPENDED:
            return math.inf
    usual = timing.retry if result.type is ResultType.RETRIABLE else timing.requeue
    return _jittered(usual, now)


def _jittered(interval: float, now: float) -> float:
    """Lengthen an interval by 1 to 5%, to end on a tick: reconciles cost less together."""
    tick, delay = interval / 200, interval * random.uniform(1.01, 1.045)
    return delay + -(now + delay) % tick


def _poll_delay(polls: int) -> float:
    """Return upstream's pause between looks at something unfinished that no watch reports."""
    if polls < 5:
        return 0.05 * 2.0**polls
    return 1.0 if polls < 20 else 2.0 if polls < 50 else 10.0
