"""The ways in which a reconcile can fail, and wording for their messages."""

import errno
import math
from collections.abc import Iterable
from typing import Self

from holdfast_common.config.units import in_words

_MOST_NAMED = 10
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


class ComponentError(Exception):
    """A failure that is reported as the state Error, and retried with exponential backoff."""

    #: The longest that the backoff may get, in seconds.
    retry_within = math.inf
    # The shortest that the backoff may be, in seconds.
    retry_after = 0.0

    def __copy__(self) -> Self:
        # The default passes `args` to `__init__`, and some subclasses take more than those.
        twin = type(self).__new__(type(self), *self.args)
        vars(twin).update(vars(self))
        return twin


class OverBudget(ComponentError):
    """A job has passed its limit of time or memory."""

    retry_after = 60.0  # each try costs the whole budget


class AdoptionRefused(ComponentError):
    """A revision has objects that are someone else's."""

    retry_within = 5.0  # no watch tells when the other owner lets one go

    def __init__(self, message: str, wanted: tuple[str, ...]) -> None:
        """Make the error. `wanted` has the UIDs of the objects that their owners may hand over."""
        super().__init__(message)
        self.wanted = wanted


class Unfetchable(ComponentError):
    """The bytes that an artifact's digest stands for cannot be had."""


class UnusableKubeconfig(ComponentError):
    """No connection can be made from a kubeconfig."""


class NoCluster(ComponentError):
    """`holdfast render` has no cluster to ask."""


class Superseded(Exception):
    """The Component has changed, gone or left the shard. The event for that starts a reconcile."""


class Retriable(Exception):
    """A wait that is reported as Pending, and retried after retryInterval or on a watch's news."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def too_much_output(what: str, limit: int) -> ComponentError:
    return ComponentError(f"{what} is larger than {in_words(limit)} (rendering.maxOutput)")


def is_disk_fault(error: Exception) -> bool:
    """Tell whether the work folder is to blame, and not the name of a user's file."""
    return isinstance(error, OSError) and error.errno in _DISK_FAULTS


def join_truncated(items: Iterable[object], separator: str = ", ") -> str:
    texts = [str(item) for item in items]
    rest = len(texts) - _MOST_NAMED
    return separator.join(texts[:_MOST_NAMED]) + (f"{separator}and {rest} more" if rest > 0 else "")


def held_by(holder: str, lease: object) -> str:
    return f"SAP component-operator is running: {holder} holds the Lease {lease}"
