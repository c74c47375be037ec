"""Whether a Component's status is about its spec and annotations as they are now.

Annotations change no generation, so each is compared with the field of the status that it leads to.
"""

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.facade import (
    APPROVE,
    AWAITING_APPROVAL,
    REQUESTED_AT,
    ROLLBACK_TO,
    TIMEOUT,
    Status,
    read_status,
    shortened_hold,
)


def is_current(obj: Json, *, expects_echo: bool, before: Status | None = None) -> bool:
    """Tell whether the status is about the spec and annotations as they are.

    `before` is the status from when they were changed. Without `expects_echo`, the CRD may lack
    the field that repeats a request for a reconcile.
    """
    status, annotations = read_status(obj), annotations_of(obj)
    if not status.state or status.observed_generation != obj["metadata"]["generation"]:
        return False
    reason, echo = status.ready.reason, status.last_handled_reconcile_at
    is_verdict = status.state in ("Ready", "Error") or reason in (
        TIMEOUT,
        AWAITING_APPROVAL,
        "PruneHeld",
    )
    if not is_verdict:
        return True
    if annotations.get(REQUESTED_AT) not in (None, "", echo) and (echo or expects_echo):
        return False
    # An error that came since may be what keeps the service from following the annotations.
    if reason == "Error" and (before is None or before.ready.message != status.ready.message):
        return status.bookkeeping.refused_hold is None or _follows_hold(status, annotations)
    approved = status.plan and annotations.get(APPROVE) == str(status.plan.revision)
    return not approved and _follows_hold(status, annotations)


def _follows_hold(status: Status, annotations: Json) -> bool:
    wanted, rollback, ready = annotations.get(ROLLBACK_TO), status.rollback, status.ready
    if (refused := status.bookkeeping.refused_hold) is not None:
        return wanted is not None and shortened_hold(wanted) == refused
    if not rollback or not rollback.held:
        return wanted is None
    if wanted is None:  # what was held runs on until the latest revision is applied
        return ready.reason == AWAITING_APPROVAL
    return str(wanted) == str(rollback.revision)
