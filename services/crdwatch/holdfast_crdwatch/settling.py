"""When to check an APIWatch, and when to give up on errors: a pure state machine."""

import enum
from dataclasses import dataclass, replace

from holdfast_common.debounce import Burst


@dataclass(frozen=True)
class Timing:
    """The settings that say when to check, and when to give up."""

    debounce: float
    max_debounce: float
    recheck_interval: float
    stable_checks: int
    max_error_streak: int


class Outcome(enum.Enum):
    """How a check compares with the published status."""

    EQUAL = "equal"
    CHANGED = "changed"
    ERROR = "error"


@dataclass(frozen=True)
class Settling:
    """One APIWatch's next check, and its streaks of equal results and of errors."""

    #: When the next check is due; None while quiet or while a check runs.
    due: float | None = None
    #: The events that have come since the last check began.
    burst: Burst | None = None
    equal: int = 0
    errors: int = 0
    #: Like `errors`, but events do not reset it.
    errors_despite_events: int = 0

    def after_event(self, now: float, timing: Timing) -> "Settling":
        burst = Burst.including(now, self.burst)
        due = burst.due(timing.debounce, max(timing.max_debounce, timing.debounce))
        return Settling(due, burst, errors_despite_events=self.errors_despite_events)

    def checking(self) -> "Settling":
        return replace(self, due=None, burst=None)

    def after_check(self, outcome: Outcome, began: float, timing: Timing) -> "Settling":
        failed = outcome is Outcome.ERROR
        lasting = self.errors_despite_events + 1 if failed else 0
        if self.burst is not None:  # an event came meanwhile, and has restarted the streaks
            return replace(self, errors_despite_events=lasting)
        equal = self.equal + 1 if outcome is Outcome.EQUAL else 0
        due = None if equal >= timing.stable_checks else began + timing.recheck_interval
        return Settling(due, None, equal, self.errors + 1 if failed else 0, lasting)

    def exhausted(self, timing: Timing) -> bool:
        """Tell whether errors have lasted too long to be a blip."""
        limit = timing.max_error_streak
        return self.errors >= limit or self.errors_despite_events >= 2 * limit
