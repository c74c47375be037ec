"""Giving a Component that has no status what an earlier one of its name has saved.

That one was lost with its cluster or namespace and restored from a backup, or it was orphaned.
"""

import contextlib
from datetime import UTC, datetime

from holdfast_common.concurrency import each_of
from holdfast_common.kube.events import ObjectReference
from holdfast_component_reconciler.api.inventory import Inventory, Item, Owner
from holdfast_component_reconciler.api.names import (
    APPROVE,
    CONFIRM_PRUNE,
    PRUNE_IN_USE,
    ROLLBACK_TO,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.applier import Applier, until_no_conflict
from holdfast_component_reconciler.revisions.saved_status import SavedStatus, resumed
from holdfast_component_reconciler.revisions.store import InventoryLost, RevisionStore
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.journal import ClusterJournal

_LONGEST_NUMBER = 9


async def recover(
    component: Component,
    reference: ObjectReference,
    journal: ClusterJournal,
    store: RevisionStore,
    dependents: Dependents,
) -> None:
    """For a blank status. It stays so if nothing is found."""
    restored = journal.status.bookkeeping.restored
    saved = await store.saved_status(component.key, thorough=restored)
    if not saved and not restored:
        return
    now, status, inventory = datetime.now(UTC), journal.status, Inventory()
    if saved:
        inventory = await _inventory_of(saved, component, store)
        await _stamp_anew(inventory, saved.owner, await dependents.connect())
        await store.take_back(reference)
        status = saved.status if restored else _without_trust(saved.status, component)
        status = status.changed(observed_generation=component.generation)
        status = status.with_bookkeeping(now, recovered=True, approved_data=(), orphaning=False)
        status = status.in_state("Pending", "FirstSeen", "recovered its saved status", now)
    # An answer was given to one revision, so no other may get that number.
    status = status.changed(revision=max(status.revision, *_answered_numbers(component)))
    status = status.with_bookkeeping(now, restored=False)
    journal.status = status
    if saved:
        await journal.checkpoint(inventory)


async def _inventory_of(
    saved: SavedStatus, component: Component, store: RevisionStore
) -> Inventory:
    items = Inventory(saved.inventory)
    if stored := saved.status.stored_inventory:
        with contextlib.suppress(InventoryLost):  # then its objects are adopted one by one
            items = await store.load_stored_inventory(component.key, stored)
    return Inventory(map(resumed, items))


def _without_trust(status: Status, component: Component) -> Status:
    """Whoever may write Secrets could have planted them for a Component that is yet to come.

    So no stored revision runs unless the Component's author asks for it. The source is rendered.
    """
    running = status.stored_revision
    if running and component.annotations.get(ROLLBACK_TO) == str(running.number):
        return status.changed(plan=None, rejected=None, last_ready_revision=running.number)
    return status.without("Stored").changed(
        plan=None,
        rejected=None,
        rollback=None,
        last_ready_revision=0,
        processing_digest="",
        last_processing_digest="",
    )


def _answered_numbers(component: Component) -> list[int]:
    given = (component.annotations.get(name, "") for name in (APPROVE, CONFIRM_PRUNE, PRUNE_IN_USE))
    return [0, *(int(text) for text in given if text.isdecimal() and len(text) <= _LONGEST_NUMBER)]


async def _stamp_anew(inventory: Inventory, old_id: str, applier: Applier) -> None:
    """In a new cluster the owner is another, since it begins with the UID of `kube-system`."""
    old = Owner.of(old_id.partition("/")[0], applier.component.key)
    if old == applier.owner:
        return

    async def stamp(item: Item) -> None:
        resource = await applier.follow(item, any_version=True)
        live = resource and await applier.read(resource, item, metadata_only=True)
        if resource and live and Owner.named_by(live) == old:
            await applier.stamp(resource, live, applier.owner)

    await each_of(list(inventory), lambda item: until_no_conflict(lambda: stamp(item)))
