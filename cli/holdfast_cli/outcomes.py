"""Whether a Component's status answers what a subcommand has asked for, as pure functions."""

from dataclasses import dataclass
from typing import NamedTuple

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import (
    AWAITING_APPROVAL,
    FAILED,
    READY,
    ROLLED_BACK,
    TIMEOUT,
    Status,
    read_status,
)

#: An error may pass by itself, as when a webhook starts a moment after its Deployment.
ERROR_GRACE = 2.0
#: How long a rollback may take to begin after a failure. It never does if its target is lost.
ROLLBACK_GRACE = 10.0


@dataclass(frozen=True)
class Goal:
    """What a subcommand waits for: by default, that the Component is Ready."""

    suspended: bool = False
    #: Ready is not enough while an annotation holds an older revision.
    latest: bool = False
    #: The revision that has to roll out, since it was approved or is rolled back to.
    revision: int = 0
    #: That revision has to be the one that an annotation holds.
    held: bool = False


class Outcome(NamedTuple):
    """How a wait for a goal has ended."""

    #: What to say after the Component's name. Empty for success.
    failure: str = ""
    #: For how many seconds the status has to say so.
    grace: float = 0.0


SUCCESS = Outcome()


def outcome_of(goal: Goal, obj: Json) -> Outcome | None:
    """Judge a current status against the goal. Return None while there is more to wait for."""
    status = read_status(obj)
    reason, message, rollback = status.ready.reason, status.ready.message, status.rollback
    if goal.suspended:
        if not obj["spec"].get("suspend"):
            return Outcome("was resumed by someone else")
        if reason == "Suspended":
            return SUCCESS
        return Outcome(f"has failed: {message}", ERROR_GRACE) if reason == "Error" else None
    if reason == "Suspended":
        return Outcome("is suspended, so nothing is deployed")
    if goal.revision and not goal.held and _has_rolled_out(status, goal.revision):
        return SUCCESS
    if status.state == "Ready":
        return _when_ready(goal, status)
    if reason == AWAITING_APPROVAL:
        return Outcome("awaits approval")
    if reason == ROLLED_BACK and status.state == "Error":
        return Outcome("was rolled back")
    if reason == "PruneHeld":
        return Outcome(f"awaits a confirmation: {message}", ERROR_GRACE)
    if reason == FAILED and rollback and not rollback.result:
        # What the rollback is to repair has not recovered yet.
        return None
    if status.state == "Error" or reason == TIMEOUT:
        goes_back = status.rejected and not rollback
        return Outcome(f"has failed: {message}", ROLLBACK_GRACE if goes_back else ERROR_GRACE)
    return None


def _has_rolled_out(status: Status, number: int) -> bool:
    """Tell whether the revision became Ready, even if the next is under way or awaits approval."""
    entry, running = status.in_history(number), status.stored_revision
    if status.state == "Processing" and running and running.number == number:
        return False  # its objects may be ready, but what it replaces is still being pruned
    return bool(entry and entry.result == READY)


def _when_ready(goal: Goal, status: Status) -> Outcome:
    held = status.rollback.revision if status.rollback and status.rollback.held else 0
    if goal.held and held != goal.revision:
        return Outcome(f"is no longer held at revision {goal.revision}")
    if goal.revision and not goal.held:
        return Outcome(f"has gone on without revision {goal.revision}")
    if goal.latest and held:
        return Outcome("is held at an earlier revision, so the latest is not deployed")
    return SUCCESS
