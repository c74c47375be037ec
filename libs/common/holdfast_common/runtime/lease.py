"""The rules of a Lease, as pure functions of what was seen and when."""

import math
from dataclasses import dataclass
from datetime import datetime

from holdfast_common.kube.objects import Json


@dataclass
class Sightings:
    """What a candidate has seen of the Lease, on its own monotonic clock.

    The Lease's timestamps come from another machine's clock, so only their changing counts.
    """

    spec: Json | None = None
    changed_at: float = 0.0

    def see(self, spec: Json, now: float) -> None:
        if spec != self.spec:
            self.spec, self.changed_at = spec, now

    @property
    def holder(self) -> str:
        return (self.spec or {}).get("holderIdentity") or ""

    def free_at(self, identity: str) -> float:
        """Return when `identity` may take the Lease, by the duration that its holder recorded."""
        if self.spec is None or self.holder in ("", identity):
            return -math.inf
        return self.changed_at + float(self.spec.get("leaseDurationSeconds") or 0)


def claimed(spec: Json | None, identity: str, duration: float, now: datetime) -> Json:
    """Return the spec with which `identity` takes or renews the Lease."""
    stamp = _micro_time(now)
    mine = {
        **(spec or {"leaseTransitions": 0}),
        "holderIdentity": identity,
        "leaseDurationSeconds": math.ceil(duration),
        "renewTime": stamp,
    }
    if spec is None or spec.get("holderIdentity") != identity:
        mine["acquireTime"] = stamp
        if spec is not None:
            mine["leaseTransitions"] = spec.get("leaseTransitions", 0) + 1
    return mine


def released(spec: Json, now: datetime) -> Json:
    return {**spec, "holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _micro_time(now)}


def _micro_time(now: datetime) -> str:
    return now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def overdue(spec: Json, now: datetime) -> float:
    """Return the seconds since the Lease ran out, by the holder's clock.

    This is for reports only, since an election trusts no clock.
    """
    renewed = datetime.fromisoformat(spec.get("renewTime") or "1970-01-01T00:00:00Z")
    return float((now - renewed).total_seconds() - spec.get("leaseDurationSeconds", 0))
