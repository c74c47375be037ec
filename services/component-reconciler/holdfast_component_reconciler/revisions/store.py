"""Saving and loading revisions, and inventories that are too large for the status.

The status vouches for each by its digest. What does not match that digest counts as lost.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import structlog

from holdfast_common import ApiError, Conflict, Key
from holdfast_common.concurrency import in_thread
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.api.bookkeeping import StoredInventory
from holdfast_component_reconciler.api.inventory import Id, Inventory, Item, id_of
from holdfast_component_reconciler.api.revision import Blob, Content, Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error
from holdfast_component_reconciler.redaction.redactor import HIDDEN, Redactor
from holdfast_component_reconciler.revisions.blobs import BlobCache, pack, unpack
from holdfast_component_reconciler.revisions.saved_status import SavedStatus
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.takeover.released_status import read_status

log = structlog.get_logger()

_REVISION, _INVENTORY = "revision", "inventory"
_FEW = 100  # encoding more items than these is worth a thread
_ENCODED = re.compile(r"[A-Za-z0-9+/]{40,}=*")

T = TypeVar("T")


class InventoryLost(ComponentError):
    """The status vouches for an inventory that the store does not have."""


class InventoryRefused(ComponentError):
    """An inventory fits neither the status nor the store."""


class RevisionStore:
    """Stores revisions and large inventories in Secrets, with a cache in memory."""

    def __init__(self, secrets: BlobSecrets | None, cache: BlobCache) -> None:
        """Set up the store. Without `secrets`, it can load only what is in the cache."""
        self._secrets = secrets
        self._cache = cache

    async def load(self, component: Key, status: Status) -> Revision | None:
        """Load the running revision, or return None if there is none or it is lost."""
        running = status.stored_revision
        return await self.load_number(component, status, running.number) if running else None

    async def load_number(self, component: Key, status: Status, number: int) -> Revision | None:
        """Load the running revision, a pending plan's or one of the history, or None if lost."""
        if not (digest := status.digest_of_revision(number)):
            return None
        try:
            blob = await self._read(component, digest, _slot(digest))
        except Forbidden:
            return None
        if not blob:
            return None
        content = await unpack(blob, Content)
        if content.has_delete_hooks and not blob.needed:
            self._cache.put(component, _slot(digest), blob := blob._replace(needed=True))
        return Revision(number, content, blob)

    async def propose(self, component: Component, number: int, content: Content) -> Revision:
        """Keep a new render in memory, so that a retry of what follows need not repeat it."""
        blob = (await pack(content))._replace(needed=content.has_delete_hooks)
        self._cache.put(component.key, component.uid, blob)
        return Revision(number, content, blob)

    async def proposed(self, component: Component, number: int) -> Revision | None:
        blob = self._cache.get(component.key, component.uid)
        return Revision(number, await unpack(blob, Content), blob) if blob else None

    async def save(self, component: ObjectReference, revision: Revision, status: Status) -> str:
        """Store a revision. If the API server refuses, return why and keep it in memory only."""
        blob = revision.blob
        new = blob.digest not in _vouched_for(status)
        refusal = await self._write(component, blob, _REVISION, new=new)
        self._cache.put(component.key, _slot(blob.digest), blob)
        return refusal

    def withdraw_proposal(self, component: ObjectReference) -> None:
        self._cache.drop(component.key, [component.uid])

    async def restore(self, component: ObjectReference, status: Status) -> str | None:
        """Put lost Secrets back from memory. Returns as `save` does; None without a copy."""
        inventory, revision = status.stored_inventory, status.stored_revision
        if inventory and (blob := self._cache.find(component.key, inventory.digest)):
            await self._write(component, blob, _INVENTORY, new=False)
        refusals = {
            digest: await self._write(component, blob, _REVISION, new=False)
            for digest in _in_use(status)
            if (blob := self._cache.find(component.key, digest))
        }
        return refusals.get(revision.digest) if revision else None

    async def load_inventory(self, obj: Json) -> Inventory:
        """Load a Component's inventory from its status or the store. Raises InventoryLost."""
        if not (stored := read_status(obj).stored_inventory):
            return Inventory.parse((obj.get("status") or {}).get("inventory"))
        return await self.load_stored_inventory(key_of(obj), stored)

    async def load_stored_inventory(self, component: Key, stored: StoredInventory) -> Inventory:
        """Load an inventory that was too large for the status. Raises InventoryLost."""
        why = "its Secrets are gone or were changed"
        try:
            if blob := await self._read(component, stored.digest, _INVENTORY):
                return Inventory(await unpack(blob, list[Item]))
        except Forbidden as error:
            why = str(error)
        raise InventoryLost(f"the inventory of {stored.size} objects cannot be read: {why}")

    async def save_inventory(
        self, component: ObjectReference, inventory: Inventory
    ) -> StoredInventory:
        blob = (await pack(list(inventory)))._replace(needed=True)
        known = self._cache.find(component.key, blob.digest)
        if refusal := await self._write(component, blob, _INVENTORY, new=not known):
            raise InventoryRefused(
                f"the inventory of {len(inventory)} objects is too large for the status, "
                f"and cannot be stored: {refusal}"
            )
        self._cache.put(component.key, _INVENTORY, blob)
        return StoredInventory(len(inventory), blob.digest)

    async def sweep(self, component: Key, status: Status) -> None:
        """Delete the Secrets that `status`, which must be the API server's, does not vouch for."""
        revision, inventory = status.stored_revision, status.stored_inventory
        refusal = revision.refusal if revision else ""
        keep = _vouched_for(status) | ({inventory.digest} if inventory else set())
        spare = {role for role in self._cache.roles(component) if role.startswith(_slot(""))}
        self._cache.drop(component, spare.difference(map(_slot, _in_use(status))))
        if not refusal and not status.plan:  # a waiting plan's Secrets may have been refused too
            self._cache.irreplaceable.discard(component)
        await self._unless_refused(lambda secrets: secrets.sweep(component, keep))

    async def sweep_gone(self, component: Key) -> None:
        """Delete the Secrets of a Component that has gone, perhaps by losing its finalizer."""
        await self._unless_refused(lambda secrets: secrets.sweep_gone(component))

    async def save_status(self, component: ObjectReference, saved: SavedStatus) -> None:
        """Save the status with the running revision or, before the first, with the pending plan."""
        if digests := _in_use(saved.status):
            text = await in_thread(saved.encode) if len(saved.inventory) > _FEW else saved.encode()
            await self._unless_refused(lambda s: s.save_status(component, digests[0], text))

    async def saved_status(self, component: Key, *, thorough: bool) -> SavedStatus | None:
        """Load what an earlier Component of this name has saved. `thorough` trusts no watch."""
        text = await self._unless_refused(lambda s: s.saved_status(component, thorough=thorough))
        return SavedStatus.decode(text) if text else None

    async def take_back(self, component: ObjectReference) -> None:
        await self._unless_refused(lambda secrets: secrets.take_back(component))

    async def leave_behind(self, component: Key) -> None:
        await self._unless_refused(lambda secrets: secrets.leave_behind(component))

    async def is_disowned(self, component: Key, status: Status) -> bool:
        """Tell whether the garbage collector has orphaned the running revision's Secrets."""
        if not (running := status.stored_revision) or not running.digest:
            return False
        return bool(await self._unless_refused(lambda s: s.is_disowned(component, running.digest)))

    async def content_with(self, component: Key, status: Status, id_: Id) -> Content | None:
        """Return the content of the newest stored revision that has the object."""
        async for content in self.contents(component, status):
            if any(id_of(rendered.body, content.namespace) == id_ for rendered in content.objects):
                return content
        return None

    async def contents(self, component: Key, status: Status) -> AsyncIterator[Content]:
        """Yield the running revision's content, and then the history's from the newest on."""
        running = status.stored_revision
        numbers = [
            *([running.number] if running else []),
            *(entry.revision for entry in status.history),
        ]
        for number in dict.fromkeys(numbers):
            if revision := await self.load_number(component, status, number):
                yield revision.content

    async def _unless_refused(self, use: Callable[[BlobSecrets], Awaitable[T]]) -> T | None:
        """Use the Secrets, but only log a refusal: deploying and deleting go on without them."""
        try:
            return await use(self._secrets) if self._secrets else None
        except ApiError as error:
            if not _is_refusal(error):
                raise
            log.info("the store has refused a request", error=_retold(error))
            return None

    def forget(self, component: Key) -> None:
        self._cache.forget(component)
        if self._secrets:
            self._secrets.forget(component)

    async def _read(self, component: Key, digest: str, role: str) -> Blob | None:
        blob = self._cache.find(component, digest)
        if not blob and self._secrets and (blob := await self._secrets.read(component, digest)):
            self._cache.put(component, role, blob := blob._replace(needed=role == _INVENTORY))
        return blob

    async def _write(self, component: ObjectReference, blob: Blob, role: str, *, new: bool) -> str:
        refusal = ""
        try:
            if self._secrets:
                await (self._secrets.create if new else self._secrets.ensure)(component, blob, role)
        except ApiError as error:
            if not _is_refusal(error):
                raise
            refusal = _retold(error)
        if role == _REVISION and refusal:
            self._cache.irreplaceable.add(component.key)
        return refusal


def uncached_store(client: Client | None) -> RevisionStore:
    """Make a store for reading, which keeps nothing for long. Without a client it is empty."""
    return RevisionStore(BlobSecrets(client) if client else None, BlobCache(0))


def _slot(digest: str) -> str:
    """Name a revision's role in the cache, which may hold several of one Component."""
    return f"{_REVISION}/{digest}"


def _vouched_for(status: Status) -> set[str]:
    return {*_in_use(status), *(entry.digest for entry in status.history)}


def _in_use(status: Status) -> list[str]:
    """List the digests of the revisions that are worth their memory, the running one first."""
    numbers = [
        status.stored_revision.number if status.stored_revision else 0,
        status.plan.revision if status.plan else 0,
        status.last_ready_revision,
        status.rollback.replaces if status.rollback else 0,
    ]
    return list(dict.fromkeys(filter(None, map(status.digest_of_revision, numbers))))


def _retold(error: ApiError) -> str:
    """Word a refusal without base64 text.

    A webhook may quote the Secret, whose content is compressed, so no value would be noticed.
    """
    return sanitize_api_error(ApiError(error.code, _ENCODED.sub(HIDDEN, error.message)), Redactor())


def _is_refusal(error: ApiError) -> bool:
    """Tell a refusal from a passing fault.

    A webhook that is down counts as a refusal, since it may be one that we have to deploy.
    """
    return (
        not (error.transient or isinstance(error, Conflict)) or "calling webhook" in error.message
    )
