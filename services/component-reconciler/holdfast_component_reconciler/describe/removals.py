"""What a prune or a deletion would do to each object, in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.api.inventory import Id, Inventory
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.controllers.inspection import Inspection
from holdfast_component_reconciler.describe.blockers import Blockers, blockers
from holdfast_component_reconciler.describe.left_behind import LeftBehind
from holdfast_component_reconciler.plan.changes import PlannedRemoval
from holdfast_component_reconciler.plan.removal import Occasion, Reason, Verdict, loss_in_words
from holdfast_component_reconciler.prune.inspector import Inspector
from holdfast_component_reconciler.prune.outlook import Outlook
from holdfast_component_reconciler.takeover.released_status import read_status

_VERBS = {Verdict.RETAIN: "retain", Verdict.ORPHAN: "orphan", Verdict.HAND_OVER: "orphan"}
_UNTIL = {
    Reason.IN_USE: "nothing uses it (now {})",
    Reason.RETAINED_USER: "nothing uses it (now {})",
    Reason.UNSEEN_USERS: "nothing uses it (unknown, since {} may not be listed)",
    Reason.PAUSED: "it is no longer paused",
    Reason.OTHERS_INSIDE: "it is free (now in use by {})",
    Reason.UNCOUNTED: "what it holds can be counted ({})",
    Reason.HOLDS_RENDERED: "it no longer holds {}",
    Reason.HOLDS_KEPT: "it no longer holds {}",
}


class Fate(NamedTuple):
    """What becomes of one object."""

    id: Id
    uid: str
    #: The Component that has it, which may be a nested one.
    component: Key
    #: `prune`, `retain` or `orphan`.
    verb: str
    note: str
    #: It goes only because someone agrees.
    loses_data: bool
    #: It is to go, but has to wait.
    waits: bool


@dataclass(frozen=True)
class Removals:
    """Predicts what removals would do.

    Its methods raise ComponentError, Retriable and KubeError.
    """

    inspection: Inspection

    @property
    def _outlook(self) -> Outlook:
        return Outlook(self.inspection.of_deletion)

    async def of_retained(self, obj: Json) -> list[Fate]:
        """Predict what a confirmed deletion would do to the objects that a Component retains."""
        inventory = await self.inspection.store.load_inventory(obj)
        # A hook that was not cleaned up is still rendered, but goes in the same way.
        inventory = inventory.updated(
            item.changed(digest="") for item in inventory if item.retained
        )
        inspector = await self._of_prune(obj, inventory)
        outcomes = await self._outlook.of(inspector, agrees=lambda item: item.retained)
        return [
            _fate_of(planned, key_of(obj))
            for planned in outcomes
            if planned.item.retained and not planned.within
        ]

    async def of_left_behind(self, component: Key, found: Sequence[LeftBehind]) -> list[Fate]:
        """Predict the same for what a Component of this name has left behind."""
        source = {"sourceRef": {"blueprint": {"name": component.name}}}
        gone = read_component({"metadata": component._asdict(), "spec": source})
        inventory = Inventory(left.item for left in found)
        inspector = await self.inspection.inspector(gone, Status(), inventory, Occasion.DELETION)
        outcomes = await self._outlook.of(inspector, agrees=lambda _: True)
        return [_fate_of(outcome, component) for outcome in outcomes if not outcome.within]

    async def of_deletion(self, obj: Json, *, with_data: bool) -> list[Fate]:
        """Predict what the Component's deletion would do, through nested Components."""
        outcomes = await self._outlook.of(
            await self.inspection.of_deletion(obj),
            agrees=lambda _: with_data,
            agrees_within=with_data,
            above=[obj["metadata"]["uid"]],
        )
        return [_fate_of(outcome, key_of(obj)) for outcome in outcomes]

    async def blockers(self, obj: Json) -> Blockers:
        """Find what blocks its deletion if that has begun, and otherwise its prune."""
        if read_component(obj).spec.kube_config:  # `why` shows the objects of one cluster
            return Blockers([], [], [])
        if "deletionTimestamp" in obj["metadata"]:
            return await blockers(await self.inspection.of_deletion(obj), self._outlook)
        inventory = await self.inspection.store.load_inventory(obj)
        return await blockers(await self._of_prune(obj, inventory), self._outlook)

    async def _of_prune(self, obj: Json, inventory: Inventory) -> Inspector:
        status = read_status(obj)
        occasion = Occasion.ROLLBACK if status.rollback else Occasion.PRUNE
        return await self.inspection.inspector(read_component(obj), status, inventory, occasion)


def _fate_of(outcome: PlannedRemoval, top: Key) -> Fate:
    lost = outcome.goes and bool(outcome.removal.loss)
    waits = outcome.removal.verdict is Verdict.WAIT
    return Fate(outcome.item.id, outcome.uid, outcome.within or top, *told(outcome), lost, waits)


def told(outcome: PlannedRemoval, *, held: bool = False) -> tuple[str, str]:
    """Word a removal as a verb and a note. With `held`, the prune waits for confirmation."""
    removal, notes = outcome.removal, []
    verb = "orphan" if removal.reason is Reason.MOVED else _VERBS.get(removal.verdict, "prune")
    if removal.receiver:
        notes.append(f"it is handed over to Component {removal.receiver}")
    elif verb == "orphan":
        notes.append(f"it stays, but leaves the inventory, since {removal.why}")
    elif verb == "retain":
        notes.append(removal.why)
    else:
        waits = ["the prune limit is confirmed"] * held
        waits += [until.format(removal.detail)] if (until := _UNTIL.get(removal.reason)) else []
        notes += [f"once {' and '.join(waits)}"] if waits else []
        notes += [loss_in_words(removal.loss)] if removal.loss else []
    notes += [f"its objects cannot be shown: {outcome.unknown}"] if outcome.unknown else []
    notes += [f"in Component {outcome.within}"] if outcome.within else []
    return verb, "; ".join(notes)
