"""Giving a Component that has no status what an earlier one of its name has saved.

That one was lost with its cluster or namespace and restored from a backup, or it was orphaned.
"""

import contextlib
from datetime import UTC, datetime

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_component_reconciler.api.inventory import Inventory, Item, Owner
from holdfast_component_reconciler.api.names import (
    APPROVE,
    CONFIRM_PRUNE,
    PRUNE_IN_USE,
    ROLLBACK_TO,
)
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.objects.client import ObjectClient
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.revisions.saved_status import SavedStatus, resumed
from holdfast_component_reconciler.revisions.store import InventoryLost, RevisionStore

_LONGEST_NUMBER = 9


async def recover(
    component: Component,
    reference: ObjectReference,
    patcher: StatusPatcher,
    store: RevisionStore,
    dependents: ResourceManager,
) -> None:
    """Fill a blank status from the saved one. It stays blank if nothing is found."""
    restored = patcher.status.bookkeeping.restored
    saved = await store.saved_status(component.key, thorough=restored)
    if not saved and not restored:
        return
    now, status, inventory = datetime.now(UTC), patcher.status, Inventory()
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
    patcher.status = status
    if saved:
        await patcher.checkpoint(inventory)


async def _inventory_of(
    saved: SavedStatus, component: Component, store: RevisionStore
) -> Inventory:
    items = Inventory(saved.inventory)
    if stored := saved.status.stored_inventory:
        with contextlib.suppress(InventoryLost):  # then its objects are adopted one by one
            items = await store.load_stored_inventory(component.key, stored)
    return Inventory(map(resumed, items))


def _without_trust(status: Status, component: Component) -> Status:
    """Strip a saved status of what would let a stored revision run unasked.

    Whoever may write Secrets could have planted them for a Component that is yet to come.

    So no stored revision runs unless the Component's author asks for it. The source is rendered.
    """
    running = status.stored_revision
    if running and component.annotations.get(ROLLBACK_TO) == str(running.number):
        return status.changed(plan=None, rejected=None, last_ready_revision=running.number)
    return status.with_stored_revision(None, datetime.now(UTC)).changed(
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


async def _stamp_anew(inventory: Inventory, old_id: str, object_client: ObjectClient) -> None:
    """Restamp the objects in a new cluster, since an owner begins with `kube-system`'s UID."""
    old = Owner.of(old_id.partition("/")[0], object_client.component.key)
    if old == object_client.owner:
        return

    async def stamp(item: Item) -> None:
        resource = await object_client.follow(item, any_version=True)
        live = resource and await object_client.read(resource, item, metadata_only=True)
        if resource and live and Owner.named_by(live) == old:
            await object_client.stamp(resource, live, object_client.owner)

    await gather_limited(list(inventory), lambda item: retry_on_conflict(lambda: stamp(item)))
