"""The one place that writes a Component's status and finalizer."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from holdfast_common import Conflict, Key, add_finalizer, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Json, Resource, entry_of, managed_metadata
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_component_reconciler.api.bookkeeping import StoredInventory
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import Superseded
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.status.events import Reporter
from holdfast_component_reconciler.takeover.released_status import read_status

#: etcd takes 1.5 MiB by default. The rest is room for messages and for edits of the spec.
_LARGEST_COMPONENT = 1280 << 10
_MOST_UNREADY_LISTED = 100
_KNOWN_FIELDS = {*Status.__struct_encode_fields__, "inventory"}

T = TypeVar("T")
#: Puts an inventory into the store, or raises.
Offload = Callable[[ObjectReference, Inventory], Awaitable[StoredInventory]]


class StatusWriter:
    """Writes the status for one reconcile, each time guarded by the Component's resourceVersion."""

    def __init__(
        self, client: Client, resource: Resource, obj: Json, reporter: Reporter, offload: Offload
    ) -> None:
        self.entry: Entry[object] = entry_of(obj, None)
        self.reference = ObjectReference(resource, self.entry.key, self.entry.uid)
        #: What the API server has.
        self.stored = read_status(obj)
        self._obj = obj
        #: A status that was sent without a reply saying that it was stored. It may have been.
        self._sent: Status | None = None
        #: Each write starts from what the one before has stored.
        self.lock = asyncio.Lock()
        self._client = client
        self._reporter = reporter
        self._offload = offload

    async def write(
        self, status: Status, timing: Timing, inventory: Inventory | None = None
    ) -> None:
        """Write the status if that is worthwhile. Without an `inventory`, the stored one stays.

        Raises Superseded if the spec has changed, and Conflict if the status is not as known.
        """
        async with self.lock:
            await self._write(status, timing, inventory)

    async def _write(self, status: Status, timing: Timing, inventory: Inventory | None) -> None:
        now, raw = datetime.now(UTC), self._obj.get("status") or {}
        if inventory is None:
            listed, offloaded = raw.get("inventory"), self.stored.stored_inventory
        else:
            listed, offloaded = await self._fit(inventory)
        if offloaded:  # by way of the stored condition, which keeps its lastTransitionTime
            own = (
                condition
                for condition in self.stored.conditions
                if condition.type == "InventoryStored"
            )
            status = status.changed(conditions=(*status.conditions, *own))
        status = status.with_stored_inventory(offloaded, now)
        unchanged = self._sent is None and (listed or None) == (raw.get("inventory") or None)
        if unchanged and not lifecycle.worth_writing(self.stored, status, timing, now):
            return
        # A newer upstream's fields are kept, so that it finds them again if it takes over.
        body = {name: value for name, value in raw.items() if name not in _KNOWN_FIELDS}
        body |= msgspec.to_builtins(status) | ({"inventory": listed} if listed else {})
        before, resource = self.stored, self.reference.resource

        async def put() -> Json:
            self._sent = status
            managed = managed_metadata(self._obj)
            return await self._client.replace_status(resource, self.entry, body, managed)

        self._take(await self._despite_conflicts(put))
        self._sent = None
        self._reporter.status_written(self.reference, before, status)

    async def add_finalizer(self) -> None:
        async with self.lock:
            self.entry = await self._despite_conflicts(
                lambda: add_finalizer(self._client, self.reference.resource, self.entry, OPERATOR)
            )

    async def remove_finalizer(self) -> None:
        self.entry = await self._despite_conflicts(
            lambda: remove_finalizer(self._client, self.reference.resource, self.entry, OPERATOR)
        )

    async def _fit(self, inventory: Inventory) -> tuple[list[Json], StoredInventory | None]:
        """Return the items for the status, and where the whole inventory is if it does not fit."""
        encoded = msgspec.json.encode(list(inventory))
        rest = msgspec.json.encode([self._obj["metadata"], self._obj.get("spec")])
        offloaded = None
        if inventory and len(encoded) + len(rest) > _LARGEST_COMPONENT:
            offloaded = await self._offload(self.reference, inventory)
            unready = (item for item in inventory if not item.done)
            encoded = msgspec.json.encode(list(itertools.islice(unready, _MOST_UNREADY_LISTED)))
        return msgspec.json.decode(encoded), offloaded

    async def _despite_conflicts(self, write: Callable[[], Awaitable[T]]) -> T:
        """Retry a write after a conflict, since new labels or annotations make no status wrong."""
        return await retry_on_conflict(write, functools.partial(self._catch_up, self._sent))

    async def _catch_up(self, unanswered: Status | None) -> None:
        live = await self._client.get(self.reference.resource, self.entry.key)
        entry = entry_of(live, None)
        if (entry.uid, entry.generation) != (self.entry.uid, self.entry.generation):
            raise Superseded
        # A write of ours may have arrived although its reply did not.
        ours, found = (self.stored, self._sent, unanswered), _comparable(read_status(live))
        landed = next((status for status in ours if status and _comparable(status) == found), None)
        if landed is None:
            raise Conflict(409, "someone else has written the status")
        # Only the very write that is being repeated is sure to keep all that has landed.
        is_earlier = landed is unanswered and landed is not self.stored
        if is_earlier or _decisions(landed) != _decisions(self.stored):
            # The reconcile does not know of that status, so its next write could take it back.
            self._reporter.status_written(self.reference, self.stored, landed)
            raise Conflict(409, "a status that got no reply has been stored")
        self._take(live)

    def _take(self, obj: Json) -> None:
        self._obj, self.entry, self.stored = obj, entry_of(obj, None), read_status(obj)


async def renew_timestamps(client: Client, resource: Resource, key: Key, version: str) -> str:
    """Say that a Ready Component has been looked at. Returns its new resourceVersion.

    The guard proves that the status is as it was last written, so it need not be read.
    """
    times = dict.fromkeys(("lastObservedAt", "lastAppliedAt"), timestamp(datetime.now(UTC)))
    patch = {"metadata": {"resourceVersion": version}, "status": times}
    written = await client.merge_patch(
        resource, key, patch, subresource="status", metadata_only=True
    )
    return str(written["metadata"]["resourceVersion"])


def _comparable(status: Status) -> Status:
    """Return the status without the fields that upstream's CRD drops."""
    return status.without_history().changed(last_handled_reconcile_at="")


def _decisions(status: Status) -> object:
    """Return which revision runs, waits or has failed, and when its countdown and pin began."""
    running = status.stored_revision
    return (
        running and (running.number, running.digest),
        status.plan,
        status.rollback,
        status.rejected,
        status.processing_since,
    )
