"""What a plan would do to objects, and whether someone has to approve that first."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from holdfast_component_reconciler.api.errors import some_of
from holdfast_component_reconciler.api.history import HeldPlan, PlannedChange
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    RUNS,
    SCHEDULED,
    Id,
    Inventory,
    Item,
)
from holdfast_component_reconciler.api.names import APPROVE
from holdfast_component_reconciler.apply.decision import update_policy
from holdfast_component_reconciler.apply.outlook import Outcome
from holdfast_component_reconciler.apply.planner import Plan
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


class Change(NamedTuple):
    action: str
    item: Item
    #: As in `PlannedChange`.
    uid: str = ""
    note: str = ""

    @property
    def destroys(self) -> bool:
        return self.action in (DELETE, RECREATE) and not _runs_for_an_occasion(self.item)


def writes_of(plan: Plan, before: Inventory, stamps: Mapping[Id, str]) -> Iterator[Change]:
    """`stamps` has the digests on those of the plan's new objects that exist already."""
    for item in (each.item for each in plan.manifests if each.item.phase == SCHEDULED):
        old = before.get(item.id)
        if stamps.get(item.id) == item.digest:
            continue
        if _runs_for_an_occasion(item):
            yield Change(RUN, item)
        elif item.id not in stamps and (not old or old.phase == COMPLETED):
            yield Change(CREATE, item)
        else:
            yield Change(RECREATE if update_policy(item) == "Recreate" else CHANGE, item)


def removals_of(outcomes: Iterable[Outcome]) -> Iterator[Change]:
    for outcome in outcomes:
        item, removal, within = outcome.item, outcome.removal, outcome.within
        place = f"in Component {within}" if within else ""
        # An earlier revision has had its approval for what is only kept for its users.
        if outcome.goes and (within or not item.kept_in_use):
            unknown = outcome.unknown and f"its objects cannot be shown: {outcome.unknown}"
            note = "; ".join(filter(None, (place, removal.loss, unknown)))
            yield Change(DELETE, item, outcome.uid if removal.loss and not within else "", note)
        elif removal.verdict is Verdict.RETAIN and (within or not item.retained):
            yield Change(RETAIN, item, note="; ".join(filter(None, (place, removal.why))))


def ordered(changes: Iterable[Change], before: Inventory, *, same_content: bool) -> list[Change]:
    """With `same_content`, what the running revision has yet to do is left out as its work."""
    digests = {item.id: item.digest for item in before if same_content and not item.retained}
    new = [change for change in changes if digests.get(change.item.id) != change.item.digest]
    return sorted(new, key=lambda e: (not e.uid, _ACTIONS.index(e.action), e.item.id))


def needs_approval(policy: str, changes: Collection[Change]) -> bool:
    if policy == "Deletions":
        return any(each.destroys for each in changes)
    return policy == "Manual" and bool(changes)


def held_plan(number: int, digest: str, changes: list[Change]) -> HeldPlan:
    count = Counter(each.action for each in changes)
    objects = tuple(
        PlannedChange(action, item.kind, item.name, item.group, item.namespace, uid, note)
        for action, item, uid, note in changes[:_MOST_LISTED]
    )
    created = count[CREATE] + count[RUN]
    return HeldPlan(number, digest, created, count[CHANGE], count[RECREATE], count[DELETE], objects)


def request_for(number: int, source_revision: str, changes: list[Change]) -> str:
    summary = ", ".join(f"{e.lower()} {n}" for e, n in Counter(e.action for e in changes).items())
    destroyed = some_of(each.item.id for each in changes if each.destroys)
    data = some_of(each.item.id for each in changes if each.uid)
    return (
        f"revision {number} ({source_revision}) would {summary}"
        + (f". It removes {destroyed}" if destroyed else "")
        + (f". Data is lost with {data}" if data else "")
        + f"; the annotation {APPROVE}={number} applies it"
    )


def _runs_for_an_occasion(item: Item) -> bool:
    """Whether it is a hook's Job or Pod, or one like it. Replacing its last run loses nothing."""
    anew = item.update_policy == "Recreate" and item.reconcile_policy != "OnObjectChange"
    return anew and item.id.type in RUNS
