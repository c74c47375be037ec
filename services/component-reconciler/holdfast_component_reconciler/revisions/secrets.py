"""Blobs as immutable Secrets in their Component's namespace."""

import contextlib
import hashlib
from collections.abc import Callable, Collection
from datetime import UTC, datetime

from holdfast_common import Key, NotFound, add_finalizer, remove_finalizer
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import AlreadyExists
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import SECRETS, Entry, Json, annotations_of, entry_of, key_of
from holdfast_common.kube.parts import part_of, read_parts, secret_of, split
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_component_reconciler.api.names import (
    INVENTORY_FINALIZER,
    LEFT_BEHIND,
    REVISION_TYPE,
    SAVED_AT,
    SAVED_STATUS,
    STORED_FOR,
    STORES,
)
from holdfast_component_reconciler.api.revision import Blob
from holdfast_component_reconciler.revisions.blobs import blob_of

_PREFIX = "holdfast."


def component_of(secret: Json) -> str:
    """Return the name of the Component that a Secret stores something for, or "" if none."""
    metadata = secret["metadata"]
    ours = metadata["name"].startswith(_PREFIX) and STORES in (metadata.get("labels") or ())
    return str(annotations_of(secret).get(STORED_FOR, "")) if ours else ""


def _stem(component: Key, digest: str) -> str:
    """Name a blob's Secrets. The hash covers the Component's whole name, which may not fit."""
    unique = hashlib.sha256(f"{component.name}/{digest}".encode()).hexdigest()[:16]
    return f"{_PREFIX}{component.name[:200].rstrip('.-')}.{unique}"


def _parts(component: Key, blob: Blob) -> dict[Key, bytes]:
    return split(Key(component.namespace, _stem(component, blob.digest)), blob.data)


def _first_part(component: Key, digest: str) -> Key:
    return Key(component.namespace, f"{_stem(component, digest)}.0")


def _owned_by(component: ObjectReference) -> Json:
    """Build the patch of a Secret's metadata that makes it the Component's."""
    resource, (_, name), uid = component
    owner = {"apiVersion": resource.api_version, "kind": resource.kind, "name": name, "uid": uid}
    return {"ownerReferences": [owner], "labels": {LEFT_BEHIND: None}}


class BlobSecrets:
    """Reads, writes and sweeps the Secrets that hold blobs."""

    def __init__(self, client: Client, watched: Informer[str] | None = None) -> None:
        """Set up the access. `watched` caches `component_of` each Secret, which sweeps need."""
        #: Called with a Component whose Secret is being deleted by someone else.
        self.on_loss: list[Callable[[Key], None]] = []
        self._client = client
        self._watched = watched
        #: By Component, the Secrets that we wrote or verified. Being immutable, they stay good.
        self._good: dict[Key, dict[Key, Entry[str]]] = {}
        #: Of those Secrets: a hash of the status that each has saved, and its owner's UID.
        self._saved: dict[Key, dict[Key, tuple[int, str]]] = {}
        self._index = None
        if watched:
            self._index = watched.cache.add_index(
                lambda entry: [Key(entry.key.namespace, entry.fields)] if entry.fields else []
            )
            watched.on_change.append(self._changed)

    def with_terminating_secrets(self) -> list[Key]:
        """List the Components that may have gone without removing their Secrets' finalizers."""
        index = self._index
        if index is None:
            return []
        return [key for key in index.terms() if any(entry.terminating for entry in index.find(key))]

    def shows_none_of(self, component: Key) -> bool:
        """Tell whether a healthy watch has seen no Secret of the Component."""
        watch = self._watched
        seen = watch and watch.synced.is_set() and not watch.failure
        return bool(seen and self._index and not self._index.find(component))

    async def read(self, component: Key, digest: str) -> Blob | None:
        """Read a blob, or return None if a part is missing or has been changed."""
        secrets = await read_parts(self._client, Key(component.namespace, _stem(component, digest)))
        if (blob := blob_of(b"".join(map(part_of, secrets)))).digest != digest:
            return None
        for secret in secrets:
            self._note(component, secret)
        return blob

    async def create(self, component: ObjectReference, blob: Blob, role: str) -> None:
        needed = blob.needed
        for key, data in _parts(component.key, blob).items():
            try:
                await self._create(component, key, data, role, needed)
            except AlreadyExists:
                await self._ensure(component, key, data, role, needed)

    async def ensure(self, component: ObjectReference, blob: Blob, role: str) -> None:
        """Put back the parts that are missing or wrong. Costs nothing while the watch shows all."""
        needed = blob.needed
        for key, data in _parts(component.key, blob).items():
            good = self._good.get(component.key, {}).get(key)
            cached = self._watched.cache.get(key) if self._watched else None
            intact = good and cached and good.uid == cached.uid
            if not intact or (needed and cached and not cached.finalizers):
                await self._ensure(component, key, data, role, needed)

    async def sweep(self, component: Key, keep: Collection[str]) -> None:
        """Delete the Component's Secrets, except those of the blobs with these digests."""
        stems = {_stem(component, digest) for digest in keep}
        good = self._good.get(component, {})
        cached = self._index.find(component) if self._index else []
        for key, entry in (good | {entry.key: entry for entry in cached}).items():
            if key.name.rpartition(".")[0] not in stems:
                await self._delete(component, entry)

    async def sweep_gone(self, component: Key) -> None:
        """Delete a gone Component's Secrets. Those that a restore has brought back wait for it."""
        good = self._good.get(component, {})
        cached = self._index.find(component) if self._index else []
        for entry in (good | {entry.key: entry for entry in cached if entry.terminating}).values():
            await self._delete(component, entry)

    async def save_status(self, component: ObjectReference, digest: str, text: str) -> None:
        """Annotate the blob's first Secret, which a backup then has. Writes only what is new."""
        key = _first_part(component.key, digest)
        known = self._saved.get(component.key, {}).get(key)
        if known and known != (hash(text), component.uid):
            annotations = {SAVED_STATUS: text, SAVED_AT: f"{datetime.now(UTC):%FT%T.%fZ}"}
            await self._patch(
                component.key, key, _owned_by(component) | {"annotations": annotations}
            )

    async def saved_status(self, component: Key, *, thorough: bool) -> str:
        """Read the newest saved status. Unless `thorough`, the watch may say there is none."""
        if not thorough and self.shows_none_of(component):
            return ""
        saved = (annotations_of(secret) for secret in await self._listed(component))
        newest = max(saved, key=lambda annotations: annotations.get(SAVED_AT, ""), default={})
        return str(newest.get(SAVED_STATUS, ""))

    async def take_back(self, component: ObjectReference) -> None:
        """Make the Secrets of an earlier Component of this name the present one's."""
        for secret in await self._listed(component.key):
            await self._patch(component.key, key_of(secret), _owned_by(component))

    async def leave_behind(self, component: Key) -> None:
        """Let the Secrets outlive their Component, for a later one of its name."""
        for secret in await self._listed(component):
            with contextlib.suppress(NotFound):
                await remove_finalizer(
                    self._client, SECRETS, entry_of(secret, None), INVENTORY_FINALIZER
                )
            freed = {"ownerReferences": None, "labels": {LEFT_BEHIND: "true"}}
            await self._patch(component, key_of(secret), freed)
        self.forget(component)

    async def is_disowned(self, component: Key, digest: str) -> bool:
        """Tell whether the blob has lost its owner reference, as after `--cascade=orphan`."""
        key = _first_part(component, digest)
        secret = await self._client.find(SECRETS, key, metadata_only=True)
        return bool(secret and not secret["metadata"].get("ownerReferences"))

    def forget(self, component: Key) -> None:
        self._good.pop(component, None)
        self._saved.pop(component, None)

    async def _listed(self, component: Key) -> list[Json]:
        selection = Selection(component.namespace, STORES, metadata_only=True)
        listed = self._client.items(SECRETS, selection)
        return [secret async for secret in listed if component_of(secret) == component.name]

    async def _patch(self, component: Key, key: Key, metadata: Json) -> None:
        with contextlib.suppress(NotFound):
            patch = {"metadata": metadata}
            secret = await self._client.merge_patch(SECRETS, key, patch, metadata_only=True)
            # Another Secret that has taken its name has not been verified.
            if (good := self._good.get(component, {}).get(key)) and good.uid == secret["metadata"][
                "uid"
            ]:
                self._note(component, secret)

    async def _ensure(
        self, component: ObjectReference, key: Key, data: bytes, role: str, needed: bool
    ) -> None:
        found = await self._client.find(SECRETS, key)
        if found and part_of(found) == data:
            entry = entry_of(found, None)
            if needed and not entry.terminating:  # `holdfast release` removes it
                await add_finalizer(self._client, SECRETS, entry, INVENTORY_FINALIZER)
            self._note(component.key, found)
            return
        if found:
            await self._delete(component.key, entry_of(found, ""))
        await self._create(component, key, data, role, needed)

    async def _create(
        self, component: ObjectReference, key: Key, data: bytes, role: str, needed: bool
    ) -> None:
        metadata = {
            **key._asdict(),
            "labels": {STORES: role},
            "annotations": {STORED_FOR: component.key.name},
            "ownerReferences": _owned_by(component)["ownerReferences"],
            # The deletion of a namespace would take it before its Component is done.
            "finalizers": [INVENTORY_FINALIZER] if needed else [],
        }
        secret = secret_of(metadata, REVISION_TYPE, data) | {"immutable": True}
        self._note(component.key, await self._client.create(SECRETS, secret))

    async def _delete(self, component: Key, entry: Entry[object]) -> None:
        for known in (self._good, self._saved):
            known.get(component, {}).pop(entry.key, None)

        async def read_again() -> None:
            nonlocal entry
            live = entry_of(await self._client.get(SECRETS, entry.key, metadata_only=True), None)
            if live.uid != entry.uid:
                raise NotFound(404, "another Secret has taken its name")
            entry = live

        with contextlib.suppress(NotFound):
            await retry_on_conflict(lambda: self._release_and_delete(entry), read_again)

    async def _release_and_delete(self, entry: Entry[object]) -> None:
        entry = await remove_finalizer(self._client, SECRETS, entry, INVENTORY_FINALIZER)
        if not entry.terminating:
            await self._client.delete(
                SECRETS, entry.key, uid=entry.uid, resource_version=entry.resource_version
            )

    def _note(self, component: Key, secret: Json) -> None:
        entry = entry_of(secret, component.name)
        self._good.setdefault(component, {})[entry.key] = entry
        owners = secret["metadata"].get("ownerReferences") or [{"uid": ""}]
        saved = hash(annotations_of(secret).get(SAVED_STATUS, "")), owners[0]["uid"]
        self._saved.setdefault(component, {})[entry.key] = saved

    def _changed(self, old: Entry[str] | None, new: Entry[str] | None) -> None:
        if not old or not old.fields:
            return
        component = Key(old.key.namespace, old.fields)
        gone = new is None and old.key in self._good.get(component, ())
        if gone or (new and new.terminating and not old.terminating):
            for listener in self.on_loss:
                listener(component)
