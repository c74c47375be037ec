"""Reading and writing one dependent at a time. Every write is guarded by what was read."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from holdfast_common import Conflict, NotFound, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import AlreadyExists, NotServed, ServerError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import (
    NAMESPACES,
    Json,
    Resource,
    annotations_of,
    entry_of,
    key_of,
)
from holdfast_component_reconciler.api.inventory import Inventory, Item, Owner, owner_label
from holdfast_component_reconciler.api.names import DIGEST, IGNORE_FIELDS, OPERATOR, OWNER_ID
from holdfast_component_reconciler.api.result import Findings
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import drift
from holdfast_component_reconciler.apply.decision import applied_body, ignored_paths
from holdfast_component_reconciler.apply.fields import with_live_values
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.apply.watches import Seen, Tracker, Watches
from holdfast_component_reconciler.cluster.targets import Target

_TRIES = 5
# Once a CRD drops a version that managedFields still name, the API server fails every apply.
_REMOVED_VERSION = re.compile(r"convert CR (?:to|from) an invalid group/version: (\S+)")
# No stored object has this version, so an apply that demands it can only create.
_ONLY_IF_ABSENT = "1"

T = TypeVar("T")


@dataclass(frozen=True)
class Applier:
    component: Component
    owner: Owner
    #: Its client stops writing once the Component has changed.
    target: Target
    watches: Watches
    tracker: Tracker
    #: Called with each dependent that has been changed, a reason and a message.
    report: Callable[[ObjectReference, str, str], None]

    @property
    def client(self) -> Client:
        return self.target.client

    @property
    def home(self) -> str | None:
        """The Component's own namespace, if that is in the target cluster."""
        return None if self.target.cluster else self.component.key.namespace

    async def follow(self, item: Item, *, any_version: bool = False) -> Resource | None:
        """The item's resource, which is watched from now on. None if it is not served."""
        find = self.target.mapper.locate if any_version else self.target.mapper.find
        if resource := await find(item.api_version, item.kind):
            self.watches.follow(self.tracker, self.target, resource, item.id)
        return resource

    async def served(self, item: Item) -> Resource | None:
        """Like `follow`, but an APIService whose backend is not up yet serves nothing."""
        try:
            return await self.follow(item)
        except ServerError as error:
            if error.code != 503:
                raise
            return None

    async def read(
        self, resource: Resource, item: Item, *, metadata_only: bool = False
    ) -> Json | None:
        try:
            live = await self.client.find(resource, item.id.key, metadata_only=metadata_only)
        except NotServed:
            self.target.mapper.forget(resource.api_version)
            raise
        self.saw(item, live)
        return live

    def saw(self, item: Item, live: Json | None) -> None:
        self.tracker.seen[item.id] = Seen(live["metadata"].get("resourceVersion") if live else None)

    async def create(self, resource: Resource, manifest: Manifest) -> Json:
        body = _guarded(manifest.body, {"resourceVersion": _ONLY_IF_ABSENT})
        try:
            return await self.client.apply(resource, body, field_manager=OPERATOR)
        except NotFound as error:
            namespace = manifest.item.namespace
            allowed = self.component.spec.missing_namespaces_policy == "Create"
            if not allowed or error.message != f'namespaces "{namespace}" not found':
                raise
        with contextlib.suppress(AlreadyExists):
            await self.client.create(NAMESPACES, {"metadata": {"name": namespace}})
        return await self.client.apply(resource, body, field_manager=OPERATOR)

    async def apply(self, resource: Resource, manifest: Manifest, live: Json) -> Json:
        ignored = ignored_paths(manifest, live)
        override = manifest.item.update_policy == "SsaOverride"
        if managers := drift.taken_over(live, ignored, from_kubectl=override):
            live = await self._patch_metadata(resource, live, {"managedFields": managers})
        body = _guarded(applied_body(manifest, live), _version_of(live))
        try:
            return await self.client.apply(resource, body, field_manager=OPERATOR)
        except ServerError as error:
            if not (removed := _REMOVED_VERSION.search(error.message)):
                raise
        managers = drift.moved_from(removed[1], live)
        await self._patch_metadata(resource, live, {"managedFields": managers})
        raise Conflict(409, "its managedFields have been migrated")

    async def replace(self, resource: Resource, manifest: Manifest, live: Json) -> Json:
        return await self.client.replace(
            resource, replacement(manifest, live), field_manager=OPERATOR
        )

    async def restamp(self, resource: Resource, manifest: Manifest, live: Json) -> Json:
        annotations = {DIGEST: manifest.item.digest, OWNER_ID: self.owner.id}
        stamp = {"labels": {OWNER_ID: self.owner.label}, "annotations": annotations}
        return await self._patch_metadata(resource, live, stamp)

    async def delete(self, resource: Resource, item: Item, live: Json) -> Json | None:
        """Delete exactly what was read. Returns the object while it lingers."""
        metadata = live["metadata"]
        try:
            if "deletionTimestamp" not in metadata:
                reply = await self.client.delete(
                    resource,
                    item.id.key,
                    uid=metadata["uid"],
                    resource_version=metadata["resourceVersion"],
                )
                self.changed(resource, live, "Deleted", "deleted")
                if reply.get("kind") == "Status":  # otherwise the reply is the object
                    self.saw(item, None)
                    return None
                again = await self.read(resource, item, metadata_only=True)
                if again is None or again["metadata"]["uid"] != metadata["uid"]:
                    return None
                live = again
            if await self.unhold(resource, item, live):
                return await self.read(resource, item, metadata_only=True)
        except NotFound:
            return None
        return live

    async def unhold(self, resource: Resource, item: Item, live: Json) -> bool:
        """Remove our finalizer from a CRD or APIService. A nested Component removes its own."""
        entry = entry_of(live, None)
        ours = bool(item.managed_types) and owner_label(live) == self.owner.label
        held = ours and OPERATOR in entry.finalizers
        if held:
            await remove_finalizer(self.client, resource, entry, OPERATOR)
        return held

    def changed(self, resource: Resource, live: Json, reason: str, message: str) -> None:
        self.report(
            ObjectReference(resource, key_of(live), live["metadata"].get("uid", "")),
            reason,
            message,
        )

    async def _patch_metadata(self, resource: Resource, live: Json, metadata: Json) -> Json:
        patch = {"metadata": {**metadata, **_version_of(live)}}
        return await self.client.merge_patch(resource, key_of(live), patch, field_manager=OPERATOR)


@dataclass(frozen=True)
class Applied:
    """What is left after applying or deleting objects."""

    inventory: Inventory
    findings: Findings


#: Stores an inventory before work goes on that a crash must not make the next process undo.
Checkpoint = Callable[[Inventory], Awaitable[None]]


def replacement(manifest: Manifest, live: Json) -> Json:
    finalizers = [
        *live["metadata"].get("finalizers", ()),
        *manifest.body["metadata"].get("finalizers", ()),
    ]
    body = with_live_values(manifest.body, live, ignored_paths(manifest, live))
    own = {name: value for name, value in annotations_of(live).items() if name == IGNORE_FIELDS}
    kept = {
        "finalizers": list(dict.fromkeys(finalizers)),
        "annotations": own | annotations_of(body),
    }
    return _guarded(body, {**_version_of(live), **kept})


async def until_no_conflict(attempt: Callable[[], Awaitable[T]]) -> T | None:
    """Each attempt must read anew. None if the object changed under every one of them."""
    for _ in range(_TRIES):
        with contextlib.suppress(Conflict, AlreadyExists):
            return await attempt()
    return None


def _version_of(live: Json) -> Json:
    return {
        name: live["metadata"][name]
        for name in ("uid", "resourceVersion")
        if name in live["metadata"]
    }


def _guarded(body: Json, metadata: Json) -> Json:
    return {**body, "metadata": {**body["metadata"], **metadata}}
