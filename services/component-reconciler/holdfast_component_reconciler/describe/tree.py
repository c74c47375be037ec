"""A Component's objects with their health, and what those own, for `holdfast tree`."""

from collections import defaultdict
from collections.abc import Collection

import msgspec

from holdfast_common import Key, KubeError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    COMPONENT,
    LEAVING,
    RETAINED,
    SCHEDULED,
    Id,
    Inventory,
    Item,
    type_of,
)
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.describe.reading import redactor_of
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.health.kstatus import MISSING, assess
from holdfast_component_reconciler.plan.decision import is_paused
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.revisions.store import uncached_store

#: What is searched for owner references. The first three are for an operator's custom resources.
_OWNED = (
    Resource("apps/v1", "deployments", "Deployment"),
    Resource("apps/v1", "statefulsets", "StatefulSet"),
    Resource("apps/v1", "daemonsets", "DaemonSet"),
    Resource("apps/v1", "replicasets", "ReplicaSet"),
    Resource("batch/v1", "jobs", "Job"),
    Resource("v1", "pods", "Pod"),
)
_WORKLOAD_GROUPS = "apps", "batch"


class Branch(msgspec.Struct, frozen=True):
    """One object in the tree, with its health and the objects that it owns."""

    group: str
    kind: str
    namespace: str
    name: str
    #: One of kstatus's words, or the phase of an object that is yet to come or is done with.
    health: str
    message: str = ""
    owns: list["Branch"] = []


async def objects_of(
    obj: Json, client: Client, above: tuple[Key, ...] = ()
) -> tuple[list[Branch], list[str]]:
    """Return the inventory as a tree, through nested Components, and notes on what is not seen.

    `above` are the Components that it is nested in. Raises ComponentError if its inventory cannot
    be read.
    """
    inventory = await uncached_store(client).load_inventory(obj)
    return await _branches(obj, inventory, list(inventory), client, (*above, key_of(obj)))


async def page_of_objects(
    obj: Json, client: Client, start: int, count: int
) -> tuple[list[Branch], list[str], int]:
    """Return a part of the tree, with the unhealthy first, and the size of the inventory.

    Only that part is read from the cluster, and nested Components are not opened.
    """
    inventory = await uncached_store(client).load_inventory(obj)
    ordered = sorted(inventory, key=_urgency)
    page = ordered[start : start + count]
    return *await _branches(obj, inventory, page, client, None), len(ordered)


def _urgency(item: Item) -> tuple[bool, ...]:
    is_fine = item.done and not item.retained
    return (
        item.status != "Failed",
        is_fine,
        item.phase == SCHEDULED,
        item.group not in _WORKLOAD_GROUPS,
    )


async def _branches(
    obj: Json,
    inventory: Inventory,
    chosen: list[Item],
    client: Client,
    path: tuple[Key, ...] | None,
) -> tuple[list[Branch], list[str]]:
    spec = obj.get("spec") or {}
    items = [item.changed(phase=RETAINED) if item.retained else item for item in chosen]
    if spec.get("kubeConfig"):
        elsewhere = "its objects are in another cluster, so their health is as last recorded"
        return [_recorded(item) for item in items], [elsewhere]
    reader = _Reader(client, await redactor_of(obj, inventory, client), path)
    owners = (item for item in items if item.group in _WORKLOAD_GROUPS or item.id.is_custom)
    await reader.list_owned({item.namespace for item in owners} - {""})
    ruled = {expr.get("kind") for expr in spec.get("healthCheckExprs") or ()}
    branches = await gather_limited(
        items, lambda item: reader.branch(item, item.id.is_custom or item.kind in ruled)
    )
    return branches, reader.gaps()


async def object_of(obj: Json, id_: Id, client: Client) -> Json | None:
    """Read an object of the Component's inventory, or one that such an object owns."""
    inventory, mapper = await uncached_store(client).load_inventory(obj), RESTMapper(client)
    if (obj.get("spec") or {}).get("kubeConfig"):
        raise ComponentError("its objects are in another cluster, which your kubeconfig is not for")

    async def read(wanted: Id) -> Json | None:
        owned = (r.api_version for r in _OWNED if (r.group, r.kind) == wanted.type)
        version = item.api_version if (item := inventory.get(wanted)) else next(owned, "")
        resource = version and await mapper.find(version, wanted.kind)
        return await client.find(resource, wanted.key) if resource else None

    found = live = await read(id_)
    for _ in _OWNED:  # no chain of owners is longer
        if not live or inventory.get(id_):
            break
        owner = next(iter(live["metadata"].get("ownerReferences") or ()), None)
        id_ = Id(*type_of(owner), id_.namespace, owner["name"]) if owner else id_
        live = owner and await read(id_)
    return found if inventory.get(id_) else None


async def inventory_of(obj: Json, client: Client) -> set[Id]:
    """Return the objects in the inventory, but for the hooks that have been cleaned up."""
    inventory = await uncached_store(client).load_inventory(obj)
    return {item.id for item in inventory if item.phase != COMPLETED or item.retained}


def _recorded(item: Item) -> Branch:
    passing = item.purged or item.phase in (SCHEDULED, *LEAVING)
    return Branch(*item.id, (item.phase if passing else item.status) or "Unknown")


class _Reader:
    def __init__(
        self, client: Client, redactor: Redactor | None, path: tuple[Key, ...] | None
    ) -> None:
        """`path` has the Components that it is in. With None, nested ones are not opened."""
        self._client, self._path = client, path
        self._nested_gaps: list[str] = []
        self._mapper = RESTMapper(client)
        self._redactor = redactor
        self._by_owner: dict[str, list[Json]] = defaultdict(list)
        self._unread: set[str] = set()
        self._unlisted: set[str] = set()

    def gaps(self) -> list[str]:
        gaps = (
            ("cannot be read, so their health is as last recorded", self._unread),
            ("cannot be listed, so are left out", self._unlisted),
        )
        own = (
            f"these kinds {what}: {join_truncated(sorted(kinds))}" for what, kinds in gaps if kinds
        )
        return list(dict.fromkeys([*own, *self._nested_gaps]))

    async def list_owned(self, namespaces: Collection[str]) -> None:
        await gather_limited(
            [(kind, namespace) for namespace in namespaces for kind in _OWNED], self._list
        )

    async def branch(self, item: Item, has_own_rules: bool) -> Branch:
        """Build an item's branch.

        With `has_own_rules` the service may judge by expressions, so its verdict is taken.
        """
        recorded = _recorded(item)
        try:
            resource = await self._mapper.find(item.api_version, item.kind)
            live = resource and await self._client.find(
                resource, item.id.key, metadata_only=item.id.type == ("", "Secret")
            )
        except (KubeError, ComponentError):
            self._unread.add(item.kind)
            return recorded
        if not live:
            expected = recorded.health == item.phase
            return recorded if expected else Branch(*item.id, MISSING.status, MISSING.why)
        found = assess(live, self._redactor)
        taken = item.phase in (*LEAVING, RETAINED) or (
            has_own_rules and recorded.health != found.status
        )
        health, why = (recorded.health, "") if taken else (found.status, found.why)
        if is_paused(live):
            health, why = "Paused", f"it is {health}, but may differ from the source"
        if item.id.type == COMPONENT and self._path is not None:
            return await self._nested(item, live, health, why, self._path)
        return Branch(*item.id, health, why, self._owned_by(live))

    async def _nested(
        self, item: Item, live: Json, health: str, why: str, path: tuple[Key, ...]
    ) -> Branch:
        if item.id.key in path:
            return Branch(*item.id, item.status or health, "shown above")
        try:
            branches, gaps = await objects_of(live, self._client, path)
        except (ComponentError, KubeError) as error:
            branches, gaps = [], [str(error)]
        self._nested_gaps += (f"{item.id}: {gap}" for gap in gaps)
        return Branch(*item.id, health, why, branches)

    async def _list(self, where: tuple[Resource, str]) -> None:
        resource, namespace = where
        header = {"apiVersion": resource.api_version, "kind": resource.kind}
        try:
            async for obj in self._client.items(resource, Selection(namespace)):
                for owner in obj["metadata"].get("ownerReferences") or ():
                    self._by_owner[owner["uid"]].append(obj | header)
        except KubeError:
            self._unlisted.add(resource.kind)

    def _owned_by(self, owner: Json) -> list[Branch]:
        branches = []
        # Each is taken once, since owner references may form a circle.
        for obj in self._by_owner.pop(owner["metadata"]["uid"], ()):
            health, owns = assess(obj, self._redactor), self._owned_by(obj)
            retired = obj["kind"] == "ReplicaSet" and obj["spec"].get("replicas") == 0
            if owns or not retired:
                identity = *type_of(obj), *key_of(obj)
                branches.append(Branch(*identity, health.status, health.why, owns))
        return branches
