"""The ways in which a reconcile can fail, and wording for their messages."""

import math
from collections.abc import Iterable

_MOST_NAMED = 10


class ComponentError(Exception):
    """Reported as the state Error, and retried with exponential backoff."""

    #: The longest that the backoff may get, in seconds.
    retry_within = math.inf


class AdoptionRefused(ComponentError):
    """A revision has objects that are someone else's."""

    retry_within = 5.0  # no watch tells when the other owner lets one go

    def __init__(self, message: str, wanted: tuple[str, ...]) -> None:
        """`wanted` has the UIDs of those that their owners may hand over."""
        super().__init__(message)
        self.wanted = wanted


class Unfetchable(ComponentError):
    """The bytes that an artifact's digest stands for cannot be had."""


class NoCluster(ComponentError):
    """`holdfast render` has no cluster to ask."""


class Superseded(Exception):
    """The Component has changed, gone or left the shard. The event for that starts a reconcile."""


class Retriable(Exception):
    """Reported as Pending, and retried after retryInterval or when a watch reports the fix."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def some_of(items: Iterable[object], separator: str = ", ") -> str:
    texts = [str(each) for each in items]
    rest = len(texts) - _MOST_NAMED
    return separator.join(texts[:_MOST_NAMED]) + (f"{separator}and {rest} more" if rest > 0 else "")
