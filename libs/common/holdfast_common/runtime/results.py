"""How a reconcile can end. Returning None means: done until something changes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Requeue:
    """The result of a reconcile that is to run again after this many seconds at the latest."""

    after: float


@dataclass(frozen=True)
class Parked:
    """The result of an unfinished reconcile: something else will enqueue the key.

    Its backoff stays as it is.
    """


Result = Requeue | Parked | None


class RetryLater(Exception):
    """A failure that is retried after a fixed delay, not with exponential backoff."""

    def __init__(self, message: str, after: float) -> None:
        super().__init__(message)
        self.after = after


class ReconcileError(Exception):
    """An expected failure: retried with backoff, and logged without a traceback."""


class TerminalError(Exception):
    """A failure that only a change to the object can mend."""


class FatalError(Exception):
    """A failure that ends the process with status 1."""
