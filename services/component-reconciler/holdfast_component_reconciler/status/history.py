"""Keeping `status.history`, and telling a failed revision or rollback, as pure functions."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import (
    FAILED,
    READY,
    SUPERSEDED,
    Commit,
    HistoryEntry,
    Rejection,
    Rollback,
)
from holdfast_component_reconciler.api.inventory import RUNS, Inventory
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.status import ROLLED_BACK, Status
from holdfast_component_reconciler.errors import join_truncated

_LONGEST_CAUSE = 600
_PROGRESS = {"": "rolling back to", READY: "rolled back to", FAILED: "failed to roll back to"}


class RunningRollout(NamedTuple):
    """What a revision is judged by, beside a reconcile's result."""

    inventory: Inventory
    #: The rollback policy is OnFailure.
    rolls_back: bool = False
    #: The Component's request for a reconcile.
    requested_at: str = ""


def with_running(status: Status, inventory: Inventory) -> Status:
    """List a running revision that was applied while no history was kept."""
    running = status.stored_revision
    if not running or not running.digest or status.in_history(running.number):
        return status
    ready = status.state == "Ready" or _all_ready(inventory)
    latest = running.number == status.revision
    entry = HistoryEntry(
        running.number,
        running.digest,
        status.last_attempted_revision if latest else status.last_applied_revision * ready,
        status.last_attempted_digest if latest else status.last_applied_digest * ready,
        applied_at=max((item.last_applied_at or "" for item in inventory), default=""),
    )
    status = _with_entry(status.changed(rejected=None, rollback=None), entry)
    return _as_ready(status, entry) if ready else status


def go_forward(status: Status, digest: str, inputs: str, limit: int, now: datetime) -> Status:
    """Record that `status.revision`, with this digest, is about to replace the running one."""
    before, known = _running(status), status.in_history(status.revision)
    returning = bool(status.rollback or status.rejected)
    if known and known == before and not returning:
        return status
    commit = status.last_attempted_commit or Commit()
    continued = before and before.digest == digest and not returning
    entry = HistoryEntry(
        status.revision,
        digest,
        status.last_attempted_revision,
        status.last_attempted_digest,
        inputs,
        before.applied_at if before and continued else timestamp(now),
        READY if known and known.result == READY else "",
        failed_before=before.failed_before if before and continued else (),
        subject=commit.subject,
        author=commit.author,
    )
    status = _superseded(status).changed(plan=None, rejected=None, rollback=None)
    status = status.changed(processing_since=None) if returning else status
    return _trimmed(_with_entry(status, entry), limit)


def go_back(status: Status, target: int, *, held: bool, requested_at: str) -> Status:
    """Record that a revision of the history is about to replace the running one, or to stay."""
    old, running = status.rollback, status.stored_revision
    before = running.number if running else 0
    if old and old.result == FAILED and old.held and requested_at not in ("", old.requested_at):
        rollback = Rollback(target, old.replaces, held, requested_at=requested_at)
    elif old and old.revision == target:
        return status.changed(rollback=replace(old, held=held))
    elif running and running.digest == status.digest_of_revision(target):
        # The content stays, so no hook is due.
        same = replace(old, revision=target, held=held) if old else Rollback(target, before, held)
        return _superseded(status, but=target).changed(rollback=same)
    else:
        rollback = Rollback(target, before, held, requested_at=requested_at)
    count = status.rollbacks + 1
    rollback = replace(rollback, occasion=digest_of(["rollback", count]))
    status = _superseded(status, but=target)
    return status.changed(rollback=rollback, rollbacks=count, processing_since=None)


def released(status: Status) -> Status:
    """Record that no annotation holds the rollback, which runs on until something replaces it."""
    if not (rollback := status.rollback) or not rollback.held:
        return status
    # Holding a failed revision has rolled nothing back, so it is repaired and judged as before.
    if status.rejected and status.rejected.revision == rollback.revision and not rollback.occasion:
        return status.changed(rollback=None)
    return status.changed(rollback=replace(rollback, held=False))


def inheriting(status: Status, inventory: Inventory) -> Status:
    """Note what has failed already, as the running revision is about to be applied over it.

    Such an object may go on saying so until its controller has acted. A Job or Pod starts afresh.
    """
    if not (entry := _running(status)):
        return status
    kinds = {
        item.kind for item in inventory if item.status == "Failed" and item.id.type not in RUNS
    }
    return _with_entry(status, replace(entry, failed_before=tuple(sorted(kinds))))


def record_outcome(
    status: Status, result: Result, rollout: RunningRollout, *, timed_out: bool
) -> Status:
    """Record how the running revision has gone, and reject it if a rollback is due."""
    if status.plan and status.plan.revision != status.revision:
        status = status.changed(plan=None)
    if not (entry := _running(status)):
        return status
    cause = _cause_of_failure(entry, result, rollout.inventory, timed_out)
    if rollback := status.rollback:
        if result.rolled_back:
            return _as_ready(status, entry).changed(rollback=replace(rollback, result=READY))
        refused = result.findings.write_errors or (timed_out and result.type is ResultType.FAILED)
        if (cause or refused) and not rollback.result:
            rollback = replace(rollback, result=FAILED, requested_at=rollout.requested_at)
        return status.changed(rollback=rollback)
    applied = result.type is ResultType.READY or result.rolled_out or result.pruning
    if applied or _all_ready(rollout.inventory):
        return _as_ready(status, entry)
    if not cause or entry.result == READY or status.rejected:
        return status
    if not entry.result:
        status = _with_entry(status, replace(entry, result=FAILED, cause=cause[:_LONGEST_CAUSE]))
    target = status.in_history(status.last_ready_revision)
    if rollout.rolls_back and target and target.digest != entry.digest:
        return status.changed(rejected=Rejection(entry.revision, rollout.requested_at))
    return status


def explained(status: Status, result: Result) -> str:
    """Return the result's message, with what there is to say about a rollback."""
    if not (rollback := status.rollback):
        return result.message
    failed = status.rejected and status.in_history(status.rejected.revision)
    is_other = failed and failed.revision != rollback.revision
    why = f" after {failed} failed ({failed.cause})" if failed and is_other else ""
    why = f" as {ROLLBACK_TO} asks" if rollback.held else why
    told = f"{_PROGRESS[rollback.result]} {status.in_history(rollback.revision)}{why}"
    if result.rolled_back and result.reason != ROLLED_BACK:  # the reason is about something newer
        return f"{result.message}. The Component is {told}"
    return f"{told}: {result.message}"


def _cause_of_failure(
    entry: HistoryEntry, result: Result, inventory: Inventory, timed_out: bool
) -> str:
    """Return why the revision has failed, or "" unless this very reconcile saw it unready.

    An object that had failed before may yet be mended by it, whether it was written or not.
    """
    findings = result.findings
    own = (item for item in inventory if item.digest and item.kind not in entry.failed_before)
    written = (item for item in own if (item.last_applied_at or "") >= entry.applied_at)
    if findings.unhealthy and any(item.status == "Failed" for item in written):
        return join_truncated(sorted(findings.unhealthy), "; ")
    if timed_out and not (findings.settled or result.pruning) and not _all_ready(inventory):
        seen = findings.write_errors or (*findings.waiting, *findings.pending)
        return f"timed out: {join_truncated(sorted(seen), '; ')}"
    return ""


def _all_ready(inventory: Inventory) -> bool:
    """Tell whether all rendered objects are done. A prune that has to wait breaks nothing."""
    return all(item.done for item in inventory if item.digest)


def _running(status: Status) -> HistoryEntry | None:
    running = status.stored_revision
    return status.in_history(running.number) if running else None


def _as_ready(status: Status, entry: HistoryEntry) -> Status:
    if status.rejected and status.rejected.revision == entry.revision:
        status = status.changed(rejected=None)
    status = status.changed(last_ready_revision=entry.revision)
    return _with_entry(status, replace(entry, result=READY, cause="", failed_before=()))


def _superseded(status: Status, but: int = 0) -> Status:
    entry = _running(status)
    if not entry or entry.result or entry.revision == but:
        return status
    return _with_entry(status, replace(entry, result=SUPERSEDED))


def _with_entry(status: Status, entry: HistoryEntry) -> Status:
    entries = {listed.revision: listed for listed in (*status.history, entry)}
    return status.changed(
        history=tuple(entries[number] for number in sorted(entries, reverse=True))
    )


def _trimmed(status: Status, limit: int) -> Status:
    """Cut the history to its limit.

    Repeated content goes first, or commits to other folders would push out all the rest.
    """
    newest: dict[str, int] = {}
    for entry in status.history:
        newest.setdefault(entry.digest, entry.revision)
    ranked = sorted(status.history, key=lambda entry: newest[entry.digest] != entry.revision)
    kept = {status.last_ready_revision, *(entry.revision for entry in ranked[:limit])}
    return status.changed(
        history=tuple(entry for entry in status.history if entry.revision in kept)
    )
