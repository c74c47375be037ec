"""What to do with a protected object: a pure function of what is known about it."""

import enum
from typing import NamedTuple


class Verdict(enum.Enum):
    """What is to happen to a protected object."""

    LEAVE = enum.auto()
    PROTECT = enum.auto()
    #: In use, but it was deleted before it had the finalizer, and now takes no new one.
    TOO_LATE = enum.auto()
    #: Deleted while in use.
    BLOCKED = enum.auto()
    #: It looks unused, but some referrers cannot be seen.
    UNKNOWN = enum.auto()
    EXEMPT = enum.auto()
    #: Its labels took it out of the rule.
    OPT_OUT = enum.auto()
    # The last two only propose: a live count has to agree.
    RELEASE = enum.auto()
    COLLECT = enum.auto()


class Facts(NamedTuple):
    """What is known about a protected object and its referrers."""

    has_finalizer: bool
    terminating: bool
    selected: bool
    exempt: bool
    #: An active referrer may add protection.
    wanted: bool
    #: An active referrer keeps protection. True whenever `wanted` is.
    held: bool
    #: Every kind of referrer is either in view or absent.
    complete: bool
    collects: bool


def decide(facts: Facts) -> Verdict:
    if not facts.selected:
        return Verdict.OPT_OUT if facts.has_finalizer else Verdict.LEAVE
    if not facts.has_finalizer:
        if not facts.wanted:
            return Verdict.LEAVE
        return Verdict.TOO_LATE if facts.terminating else Verdict.PROTECT
    if facts.held:
        return Verdict.BLOCKED if facts.terminating else Verdict.LEAVE
    if not facts.complete:
        return Verdict.UNKNOWN
    if facts.terminating or not facts.collects:
        return Verdict.RELEASE
    return Verdict.EXEMPT if facts.exempt else Verdict.COLLECT
