"""Keeping `status.actions`, which says who has done what, as pure functions.

A controller cannot see who has changed an object. So the `holdfast` command adds the annotation
`acted-by` to its change, and the chart's admission policy refuses another's name in it.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import Action
from holdfast_component_reconciler.api.names import ACTED_BY, APPROVE, DELETE_DATA, ROLLBACK_TO
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status

_MOST_KEPT = 20
#: For each verb, its Event's reason and its words.
_TOLD = {
    "approve": ("ApprovedBy", "approved revision {}"),
    "rollback": ("RolledBackBy", "rolled back to revision {}"),
    "release": ("ReleasedBy", "released the hold of revision {}"),
    "prune": ("DataPrunedBy", "confirmed the deletion of data at revision {}"),
    "suspend": ("SuspendedBy", "suspended it"),
    "resume": ("ResumedBy", "resumed it"),
}


def acted_by(verb: str, user: str, now: datetime) -> dict[str, str]:
    return {ACTED_BY: f"{verb} {now.isoformat()} {user}"}


def in_words(action: Action) -> tuple[str, str]:
    """Return the reason and the message of the action's Event."""
    reason, words = _TOLD.get(action.verb, ("ActedBy", action.verb))
    return reason, f"{action.user or 'someone who gave no name'} {words.format(action.revision)}"


def with_actions(status: Status, component: Component, now: datetime) -> Status:
    """Record what people have asked for since the status was written."""
    # The policy does not check a new object, which a restore makes with the names that it had.
    new = list(_new_actions(status, component, timestamp(now))) if status.state else []
    actions, seen = recorded(
        status.actions, new, component.annotations, status.bookkeeping.acted_by
    )
    return status.changed(actions=actions).with_bookkeeping(now, acted_by=seen)


def recorded(
    earlier: Sequence[Action], new: Sequence[Action], annotations: Mapping[str, str], seen: str
) -> tuple[tuple[Action, ...], str]:
    """Add actions, with the user of one if `acted-by` has changed. Also gives the new `seen`."""
    given = annotations.get(ACTED_BY, "")
    digest = digest_of(given)[:12] if given else seen
    verb, _, user = (*given.split(" ", 2), "", "")[:3] if digest != seen else ("", "", "")
    named = (replace(a, user=user[:300]) if a.verb == verb else a for a in new)
    return (*named, *earlier)[:_MOST_KEPT], digest


def suspension(earlier: Sequence[Action], at: str, *, was: bool, now: bool) -> Iterator[Action]:
    """Yield the action by which a suspension has begun or ended, unless it is recorded."""
    verb = "suspend" if now else "resume"
    last = next((a.verb for a in earlier if a.verb in ("suspend", "resume")), "")
    if last != verb and (last or was != now):
        yield Action(verb, at)


def _new_actions(status: Status, component: Component, at: str) -> Iterator[Action]:
    annotations, earlier, rollback = component.annotations, status.actions, status.rollback
    was_suspended = status.ready.reason == "Suspended"
    yield from suspension(earlier, at, was=was_suspended, now=component.spec.suspend)
    done = {(action.verb, action.revision, action.token) for action in earlier}
    number = status.plan.revision if status.plan else 0
    if number and annotations.get(APPROVE) == str(number) and ("approve", number, "") not in done:
        yield Action("approve", at, revision=number)
    last = next((action for action in earlier if action.verb in ("rollback", "release")), None)
    held = rollback.revision if rollback and rollback.held else 0
    held = held if last is None else last.revision * (last.verb == "rollback")
    wanted = next(
        (e for e in status.history if str(e.revision) == annotations.get(ROLLBACK_TO)), None
    )
    if wanted and wanted.revision != held:
        yield Action("rollback", at, revision=wanted.revision)
    elif held and ROLLBACK_TO not in annotations:
        yield Action("release", at, revision=held)
    if (consent := annotations.get(DELETE_DATA, "")).startswith(f"{status.revision}:"):
        token = digest_of(consent)[:12]
        if ("prune", status.revision, token) not in done:
            yield Action("prune", at, revision=status.revision, token=token)
