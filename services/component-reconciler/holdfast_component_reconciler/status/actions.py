"""Keeping `status.actions`, which says who has done what, as pure functions.

A controller cannot see who has changed an object. So the `holdfast` command adds an `acted-by`
annotation to its change, and the chart's admission policy refuses another's name in it. Each verb
has its own, so that one action does not erase the name of another that is not recorded yet.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.history import Action
from holdfast_component_reconciler.api.names import (
    ACTED_BY,
    APPROVE,
    CONFIRM_PRUNE,
    DELETE_DATA,
    ROLLBACK_TO,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status

_MOST_KEPT = 20
#: For each verb, its Event's reason and its words.
_TOLD = {
    "approve": ("ApprovedBy", "approved revision {}"),
    "rollback": ("RolledBackBy", "rolled back to revision {}"),
    "release": ("ReleasedBy", "released the hold of revision {}"),
    "prune": ("DataPrunedBy", "confirmed the deletion of data at revision {}"),
    "confirm": ("PruneConfirmedBy", "confirmed the large prune of revision {}"),
    "remove": ("MembersRemovedBy", "deleted members that it no longer generates"),
    "suspend": ("SuspendedBy", "suspended it"),
    "resume": ("ResumedBy", "resumed it"),
}


def acted_by(verb: str, revision: int, user: str, now: datetime) -> dict[str, str]:
    """Make the annotation that names a user. `revision` is 0 for an action that takes none."""
    return {ACTED_BY[verb]: f"{revision} {now.isoformat()} {user}"}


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
    """Add actions, each with the user who has newly asked for it. Also gives the new `seen`."""
    fresh = newly_given(annotations, seen)

    def named(action: Action) -> Action:
        revision, _, user = (*fresh.get(action.verb, "").split(" ", 2), "", "")[:3]
        asked = 0 if action.verb == "release" else action.revision
        return replace(action, user=user[:300]) if revision == str(asked) else action

    given = (
        _digest(verb, annotations[name]) for verb, name in ACTED_BY.items() if name in annotations
    )
    return (*map(named, new), *earlier)[:_MOST_KEPT], " ".join(given)


def newly_given(annotations: Mapping[str, str], seen: str) -> dict[str, str]:
    """Return the values of the `acted-by` annotations that have not counted yet, by verb."""
    given = ((verb, annotations.get(name, "")) for verb, name in ACTED_BY.items())
    return {verb: value for verb, value in given if value and _digest(verb, value) not in seen}


def _digest(verb: str, value: str) -> str:
    return digest_of([verb, value])[:8]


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
    is_confirmed = annotations.get(CONFIRM_PRUNE) == str(status.revision)
    if is_confirmed and ("confirm", status.revision, "") not in done:
        yield Action("confirm", at, revision=status.revision)
    if (consent := annotations.get(DELETE_DATA, "")).startswith(f"{status.revision}:"):
        token = digest_of(consent)[:12]
        if ("prune", status.revision, token) not in done:
            yield Action("prune", at, revision=status.revision, token=token)
