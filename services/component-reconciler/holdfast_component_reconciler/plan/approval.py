"""What a plan would do to objects, and whether someone has to approve that first."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.history import PendingPlan, PlannedChange
from holdfast_component_reconciler.api.inventory import (
    RUNS,
    Inventory,
    Item,
)
from holdfast_component_reconciler.api.names import APPROVE, DIGEST
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.plan.changes import ChangeSet, PlannedRemoval, PlannedWrite
from holdfast_component_reconciler.plan.decision import Action, update_policy
from holdfast_component_reconciler.plan.removal import Verdict

_ACTIONS = DELETE, RECREATE, RETAIN, CHANGE, CREATE, RUN = (
    "Delete",
    "Recreate",
    "Retain",
    "Change",
    "Create",
    "Run",
)
_MOST_LISTED = 200


class Row(NamedTuple):
    """One line of a plan that is shown for approval."""

    action: str
    item: Item
    #: As in `PlannedChange`.
    uid: str = ""
    note: str = ""

    @property
    def destroys(self) -> bool:
        return self.action in (DELETE, RECREATE) and not _runs_anew(self.item)


def _rows_of_writes(writes: Iterable[PlannedWrite]) -> Iterator[Row]:
    """Yield a row for each write that changes something.

    A paused object counts by its update policy, which holds once the pause is lifted.
    """
    for manifest, _, live, action, loss in writes:
        item = manifest.item
        if action is Action.SHARE or (live and annotations_of(live).get(DIGEST) == item.digest):
            continue
        if _runs_anew(item):
            yield Row(RUN, item)
        elif not live:
            yield Row(CREATE, item)
        elif action is Action.RECREATE or update_policy(item) == "Recreate":
            yield Row(RECREATE, item, live["metadata"]["uid"] if loss else "", loss)
        else:
            yield Row(CHANGE, item)


def _rows_of_removals(outcomes: Iterable[PlannedRemoval]) -> Iterator[Row]:
    for outcome in outcomes:
        item, removal, within = outcome.item, outcome.removal, outcome.within
        place = f"in Component {within}" if within else ""
        # An earlier revision has had its approval for what is only kept for its users.
        if outcome.goes and (within or not item.kept_in_use):
            unknown = outcome.unknown and f"its objects cannot be shown: {outcome.unknown}"
            note = "; ".join(filter(None, (place, removal.loss, unknown)))
            yield Row(DELETE, item, outcome.uid if removal.loss and not within else "", note)
        elif removal.verdict is Verdict.RETAIN and (within or not item.retained):
            yield Row(RETAIN, item, note="; ".join(filter(None, (place, removal.why))))


def rows_of(change_set: ChangeSet, before: Inventory, *, same_content: bool) -> list[Row]:
    """List what an approver has to see, with lost data and deletions first.

    With `same_content`, what the running revision has yet to do is left out as its work.
    """
    changes = [*_rows_of_writes(change_set.writes), *_rows_of_removals(change_set.removals)]
    digests = {item.id: item.digest for item in before if same_content and not item.retained}
    new = [change for change in changes if digests.get(change.item.id) != change.item.digest]
    return sorted(new, key=lambda row: (not row.uid, _ACTIONS.index(row.action), row.item.id))


def needs_approval(policy: str, changes: Collection[Row]) -> bool:
    if policy == "Deletions":
        return any(row.destroys for row in changes)
    return policy == "Manual" and bool(changes)


def pending_plan(number: int, digest: str, changes: list[Row]) -> PendingPlan:
    count = Counter(row.action for row in changes)
    objects = tuple(
        PlannedChange(action, item.kind, item.name, item.group, item.namespace, uid, note)
        for action, item, uid, note in changes[:_MOST_LISTED]
    )
    created = count[CREATE] + count[RUN]
    return PendingPlan(
        number, digest, created, count[CHANGE], count[RECREATE], count[DELETE], objects
    )


def request_for(number: int, source_revision: str, changes: list[Row]) -> str:
    summary = ", ".join(
        f"{action.lower()} {n}" for action, n in Counter(row.action for row in changes).items()
    )
    destroyed = join_truncated(row.item.id for row in changes if row.destroys)
    data = join_truncated(row.item.id for row in changes if row.uid)
    return (
        f"revision {number} ({source_revision}) would {summary}"
        + (f". It removes {destroyed}" if destroyed else "")
        + (f". Data is lost with {data}" if data else "")
        + f"; the annotation {APPROVE}={number} applies it"
    )


def _runs_anew(item: Item) -> bool:
    """Tell whether it is a hook's Job or Pod, or like one, whose last run is no loss."""
    anew = item.update_policy == "Recreate" and item.reconcile_policy != "OnObjectChange"
    return anew and item.id.type in RUNS
