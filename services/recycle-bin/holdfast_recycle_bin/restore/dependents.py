"""Live objects that name a deleted owner, and pointing them at the restored one."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import KubeError, NotFound, NotServed
from holdfast_common.kube.objects import CRDS, NAMESPACES, VOLUMES, Json, Key, Resource, key_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_recycle_bin.restore.steps import Action, Step

#: These are seldom owners, and searching for their dependents would list the whole cluster.
_NO_OWNERS = {kind.group_kind for kind in (NAMESPACES, CRDS, VOLUMES)}


class Dependent(msgspec.Struct, frozen=True):
    """An object that another owns, and that Kubernetes collects once that owner is gone."""

    resource: Resource
    key: Key
    uid: str
    reference: Json


async def find_dependents(
    client: Client, kinds: Sequence[Resource], namespace: str, owners: Collection[str]
) -> tuple[list[Dependent], list[str]]:
    """List what the owners with these UIDs own, and the kinds that cannot be listed."""
    found, unseen = list[Dependent](), list[str]()

    async def search(kind: Resource) -> None:
        try:
            async for obj in client.items(kind, Selection(namespace, metadata_only=True)):
                references = obj["metadata"].get("ownerReferences") or ()
                found.extend(
                    Dependent(kind, key_of(obj), obj["metadata"]["uid"], reference)
                    for reference in references
                    if reference["uid"] in owners
                )
        except NotServed:
            pass
        except KubeError:
            unseen.append(kind.qualified_name)

    listable = [kind for kind in kinds if {"list", "delete"} <= set(kind.verbs)]
    await gather_limited(
        [k for k in listable if k.plural != "events" and (k.namespaced or not namespace)], search
    )
    return found, sorted(unseen)


async def find_survivors(
    client: Client, kinds: Sequence[Resource], plan: Sequence[Step]
) -> list[Dependent]:
    """List the dependents of a plan's objects that Kubernetes has not collected yet."""
    new = {
        s.key.name for s in plan if s.resource.kind == NAMESPACES.kind and s.action is Action.CREATE
    }
    owners = defaultdict[str, set[str]](set)
    for step in plan:
        if step.is_restored and step.resource.group_kind not in _NO_OWNERS:
            owners[step.key.namespace].add(step.uid)
    return [
        dependent
        for namespace in owners.keys() - new
        for dependent in (await find_dependents(client, kinds, namespace, owners[namespace]))[0]
    ]


async def reattach(client: Client, survivors: Sequence[Dependent], done: Sequence[Step]) -> None:
    """Point the survivors at their restored owners, before they are collected. Raises KubeError."""
    restored = {step.uid: step for step in done if step.is_restored}

    async def point(dependent: Dependent) -> None:
        if step := restored.get(dependent.reference["uid"]):
            owner = await client.get(step.resource, step.key, metadata_only=True)
            await set_owner(client, dependent, owner["metadata"]["uid"])

    await gather_limited(survivors, point)


async def set_owner(client: Client, dependent: Dependent, uid: str | None) -> None:
    """Point a dependent's reference at another UID, or remove it."""
    resource, key, reference = dependent.resource, dependent.key, dependent.reference

    async def attempt() -> None:
        metadata = (await client.get(resource, key, metadata_only=True))["metadata"]
        others = [
            owner
            for owner in metadata.get("ownerReferences") or ()
            if owner["uid"] not in (reference["uid"], uid)
        ]
        if metadata["uid"] == dependent.uid:
            owners = [*others, reference | {"uid": uid}] if uid else others
            patch = {"resourceVersion": metadata["resourceVersion"], "ownerReferences": owners}
            await client.merge_patch(resource, key, {"metadata": patch}, metadata_only=True)

    with contextlib.suppress(NotFound):
        await retry_on_conflict(attempt)
