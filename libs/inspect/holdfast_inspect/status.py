"""A Component's state and history, as `holdfast status` and `history` give them in JSON."""

import msgspec

from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.facade import (
    Status,
    action_in_words,
    next_steps,
    read_status,
    retained_by,
)
from holdfast_inspect.currency import is_current
from holdfast_inspect.session import Session


def status_of(session: Session, obj: Json) -> Json:
    status, key = read_status(obj), key_of(obj)
    running = status.stored_revision
    return {
        **key._asdict(),
        "createdAt": obj["metadata"]["creationTimestamp"],
        "current": is_current(obj, expects_echo=False),
        "cluster": (obj.get("spec") or {})
        .get("kubeConfig", {})
        .get("secretRef", {})
        .get("name", ""),
        "state": status.state,
        "reason": status.ready.reason,
        "message": status.ready.message,
        "revision": running.number if running else None,
        "sourceRevision": _running_source(status),
        "plan": msgspec.to_builtins(status.plan),
        "rollback": msgspec.to_builtins(status.rollback),
        "retained": [id_._asdict() for id_ in retained_by(obj)],
        "next": next_steps(obj, lambda verb: session.command(verb, key)),
    }


def _running_source(status: Status) -> str:
    running = status.stored_revision
    if running and (entry := status.in_history(running.number)):
        return entry.source_revision
    is_latest = running and running.number == status.revision
    return status.last_attempted_revision if is_latest else status.last_applied_revision


def history_of(obj: Json) -> list[Json]:
    """List the revisions that the Component has run, newest first."""
    status = read_status(obj)
    running = status.stored_revision.number if status.stored_revision else None
    return [
        msgspec.to_builtins(entry) | {"running": entry.revision == running}
        for entry in status.history
    ]


def actions_of(obj: Json) -> list[Json]:
    """List what people have done to the Component, newest first."""
    return [
        {name: getattr(action, name) for name in ("verb", "at", "user", "revision")}
        | {"text": action_in_words(action)[1]}
        for action in read_status(obj).actions
    ]
