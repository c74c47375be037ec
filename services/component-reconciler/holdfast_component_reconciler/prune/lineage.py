"""Reading what is near an object that is about to go: lists, and chains of owner references."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from holdfast_common import Key
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.cluster.targets import Target

T = TypeVar("T")


class Found(NamedTuple):
    """A live object with its resource."""

    resource: Resource
    live: Json

    @property
    def id(self) -> Id:
        return Id(self.resource.group, self.resource.kind, *key_of(self.live))

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])

    @property
    def terminating(self) -> bool:
        return "deletionTimestamp" in self.live["metadata"]


class Ancestry(NamedTuple):
    """An object's owners, near and far."""

    #: The owners that exist, nearest first.
    owners: list[Found]
    #: The UIDs of all that are referred to, whether or not they exist.
    uids: set[str]
    #: The kinds of those that may not be read.
    unread: set[str]

    @property
    def is_garbage(self) -> bool:
        """Whether every chain ends at an owner that is gone, so that Kubernetes will delete it."""
        roots = (
            found for found in self.owners if not found.live["metadata"].get("ownerReferences")
        )
        broken = len(self.owners) < len(self.uids) and not self.unread
        return broken and next(roots, None) is None


class Lineage:
    """Reads objects for one pass, as the Component or, where that is refused, as the service."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._owners: dict[str, Found | None] = {}

    async def listed(self, resource: Resource, namespace: str, *, whole: bool) -> list[Found]:
        """List objects, in every namespace if none is given. Raises Forbidden if neither may."""
        selection = Selection(namespace or None, metadata_only=not whole)

        async def read(client: Client) -> list[Found]:
            return [Found(resource, obj) async for obj in client.items(resource, selection)]

        with contextlib.suppress(NotServed):
            return await self._as_either(read)
        return []

    async def find(self, resource: Resource, key: Key) -> Found | None:
        """Read an object's metadata, or None. Raises Forbidden if neither identity may."""
        live = await self._as_either(lambda client: client.find(resource, key, metadata_only=True))
        return Found(resource, live) if live else None

    async def ancestry(self, live: Json) -> Ancestry:
        found, pending = Ancestry([], set(), set()), [live]
        while pending:
            metadata = pending.pop(0)["metadata"]
            for reference in metadata.get("ownerReferences") or ():
                if reference["uid"] in found.uids:  # references may form a circle
                    continue
                found.uids.add(reference["uid"])
                try:
                    owner = await self._owner(reference, metadata.get("namespace", ""))
                except Forbidden:
                    found.unread.add(reference["kind"])
                    continue
                if owner:
                    found.owners.append(owner)
                    pending.append(owner.live)
        return found

    def outdate(self) -> None:
        """Forget the owners that were read. Call this after deleting what may have been one."""
        self._owners.clear()

    async def _owner(self, reference: Json, namespace: str) -> Found | None:
        if (uid := reference["uid"]) in self._owners:
            return self._owners[uid]
        owner = None
        if resource := await self._target.mapper.locate(reference["apiVersion"], reference["kind"]):
            key = Key(namespace if resource.namespaced else "", reference["name"])
            try:
                found = await self.find(resource, key)
            except NotServed:  # its CRD has gone, which the next pass must not miss again
                self._target.mapper.forget(resource.api_version)
                raise
            owner = found if found and found.uid == uid else None
        self._owners[uid] = owner
        return owner

    async def _as_either(self, read: Callable[[Client], Awaitable[T]]) -> T:
        client = self._target.client
        try:
            return await read(client)
        except Forbidden:
            if not client.impersonated:
                raise
        return await read(client.impersonating(""))
