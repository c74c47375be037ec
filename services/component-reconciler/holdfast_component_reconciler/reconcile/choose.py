"""What to do about a Component, as a pure function of its situation.

A reconcile asks again after each obstacle. So it falls back from the latest revision to a
rollback, from that to repairing what runs, and from that to a mere report.
"""

import enum
from dataclasses import dataclass, replace

from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.api.status import Status


@dataclass(frozen=True)
class Deploy:
    """Apply the revision of the current inputs, and prune what it lacks."""


@dataclass(frozen=True)
class RollBack:
    """Apply a stored revision in place of the latest, and prune what it lacks."""

    revision: int
    #: The annotation `rollback-to` holds it, as opposed to a failure having caused it.
    held: bool = False


@dataclass(frozen=True)
class Repair:
    """Undo the drift of the running revision, since no other can be deployed. Prune nothing."""

    #: Also apply the objects that its rollout has not reached yet.
    finishes_rollout: bool = False


@dataclass(frozen=True)
class AwaitApproval:
    """Repair the running revision and finish its rollout, while the next one waits."""


@dataclass(frozen=True)
class Observe:
    """Judge the running revision by its inventory, since its manifests cannot be had."""


@dataclass(frozen=True)
class Idle:
    """Touch no object, and only report."""


@dataclass(frozen=True)
class Delete:
    """Remove the objects of a Component that is being deleted."""


Intent = Deploy | RollBack | Repair | AwaitApproval | Observe | Idle | Delete


class Cause(enum.Enum):
    """What has gone wrong, or has to be waited for, so far in this reconcile."""

    #: The latest revision cannot be read, rendered, adopted or stored.
    LATEST = enum.auto()
    #: The latest revision has a plan, which nobody has approved yet.
    UNAPPROVED = enum.auto()
    #: The API server does not answer, so anything else would only wait again.
    UNREACHABLE = enum.auto()
    #: A sticky rollout's revision is not stored, and its artifact cannot be fetched.
    LOST_PIN = enum.auto()
    #: The revision that `rollback-to` names is not in the history, or cannot be applied.
    HOLD = enum.auto()
    #: The rollback that a failure calls for, or that is under way, cannot be applied.
    ROLLBACK = enum.auto()
    #: Not even the running revision can be applied or observed.
    RUNNING = enum.auto()


@dataclass(frozen=True)
class Obstacle:
    """Something that has ruled out an intent in this reconcile."""

    cause: Cause
    #: What the status is to say about it.
    result: Result


@dataclass(frozen=True)
class Situation:
    """All that the choice depends on."""

    #: It says which revision runs, which was last Ready, and which has been rejected. A rollout
    #: that fails is rejected when its reconcile concludes, if the rollback policy is OnFailure.
    status: Status
    terminating: bool = False
    suspended: bool = False
    #: The rollback policy is OnFailure.
    rolls_back: bool = False
    #: Whether the annotation `rollback-to` is set, and the revision of the history that it names.
    is_held: bool = False
    held_revision: int = 0
    #: The inputs are those of the rejected revision, and nobody has asked for another try.
    inputs_rejected: bool = False
    obstacles: tuple[Obstacle, ...] = ()

    def has(self, cause: Cause) -> bool:
        return any(obstacle.cause is cause for obstacle in self.obstacles)

    def after(self, obstacle: Obstacle, status: Status) -> "Situation":
        return replace(self, status=status, obstacles=(*self.obstacles, obstacle))


def choose(situation: Situation) -> Intent:
    if situation.terminating:
        return Delete()
    if situation.suspended or situation.has(Cause.UNREACHABLE) or situation.has(Cause.RUNNING):
        return Idle()
    if not situation.obstacles:
        if situation.held_revision:
            return RollBack(situation.held_revision, held=True)
        if not situation.is_held and not situation.inputs_rejected:
            return Deploy()
    if situation.has(Cause.LOST_PIN):
        return Observe()
    return _without_the_latest(situation)


def _without_the_latest(situation: Situation) -> Intent:
    """Choose what runs while the latest revision, or the one that is asked for, cannot."""
    status = situation.status
    rollback, rejected = status.rollback, status.rejected
    if situation.has(Cause.ROLLBACK):
        # A rollback that has begun is the running revision, so a repair would fail as it has.
        return Idle() if rollback else Repair()
    if rollback and situation.is_held and rollback.held:
        return RollBack(rollback.revision, held=True)
    if rejected:  # this comes before a newer plan, which goes on waiting
        return RollBack(status.last_ready_revision)
    if rollback:  # its annotation is gone, but nothing has replaced it yet
        return RollBack(rollback.revision)
    if situation.has(Cause.UNAPPROVED):
        return AwaitApproval()
    # A rollout that may be rolled back at its timeout needs the chance to finish before that.
    return Repair(finishes_rollout=situation.rolls_back)
