"""How far the bin has read each watch, and what it may have missed.

The leader renews the checkpoint on a Lease of its own, since it is a heartbeat too.
"""

from collections.abc import Iterable

import msgspec

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_recycle_bin.names import CHECKPOINT

#: No replica watched. The next one read on from the checkpoint, unless a further gap says not.
DOWN = "Down"
#: The API server no longer had the events of these resources.
MISSED = "Missed"
#: The bin was full, and dropped the oldest records of these shares.
EVICTED = "Evicted"
#: Someone else has deleted Secrets with records of these shares.
ERASED = "Erased"

#: The seconds between two renewals at rest.
PERIOD = 10.0
_MOST_GAPS = 30
_MOST_NAMES = 20


class Gap(msgspec.Struct, frozen=True):
    """A time for which records may be missing."""

    reason: str
    since: float
    until: float
    #: The resources or shares that it concerns. None stands for any.
    names: tuple[str, ...] = ()

    def joined(self, other: "Gap") -> "Gap":
        names = {*self.names, *other.names} if self.names and other.names else set()
        listed = tuple(sorted(names)) if len(names) <= _MOST_NAMES else ()
        return Gap(self.reason, min(self.since, other.since), max(self.until, other.until), listed)


class Checkpoint(msgspec.Struct, frozen=True, tag="v1", tag_field="format"):
    """All deletions up to these cursors are stored. Later releases must go on reading it."""

    at: float
    #: By resource, a resourceVersion.
    cursors: dict[str, str]
    #: By resource, since when its watch has been failing.
    behind: dict[str, float] = {}
    gaps: tuple[Gap, ...] = ()


def read_checkpoint(lease: Json) -> Checkpoint | None:
    try:
        return msgspec.json.decode(annotations_of(lease).get(CHECKPOINT, ""), type=Checkpoint)
    except msgspec.DecodeError:
        return None


def with_gap(gaps: Iterable[Gap], new: Gap) -> tuple[Gap, ...]:
    """Add a gap. When there are too many, two become one, so that none is ever forgotten."""
    alike, others = list[Gap](), list[Gap]()
    for gap in gaps:
        overlaps = gap.since <= new.until and new.since <= gap.until
        if gap.reason != new.reason:
            others.append(gap)
        elif gap.names == new.names if new.reason in (EVICTED, ERASED) else overlaps:
            new = new.joined(gap)
        else:
            alike.append(gap)
    if len(alike) >= _MOST_GAPS:
        alike[:2] = [alike[0].joined(alike[1])]
    return tuple(sorted([*others, *alike, new], key=lambda gap: gap.until))
