"""A ComponentSet's state, waves and members, as `holdfast status set/NAME` gives them in JSON."""

import contextlib
from collections.abc import Container, Mapping

import msgspec

from holdfast_common import Key
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json, Resource, annotations_of, key_of, labels_of
from holdfast_component_reconciler.facade import (
    REQUESTED_AT,
    ROLLED_BACK,
    SET,
    SET_REVISION,
    SET_WAVE,
    join_truncated,
    read_set_status,
)
from holdfast_inspect.session import Session
from holdfast_inspect.status import status_of


def set_command(session: Session, verb: str, key: Key) -> str:
    return session.command(verb, key._replace(name=f"set/{key.name}"))


def is_current(obj: Json) -> bool:
    """Tell whether the status is about the spec, and any request for a reconcile, as they are."""
    status, request = read_set_status(obj), annotations_of(obj).get(REQUESTED_AT)
    is_answered = request in (None, "", status.last_handled_reconcile_at) or obj["spec"].get(
        "suspend"
    )
    return status.observed_generation == obj["metadata"]["generation"] and bool(is_answered)


def set_status_of(session: Session, obj: Json) -> Json:
    status = read_set_status(obj)
    return {
        **key_of(obj)._asdict(),
        "createdAt": obj["metadata"]["creationTimestamp"],
        "current": is_current(obj),
        "state": status.state,
        "reason": status.condition.reason,
        "message": status.condition.message,
        "revision": status.revision or None,
        "sourceRevision": status.source_revision,
        **{name: getattr(status, name) or 0 for name in ("members", "updated", "ready")},
        "wave": status.wave or None,
        "waves": msgspec.to_builtins(list(status.waves)),
        "removals": list(status.removals),
        "next": set_steps(session, obj),
    }


def set_history_of(obj: Json) -> list[Json]:
    """List the revisions that the set still keeps, newest first."""
    return [
        {
            "revision": record.revision,
            "result": "Failed" if record.failure else "Ready" if record.complete else "Unfinished",
            "sourceRevision": record.source_revision,
            "startedAt": record.started_at,
            "cause": record.failure,
        }
        for record in read_set_status(obj).history
    ]


def set_steps(session: Session, obj: Json) -> list[str]:
    """List what a person can do next. It is empty for a set that just follows its source."""
    status, key, steps = read_set_status(obj), key_of(obj), []
    if obj["spec"].get("suspend"):
        steps.append(f"it is suspended; to go on, run: {set_command(session, 'resume', key)}")
    elif status.condition.reason == ROLLED_BACK:
        again = set_command(session, "reconcile", key)
        steps.append(f"fix the source, or to try that revision again, run: {again}")
    elif status.waiting_for and status.state != "Processing":
        member = key._replace(name=status.waiting_for[0])
        why = session.command("why", member._replace(name=f"hfc/{member.name}"))
        steps.append(f"it goes on by itself once {member.name} is Ready; for more, run: {why}")
    if status.removals:
        steps.append(
            f"it no longer generates {join_truncated(status.removals)}; "
            f"to delete that, run: {set_command(session, 'prune', key)}"
        )
    return steps


def set_needs_of(obj: Json) -> tuple[str, ...]:
    """List why a set needs a person, in the words of `needs_of`."""
    status = read_set_status(obj)
    has_failed = status.state == "Error" or status.condition.reason == "EmptyWave"
    return (*["failed"] * has_failed, *["retained"] * bool(status.removals))


def as_member(row: Json, labels: Mapping[str, str], removals: Container[str]) -> Json:
    """Add to a Component's `status_of` its wave and revision in its set."""
    wave, revision = (labels.get(name, "") for name in (SET_WAVE, SET_REVISION))
    is_removal = row["name"] in removals
    return row | {
        "wave": int(wave) if wave.isdecimal() and not is_removal else None,
        "setRevision": int(revision) if revision.isdecimal() else None,
        "removal": is_removal,
    }


def in_order(rows: list[Json]) -> list[Json]:
    """Sort members by wave, with those that are in none last."""
    return sorted(rows, key=lambda row: (row["wave"] is None, row["wave"] or 0, row["name"]))


async def members_of(session: Session, components: Resource, obj: Json) -> list[Json]:
    key = key_of(obj)
    listed = session.client.items(
        components, Selection(key.namespace, f"{SET}={key.name}", page_size=100)
    )
    removals = set(read_set_status(obj).removals)
    return in_order(
        [as_member(status_of(session, m), labels_of(m), removals) async for m in listed]
    )


async def list_sets(session: Session, sets: Resource | None, selection: Selection) -> list[Json]:
    """List the sets, or none if they are not served or the user may not see them."""
    with contextlib.suppress(Forbidden):
        if sets:
            return [obj async for obj in session.client.items(sets, selection)]
    return []


def describe_set(session: Session, obj: Json) -> list[str]:
    """Say where a set stands, for `why`."""
    status = read_set_status(obj)
    if not status.state:
        return ["component-reconciler has not seen it yet; `holdfast doctor` checks that it runs"]
    waves = (
        f"wave {at}: {wave.updated} of {wave.members} members have revision {status.revision}, "
        f"and {wave.ready} are Ready at it"
        for at, wave in enumerate(status.waves, 1)
    )
    ready = status.condition
    return [
        f"{status.state} ({ready.reason}): {ready.message}",
        *waves,
        *set_steps(session, obj),
        "deleting it leaves its members",
    ]
