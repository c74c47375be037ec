"""What a person can do to a Component or set. The subcommands and the console both call these.

Each makes its change and returns the object, or raises CommandError. None waits for the result.
"""

import hashlib

from holdfast_cli.components import Components, new_request, require_active
from holdfast_cli.errors import CommandError
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.facade import (
    APPROVE,
    FAILED,
    READY,
    ROLLBACK_TO,
    HistoryEntry,
    PendingPlan,
    Status,
    read_status,
)
from holdfast_inspect.older_crd import OLDER_CRD
from holdfast_inspect.session import Session


async def suspend(components: Components, obj: Json) -> Json:
    return await components.change(obj, spec={"suspend": True}, verb="suspend")


async def resume(components: Components, obj: Json) -> Json:
    spec = {"suspend": None} if obj["spec"].get("suspend") else None
    return await components.change(obj, spec=spec, verb="resume")


async def reconcile(components: Components, obj: Json) -> Json:
    require_active(components.session, obj)
    return await components.change(obj, annotations=new_request())


def waiting_plan(session: Session, obj: Json, number: int | None) -> PendingPlan:
    require_active(session, obj)
    status, key = read_status(obj), key_of(obj)
    if ROLLBACK_TO in annotations_of(obj):
        release = f"{session.command('rollback', key)} --release"
        raise CommandError(f"Component {key} is held by {ROLLBACK_TO}; first run: {release}")
    if not (plan := status.plan):
        state = f"; it is {status.state}: {status.ready.message}" if status.state else ""
        raise CommandError(f"Component {key} has no revision that awaits approval{state}")
    if number not in (None, plan.revision):
        raise CommandError(
            f"revision {plan.revision} awaits approval, not {number}, so nothing is approved; "
            f"to see it, run: {session.command('approve', key)}"
        )
    return plan


def fingerprint_of(plan: PendingPlan) -> str:
    """Sum up what an approval agrees to: the content, and the data that goes."""
    data = sorted(change.uid for change in plan.objects if change.uid)
    return hashlib.sha256(" ".join([plan.digest, *data]).encode()).hexdigest()


async def approve(components: Components, obj: Json, number: int, shown: str) -> Json:
    """Approve the revision, if it still waits and has the fingerprint that was shown."""
    if fingerprint_of(waiting_plan(components.session, obj, number)) != shown:
        raise CommandError(f"revision {number} is no longer what was shown")
    return await components.change(
        obj, annotations={APPROVE: str(number)}, verb="approve", revision=number
    )


async def rollback_target(components: Components, obj: Json, number: int | None) -> HistoryEntry:
    """Find the revision with this number, or else the one that a rollback takes by default."""
    require_active(components.session, obj)
    status, key = read_status(obj), key_of(obj)
    if not status.history and await components.have_older_crd():
        raise CommandError(f"Component {key} cannot be rolled back: {OLDER_CRD}")
    if not (entry := status.in_history(number) if number else previous(status)):
        lacks = (
            f"revision {number}"
            if number
            else "earlier revision that was Ready and differs from what runs"
        )
        history = components.session.command("history", key)
        raise CommandError(f"Component {key} has no {lacks}; see: {history}")
    return entry


def previous(status: Status) -> HistoryEntry | None:
    """Find the last Ready revision before the running one whose content differs from it.

    Several numbers may share a content, and going back to one of those would change nothing.
    """
    if not (running := status.stored_revision):
        return None
    older = (
        entry
        for entry in status.history
        if entry.revision < running.number and entry.result == READY
    )
    return next((entry for entry in older if entry.digest != running.digest), None)


async def hold(components: Components, obj: Json, entry: HistoryEntry) -> Json:
    annotations, last = {ROLLBACK_TO: str(entry.revision)}, read_status(obj).rollback
    if last and (last.revision, last.result) == (entry.revision, FAILED):
        # A rollback that has failed is run again only on a new request.
        annotations |= new_request()
    return await components.change(
        obj, annotations=annotations, verb="rollback", revision=entry.revision
    )


async def release(components: Components, obj: Json) -> Json:
    require_active(components.session, obj)
    return await components.change(obj, annotations={ROLLBACK_TO: None}, verb="release")
