"""The two ways in which a Component can fail, and wording for their messages."""

from collections.abc import Iterable

_MOST_NAMED = 10


class ComponentError(Exception):
    """Reported as the state Error, and retried with exponential backoff."""


class Retriable(Exception):
    """Reported as Pending, and retried after retryInterval or when a watch reports the fix."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def some_of(items: Iterable[object], separator: str = ", ") -> str:
    texts = [str(each) for each in items]
    rest = len(texts) - _MOST_NAMED
    return separator.join(texts[:_MOST_NAMED]) + (f"{separator}and {rest} more" if rest > 0 else "")
