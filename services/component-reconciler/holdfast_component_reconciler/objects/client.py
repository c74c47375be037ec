"""Reading and writing one dependent at a time. Every write is guarded by what was read."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from holdfast_common import Key, NotFound, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import AlreadyExists, Forbidden, NotServed, ServerError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import (
    NAMESPACES,
    Json,
    Resource,
    annotations_of,
    entry_of,
    key_of,
)
from holdfast_component_reconciler.api.inventory import (
    COMPONENT,
    SCHEDULED,
    Inventory,
    Item,
    Owner,
    owner_label,
)
from holdfast_component_reconciler.api.names import (
    DIGEST,
    LEFT_BEHIND,
    OPERATOR,
    OWNER_ID,
    UNFINISHED_INSTALL,
)
from holdfast_component_reconciler.api.result import Findings
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.health import kstatus
from holdfast_component_reconciler.health.evaluator import HealthChecks
from holdfast_component_reconciler.health.kstatus import Health
from holdfast_component_reconciler.objects import writes
from holdfast_component_reconciler.objects.context import RemovalContext
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.removal import Occasion, Terms
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.watch.dependents import Seen, Tracker, Watches

_STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass", False)
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


@dataclass(frozen=True)
class ObjectClient:
    """Reads, writes and assesses one Component's objects in its target cluster."""

    component: Component
    owner: Owner
    #: Its client stops writing once the Component has changed.
    target: Target
    watches: Watches
    tracker: Tracker
    #: Called with each dependent that has been changed, a reason and a message.
    report: Callable[[ObjectReference, str, str], None]
    checks: HealthChecks
    context: RemovalContext
    #: Gives the terms for a removal. They change with the status, as when a plan is approved.
    terms: Callable[[Occasion], Terms]
    #: None while the revision, and so which values are secret, is not known.
    redactor: Redactor | None = None
    # A rollback is under way, so what holds data is neither pruned nor set back.
    rolling_back: bool = False

    @property
    def client(self) -> Client:
        return self.target.client

    def is_itself(self, item: Item) -> bool:
        """Tell whether it is the Component itself, as for a root that its own source has."""
        return item.id == (*COMPONENT, *self.component.key) and not self.component.spec.kube_config

    async def assess(self, item: Item, live: Json) -> Health:
        if self.is_itself(item):
            return kstatus.CURRENT
        return kstatus.assess(live, self.redactor, await self.checks.verdict(item.id, live))

    async def explain(self, item: Item, health: Health) -> Health:
        """Add the Pods' reason to a health. It may change while the object itself does not."""
        if not health.workload or not self.redactor:
            return health
        pods, key = self.watches.pods, self.tracker.key
        # After a restart, the message must not lose its reason and then find it again.
        inherited = item.status == "InProgress" and item.phase != SCHEDULED
        overdue = health.status == "Failed" or (
            inherited and not pods.waits_for(key, self.target, item.id)
        )
        reason = await pods.reason(key, self.target, item.id, health.workload, overdue=overdue)
        return kstatus.with_reason(health, reason, self.redactor)

    def masked(self, text: str) -> str:
        return self.redactor(text) if self.redactor else text

    async def follow(self, item: Item, *, any_version: bool = False) -> Resource | None:
        """Watch the item from now on, and return its resource, or None if that is not served."""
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
        try:
            return await writes.create(self.client, resource, manifest)
        except NotFound as error:
            namespace = manifest.item.namespace
            allowed = self.component.spec.missing_namespaces_policy == "Create"
            if not allowed or error.message != f'namespaces "{namespace}" not found':
                raise
        with contextlib.suppress(AlreadyExists):
            await self.client.create(NAMESPACES, {"metadata": {"name": namespace}})
        return await writes.create(self.client, resource, manifest)

    async def stamp(self, resource: Resource, live: Json, owner: Owner, digest: str = "") -> Json:
        annotations = {OWNER_ID: owner.id, **({DIGEST: digest} if digest else {})}
        stamp = {"labels": {OWNER_ID: owner.label}, "annotations": annotations}
        return await writes.patch(self.client, resource, live, {"metadata": stamp})

    async def take_back(self, resource: Resource, live: Json) -> Json:
        """Remove the label of an object that was left behind, since it is in use again."""
        marks = {"labels": {LEFT_BEHIND: None}, "annotations": {UNFINISHED_INSTALL: None}}
        return await writes.patch(self.client, resource, live, {"metadata": marks})

    async def awaits_consumer(self, claim: Json) -> bool:
        """Tell whether the unbound claim's class binds it only once a Pod uses it."""
        name = claim["spec"].get("storageClassName")
        if not name or claim["spec"].get("volumeName") or _SELECTED_NODE in annotations_of(claim):
            return False
        # Few tenants may read StorageClasses, and the answer tells them nothing but this.
        client = self.client.impersonating("")
        with contextlib.suppress(Forbidden):
            found = await client.find(_STORAGE_CLASSES, Key("", name)) or {}
            return bool(found.get("volumeBindingMode") == "WaitForFirstConsumer")
        return False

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


@dataclass(frozen=True)
class Applied:
    """What is left after applying or deleting objects."""

    inventory: Inventory
    findings: Findings


#: Stores an inventory before work goes on that a crash must not make the next process undo.
Checkpoint = Callable[[Inventory], Awaitable[None]]
