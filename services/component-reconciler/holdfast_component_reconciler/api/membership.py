"""What a set needs to know of a Component that has its label."""

import sys
from datetime import datetime

import msgspec

from holdfast_common.kube.objects import Json, annotations_of, labels_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import FAILED, READY
from holdfast_component_reconciler.api.names import (
    REQUESTED_AT,
    ROLLBACK_TO,
    SET,
    SET_DIGEST,
    SET_REVISION,
    SET_WAVE,
)
from holdfast_component_reconciler.api.status import AWAITING_APPROVAL, TIMEOUT, Status

#: The fields that stop a member from writing or deleting. A set leaves them as people set them.
BRAKES = "suspend", "deletePolicy"
_LONGEST_WHY = 400


class Membership(msgspec.Struct, frozen=True, gc=False):
    """A member as it is in the cluster. Times are seconds since the epoch, rounded down."""

    set: str
    #: From its labels: the set's revision and wave, and the digest of the manifest that it got.
    revision: int = 0
    wave: int = 0
    digest: str = ""
    #: The digest of its spec as it is now, which someone may have edited.
    spec_digest: str = ""
    #: Since when it has been Ready at that spec, or None if it is not.
    ready_since: float | None = None
    checked_at: float = 0.0
    #: It reports an error or a timeout for that spec.
    failing: bool = False
    #: The failure is that of its revision, and not an outage or a first try.
    broken: bool = False
    #: It waits for a person: it is suspended, held at a revision, or awaits approval.
    parked: bool = False
    terminating: bool = False
    #: Its cluster and state in words, unless it is Ready.
    why: str = ""


def spec_digest(spec: Json) -> str:
    return digest_of({name: value for name, value in spec.items() if name not in BRAKES})[:32]


def membership_of(obj: Json, status: Status, *, ready: bool) -> Membership | None:
    """Describe a member, given whether it is Ready at its current spec."""
    labels, annotations, spec = labels_of(obj), annotations_of(obj), obj.get("spec") or {}
    if SET not in labels:
        return None
    current = status.observed_generation == obj["metadata"].get("generation")
    answered = annotations.get(REQUESTED_AT) in (None, "", status.last_handled_reconcile_at)
    ready, reason = ready and answered, status.ready.reason
    failing = current and answered and (status.state == "Error" or reason == TIMEOUT)
    is_held = ROLLBACK_TO in annotations
    return Membership(
        sys.intern(labels[SET]),
        _number(labels.get(SET_REVISION, "")),
        _number(labels.get(SET_WAVE, "")),
        labels.get(SET_DIGEST, ""),
        spec_digest(spec),
        _seconds(status.ready.last_transition_time) if ready else None,
        _seconds(status.last_observed_at or ""),
        failing,
        failing and not is_held and _is_broken(spec, status),
        is_held or (current and reason in ("Suspended", AWAITING_APPROVAL)),
        "deletionTimestamp" in obj["metadata"],
        "" if ready else _why(obj, status, is_seen=current and answered),
    )


def _is_broken(spec: Json, status: Status) -> bool:
    """Tell whether an error is the fault of the revision that the spec pins."""
    attempted = status.last_attempted_digest.rpartition(":")[2], status.last_attempted_revision
    pins = [
        str(source.get(field)).rpartition(":")[2]
        for source in (spec.get("sourceRef") or {}).values()
        for field in ("commit", "digest", "version")
    ]
    if status.state != "Error" or status.bookkeeping.outage or set(pins).isdisjoint(attempted):
        return False
    if not (entry := status.in_history(status.revision)):  # it was refused before any write
        return True
    return entry.result == FAILED or (
        entry.result == READY and status.ready.reason in (FAILED, TIMEOUT)
    )


def _why(obj: Json, status: Status, *, is_seen: bool) -> str:
    remote = ((obj.get("spec") or {}).get("kubeConfig") or {}).get("secretRef") or {}
    where = f"(cluster {remote['name']}) " if remote.get("name") else ""
    if "deletionTimestamp" in obj["metadata"]:
        return f"{where}is being deleted"
    if not is_seen or not status.state:
        return f"{where}has not been reconciled yet"
    if status.state == "Ready":
        return f"{where}is held at an earlier revision, or has a paused object that lacks a change"
    ready = status.ready
    reason = "" if ready.reason == status.state else f" ({ready.reason})"
    return f"{where}is {status.state}{reason}: {ready.message}"[:_LONGEST_WHY]


def _number(label: str) -> int:
    return int(label) if label.isdecimal() and len(label) < 10 else 0


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0.0
