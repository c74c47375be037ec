"""A Component's state and history, as `holdfast status` and `history` give them in JSON."""

import msgspec

from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import EVENTS, Json, key_of
from holdfast_component_reconciler.facade import (
    TIMEOUT,
    Status,
    action_in_words,
    next_steps,
    read_set_status,
    read_status,
    retained_by,
    shown_url,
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
    """List what people have done to the Component or set, newest first."""
    status = read_set_status(obj) if obj["kind"] == "ComponentSet" else read_status(obj)
    return [
        {name: getattr(action, name) for name in ("verb", "at", "user", "revision")}
        | {"text": action_in_words(action)[1]}
        for action in status.actions
    ]


def needs_of(obj: Json) -> tuple[str, ...]:
    """List why a Component needs a person: it is failed, approval, held or retained."""
    status = read_status(obj)
    reason = status.ready.reason
    needs = {
        "failed": status.state == "Error" or reason == TIMEOUT,
        "approval": status.plan or reason == "PruneHeld",
        "held": (status.rollback and status.rollback.held) or reason == "DeletionBlocked",
        "retained": retained_by(obj),
    }
    return tuple(need for need, applies in needs.items() if applies)


def source_of(obj: Json) -> dict[str, str]:
    """Describe a Component's source by its kind, its place, and what it follows there."""
    spec = obj.get("spec") or {}
    sources: dict[str, Json] = spec.get("sourceRef") or {"": {}}
    kind, source = next(iter(sources.items()))
    url = source.get("url") or source.get("repository")
    choices = "chart", "version", "branch", "tag", "semver", "commit", "digest"
    return {
        "kind": kind,
        "place": shown_url(url) if url else source.get("name", ""),
        "follows": ", ".join(f"{name} {source[name]}" for name in choices if name in source),
        "path": spec.get("path", ""),
    }


async def events_of(session: Session, obj: Json) -> list[Json]:
    """List an object's Events, the newest first."""
    about = f"involvedObject.uid={obj['metadata']['uid']}"
    listed = session.client.items(
        EVENTS, Selection(key_of(obj).namespace or "default", fields=about)
    )
    # Their times have only seconds, so the order of writing decides within one.
    events = sorted([e async for e in listed], key=lambda e: -int(e["metadata"]["resourceVersion"]))
    rows = [
        {name: event.get(name) or "" for name in ("type", "reason", "message", "count")}
        | {"at": event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]}
        for event in events
    ]
    return sorted(rows, key=lambda row: str(row["at"]), reverse=True)
