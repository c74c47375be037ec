"""A Component's state, countdown, pin and history, as pure functions of status, result and time."""

from datetime import datetime, timedelta

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.history import Failure
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import TIMEOUT, SourceStatus, Status
from holdfast_component_reconciler.status import history

_LONGEST_FAILURE = 600


def observe(status: Status, generation: int) -> Status:
    """Note the generation. This comes first, so an edit restarts the countdown whatever fails."""
    if status.observed_generation == generation:
        return status
    # Upstream's digest cannot be compared with ours, so later it would pass for unchanged.
    digest = "" if is_upstreams(status.processing_digest) else status.processing_digest
    return status.changed(
        observed_generation=generation, processing_since=None, processing_digest=digest
    )


def not_after(status: Status, now: datetime) -> Status:
    """Restart a countdown that began in the future, as after the clock was set back."""
    since = status.processing_since
    ahead = since and datetime.fromisoformat(since) > now
    return status.changed(processing_since=exact(now)) if ahead else status


def pin(status: Status, *, sticky: bool) -> Artifact | None:
    """Return the artifact to stay on if nothing else changes, until Timeout is reported."""
    counting = status.processing_since and status.ready.reason != TIMEOUT
    going_back = status.rejected or status.rollback
    return status.artifact if sticky and counting and not going_back else None


def is_current(status: Status, digest: str, artifact: Artifact) -> bool:
    """Tell whether the inputs with this digest are those that the status is about."""
    stored = status.processing_digest
    if is_upstreams(stored):
        return stored == status.last_processing_digest and artifact.same_as(status.artifact)
    return stored == digest


def take_up(status: Status, digest: str, artifact: Artifact, now: datetime) -> Status:
    """Make the status about these inputs. New ones end the countdown."""
    taken = status.changed(
        processing_digest=digest, source_ref=SourceStatus(artifact, artifact.identity)
    )
    if is_upstreams(status.last_processing_digest):  # what we stored before its turn is out of date
        taken = taken.with_stored_revision(None, now)
    if is_current(status, digest, artifact):
        # Our digest of the same inputs replaces upstream's, and counts as no new revision.
        restamp = is_upstreams(status.processing_digest)
        return taken.changed(last_processing_digest=digest) if restamp else taken
    taken = taken.changed(processing_since=None)
    if not status.state:
        return _in_state(taken, "Pending", "FirstSeen", "first seen", now)
    return _in_state(taken, "Processing", "Restarting", f"starting on {artifact.revision}", now)


def attempt(status: Status, artifact: Artifact) -> Status:
    """Record that the inputs have passed their checks, and count a revision if they are new."""
    return status.changed(
        last_attempted_digest=artifact.digest,
        last_attempted_revision=artifact.revision,
        last_processing_digest=status.processing_digest,
        revision=status.revision + (status.processing_digest != status.last_processing_digest),
    )


def begin_deletion(status: Status, now: datetime) -> Status:
    """Enter the state Deleting. A status without a digest reports the deletion already."""
    if not status.processing_digest and status.state != "Ready":
        return status.changed(processing_since=None)
    status = status.changed(processing_since=None, processing_digest="")
    return _in_state(status, "Deleting", "DeletionProcessing", "the deletion has begun", now)


def deadline(status: Status, timing: Timing) -> datetime | None:
    if since := status.processing_since:
        return datetime.fromisoformat(since) + timedelta(seconds=timing.timeout)
    return None


def rollout_deadline(status: Status, inventory: Inventory, timing: Timing) -> datetime | None:
    """Return when the running revision times out, if newer inputs have ended its countdown."""
    since = unfinished_since(status, None, inventory)
    # That time is rounded down to the second.
    return since + timedelta(seconds=timing.timeout + 1) if since else None


def unfinished_since(status: Status, intent: str | None, inventory: Inventory) -> datetime | None:
    """Return when the running revision's rollout began, if newer inputs have ended its countdown.

    With an `intent`, the rollout counts only if it is of that one, since an edit starts afresh.
    """
    running = status.stored_revision
    entry = running and status.in_history(running.number)
    if not entry or entry.result or status.processing_since or status.rollback:
        return None
    written = (item.last_applied_at or "" for item in inventory if item.digest and not item.done)
    since = max([entry.applied_at, *written])
    return (
        datetime.fromisoformat(since) if since and intent in (None, entry.inputs_digest) else None
    )


def counting_from(status: Status, since: datetime) -> Status:
    """Resume a countdown, so that commits which change no object cannot put off the timeout."""
    return status.changed(processing_since=exact(since + timedelta(seconds=1)))


def conclude(
    status: Status,
    result: Result,
    timing: Timing,
    now: datetime,
    *,
    deleting: bool = False,
    rollout: history.RunningRollout | None = None,
) -> Status:
    """Move the status to the result's state. With a `rollout`, also judge the running revision."""
    state, reason = result.type.value[deleting] or ("", "")
    reason, status = result.reason or reason, not_after(status, now).wanting(result.wanted, now)
    status = status.with_bookkeeping(now, outage=result.outage)
    if result.type is ResultType.READY or result.rolled_out or result.rolled_back:
        status = _applied(status, result, now)
    elif result.type is ResultType.UNAPPROVED:
        status = status.changed(processing_since=None)
    elif result.type is not ResultType.SUSPENDED and not deleting:
        working = result.type in (ResultType.UNFINISHED, ResultType.STALLED)
        late = bool((due := deadline(status, timing)) and now >= due)
        # What is written only after the deadline, as after an outage, has not had its chance yet.
        resumed = late and result.findings.progressed and status.ready.reason != TIMEOUT
        if working and (resumed or not status.processing_since):
            status = status.changed(processing_since=exact(now))
        elif late:
            state = "Pending" if result.type is ResultType.RETRIABLE else "Error"
            reason = TIMEOUT
    if deleting:
        return _in_state(status, state, reason, result.message, now)
    if rollout:
        due = rollout_deadline(status, rollout.inventory, timing)
        timed_out = reason == TIMEOUT or bool(due and now >= due)
        status = history.record_outcome(status, result, rollout, timed_out=timed_out)
    concluded = _in_state(status, state, reason, history.explained(status, result), now)
    if not _is_failing(concluded):
        return concluded
    failure = _failure_of(concluded, result, now)
    was_blameless = status.last_failure and not status.last_failure.source_revision
    is_new = not _is_failing(status) or (was_blameless and failure.source_revision)
    return concluded.changed(last_failure=failure) if is_new else concluded


def _failure_of(status: Status, result: Result, now: datetime) -> Failure:
    """Describe a failure. An outage blames no revision, nor does an error in one that was Ready."""
    message = status.ready.message[:_LONGEST_FAILURE]
    was_ready = status.last_attempted_revision == status.last_applied_revision
    if result.outage or (was_ready and result.type is ResultType.FAILED):
        return Failure(exact(now), message)
    return Failure(
        exact(now), message, status.last_attempted_revision, status.last_attempted_commit
    )


def _is_failing(status: Status) -> bool:
    return status.state == "Error" or status.ready.reason == TIMEOUT


def _applied(status: Status, result: Result, now: datetime) -> Status:
    earlier = status.rollback and status.in_history(status.rollback.revision)
    as_asked = result.type is ResultType.READY or result.rolled_out
    return status.changed(
        processing_since=None,
        applied_generation=status.observed_generation if as_asked else status.applied_generation,
        last_applied_at=timestamp(now),
        last_applied_digest=earlier.source_digest if earlier else status.last_attempted_digest,
        last_applied_revision=(
            earlier.source_revision if earlier else status.last_attempted_revision
        ),
    )


def seconds_left(status: Status, timing: Timing, now: datetime) -> float | None:
    """Return the seconds until Timeout is due, or None if no countdown runs or it is reported."""
    due = deadline(status, timing)
    if due is None or status.ready.reason in (TIMEOUT, "Suspended"):
        return None
    return max((due - now).total_seconds(), 0.0)


def worth_writing(stored: Status, status: Status, timing: Timing, now: datetime) -> bool:
    """Tell whether to write. A change of timestamps alone is written at most once an interval."""
    old, new = (
        side.changed(last_observed_at=None, last_applied_at=None) for side in (stored, status)
    )
    if not old.history:  # the CRD may have no place for it
        old, new = old.without_history(), new.without_history()
    if old != new or not stored.last_observed_at:
        return True
    pending = status.state in ("Pending", "DeletionPending")
    age = (now - datetime.fromisoformat(stored.last_observed_at)).total_seconds()
    interval = timing.retry if pending else timing.requeue
    return status.ready.reason != "Suspended" and not -interval < age < interval


def _in_state(status: Status, state: str, reason: str, message: str, now: datetime) -> Status:
    return status.in_state(state, reason, message, now).changed(last_observed_at=timestamp(now))


def exact(moment: datetime) -> str:
    """Format a time with milliseconds, or the timeout could come up to a second early."""
    fraction = f".{moment.microsecond // 1000:03}" if moment.microsecond else ""
    return timestamp(moment).replace("Z", f"{fraction}Z")
