"""Pruning, purging and deleting dependents. Each is read live, and deleted only if it is ours."""

import contextlib
from collections.abc import Collection

from holdfast_common import ApiError, Key
from holdfast_common.concurrency import each_of
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import NAMESPACES, Json, annotations_of
from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    CRD,
    LEAVING,
    NAMESPACE,
    PURGING,
    Id,
    Inventory,
    Item,
    owner_label,
)
from holdfast_component_reconciler.api.names import OPERATOR, PAUSED
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import order, usage
from holdfast_component_reconciler.apply.applier import Site, until_no_conflict
from holdfast_component_reconciler.apply.decision import is_paused
from holdfast_component_reconciler.cluster.targets import Target

_SYSTEM_NAMESPACES = "default", "kube-system", "kube-public", "kube-node-lease"


def is_orphaned(item: Item, *, deleting: bool) -> bool:
    return item.delete_policy in ("Orphan", "OrphanOnDelete" if deleting else "OrphanOnApply")


def asks_for_deletion(live: Json) -> bool:
    """Whether its own annotation overrides a Component's deletePolicy of Orphan."""
    return bool(annotations_of(live).get(f"{OPERATOR}/delete-policy", "").lower() == "delete")


def is_permanent(item: Item, component: Component, target: Target) -> bool:
    """Whether it is one of Kubernetes's own Namespaces, or the one that the Component is in."""
    home = () if target.cluster else (component.key.namespace,)
    return item.id.type == NAMESPACE and item.name in (*_SYSTEM_NAMESPACES, *home)


def contains(container: Item, item: Item) -> bool:
    """Whether deleting the one would take the other with it."""
    if container.id.type == NAMESPACE:
        return item.namespace == container.name
    return container.id.type == CRD and container.manages(item)


class Removal:
    def __init__(self, site: Site, inventory: Inventory, *, deleting: bool = False) -> None:
        """`deleting` is for the Component's own deletion, as opposed to a prune."""
        self._site = site
        self._inventory = inventory
        self._deleting = deleting
        self._progress = site.progress

    async def purge(self, items: list[Item]) -> bool:
        for item, gone in zip(items, await self._remove_all(items, orphans=False), strict=True):
            item.phase, item.status = (COMPLETED, "") if gone else (PURGING[1], item.status)
        return all(each.phase == COMPLETED for each in items)

    async def remove(self, items: list[Item]) -> bool:
        """True once none of the items is left to wait for."""
        await self._follow_orphan_policy(items)
        await self._spare_containers(items)
        if self._deleting and await self._in_use(items):
            return False
        stages = order.Stages(self._inventory, self._site.component.spec.additional_managed_types)
        for wave in order.grouped(items, lambda each: each.delete_order):
            namespaces = [each for each in wave if each.id.type == NAMESPACE]
            instances = [each for each in wave if stages.of(each) == stages.INSTANCES]
            rest = [e for e in wave if stages.of(e) != stages.INSTANCES and e.id.type != NAMESPACE]
            for stage in (instances, rest, namespaces):
                for group in order.grouped(filter(self._is_empty, stage), order.delete_rank):
                    for item, gone in zip(group, await self._remove_all(group), strict=True):
                        if gone:
                            del self._inventory.items[item.id]
                if self._progress.waiting:
                    return False
        return True

    async def _follow_orphan_policy(self, items: list[Item]) -> None:
        """The spec may have been set to Orphan since the last render, to get out of a deletion."""
        site = self._site

        async def follow(item: Item) -> None:
            live = None
            with contextlib.suppress(ApiError, ComponentError):
                if resource := await site.follow(item, any_version=True):
                    live = await site.read(resource, item, metadata_only=True)
            if not (live and asks_for_deletion(live)):
                item.delete_policy = "Orphan"

        if site.component.spec.delete_policy == "Orphan":
            await each_of([each for each in items if each.delete_policy == "Delete"], follow)

    async def _spare_containers(self, items: list[Item]) -> None:
        """A Namespace or CRD with an orphan in it is orphaned too."""
        orphans = [e for e in items if self._is_orphaned(e) and e.phase != COMPLETED]
        spared = [
            each
            for each in self._inventory
            if each.id.type in (NAMESPACE, CRD)
            and each.delete_policy != "Orphan"
            and each in items
            and not self._is_orphaned(each)
            and (
                is_permanent(each, self._site.component, self._site.target)
                or any(contains(each, orphan) for orphan in orphans)
            )
        ]
        for item in spared:
            item.delete_policy = "Orphan"
        if spared:
            await self._site.checkpoint()  # the orphans are about to leave the inventory

    def _is_empty(self, item: Item) -> bool:
        """A Namespace or CRD that is no longer rendered stays while rendered objects are in it."""
        if self._deleting or item.id.type not in (NAMESPACE, CRD) or self._is_orphaned(item):
            return True
        inside = [each.id for each in self._inventory if each.digest and contains(item, each)]
        if inside:
            self._progress.notes.append(f"{item.id} is not pruned while it holds {some_of(inside)}")
        return not inside

    async def _in_use(self, items: list[Item]) -> bool:
        """Checked before anything goes, since others' instances need the whole Component."""
        site = self._site
        own = {each.id for each in items}
        if why := await usage.users_of_types(
            site, site.component.spec.additional_managed_types, own
        ):
            self._block(f"additionalManagedTypes: {why}")
        if not all(map(self._is_orphaned, items)):
            for item in (each for each in items if each.managed_types):
                resource = await site.follow(item, any_version=True)
                live = await site.read(resource, item) if resource else None
                ours = live and owner_label(live) == site.owner.label
                if not live or not ours or "deletionTimestamp" in live["metadata"]:
                    continue
                if why := await usage.users_of(site, item, live, own):
                    self._block(f"{item.id}: {why}")
        return self._progress.blocked

    async def _remove_all(self, items: list[Item], *, orphans: bool = True) -> list[bool]:
        failures: list[str] = []

        async def remove(item: Item) -> bool:
            try:
                gone = await until_no_conflict(
                    lambda: self._remove(item, orphans and self._is_orphaned(item))
                )
            except NotServed:
                self._site.target.mapper.forget(item.api_version)
                gone = None
            except ApiError as error:
                if isinstance(error, Forbidden) and await self._gives_up(item):
                    return True
                failures.append(f"{item.id}: {error}")
                return False
            if gone is None:
                self._progress.waiting.append(f"{item.id}: it or its API keeps changing")
                self._progress.poll = True
            return bool(gone)

        results = await each_of(items, remove)
        if failures:
            raise ComponentError(some_of(failures, "; "))
        return results

    async def _remove(self, item: Item, orphan: bool) -> bool:
        site = self._site
        if orphan and not item.managed_types:
            return True
        resource = await site.follow(item, any_version=True)
        if resource is None or resource.namespaced != bool(item.namespace):
            return True
        live = await site.read(resource, item, metadata_only=not item.managed_types)
        if live is None or owner_label(live) != site.owner.label:
            return True
        if orphan:
            await site.unhold(resource, item, live)
            return True
        if "deletionTimestamp" not in live["metadata"]:
            if is_paused(live):
                return self._block(f"{item.id}: it is not deleted while it has {PAUSED}")
            if item.managed_types and (
                why := await usage.users_of(site, item, live, self._leaving())
            ):
                return self._block(f"{item.id}: {why}")
            if item.id.type == NAMESPACE:
                found = await usage.residents(site.target, item.name, site.owner, self._leaving())
                if found.others:
                    return self._block(f"{item.id}: {found.others}")
                if found.own:
                    self._progress.notes.append(f"{item.id} stays, for the orphan {found.own}")
                    return True
        if (lingering := await site.delete(resource, item, live)) is None:
            return True
        item.phase, item.status = LEAVING[1], "Terminating"
        finalizers = ", ".join(lingering["metadata"].get("finalizers", ()))
        held = f", and held by {finalizers}" if finalizers else ""
        self._progress.waiting.append(f"{item.id}: it is being deleted{held}")
        return False

    def _leaving(self) -> Collection[Id]:
        return {
            each.id
            for each in self._inventory
            if not self._is_orphaned(each) and (self._deleting or not each.digest)
        }

    async def _gives_up(self, item: Item) -> bool:
        """Whether to forget an object that may not be touched, rather than be stuck for ever."""
        impersonating = self._deleting and self._site.client.impersonated
        # They go last, since they may be what gives the account its rights.
        only_rights = all(each.id.type in order.RIGHTS for each in self._inventory)
        if self._is_orphaned(item) or (impersonating and only_rights):
            self._progress.notes.append(f"{item.id} may be left as it is, for lack of rights")
            return True
        return await self._namespace_is_going(item)

    async def _namespace_is_going(self, item: Item) -> bool:
        """It takes the tenant's rights with it, but the object too."""
        if not item.namespace or self._site.target.cluster:
            return False
        try:
            found = await self._site.own_client.find(
                NAMESPACES, Key("", item.namespace), metadata_only=True
            )
        except Forbidden:
            return False
        return found is None or "deletionTimestamp" in found["metadata"]

    def _is_orphaned(self, item: Item) -> bool:
        return is_orphaned(item, deleting=self._deleting)

    def _block(self, why: str) -> bool:
        self._progress.waiting.append(why)
        self._progress.blocked = self._progress.poll = True
        return False
