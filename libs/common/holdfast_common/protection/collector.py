"""Seeing a collection through: delete, strip, and undo it if a referrer slipped in."""

import asyncio
from collections.abc import Callable

import structlog

from holdfast_common.finalizers import remove_finalizer
from holdfast_common.kube import codec
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import AlreadyExists, ApiError, KubeError, NotFound
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Json, Key, Resource, annotations_of, entry_of
from holdfast_common.protection.binding import Marks, copy_for_restore
from holdfast_common.protection.journal import Collected, Journal, Stage
from holdfast_common.protection.reporter import Reporter
from holdfast_common.protection.rules import ALLOW_DELETE, Rule

log = structlog.get_logger()

#: The API server gives up on a request after a minute, so a delete cannot land later.
LATEST_LANDING = 70.0


class Collector:
    """Deletes a rule's unused objects, and re-creates one that a referrer began to use."""

    def __init__(
        self, client: Client, resource: Resource, rule: Rule, journal: Journal, reporter: Reporter
    ) -> None:
        self._client = client
        # After a lost reply, a second attempt to delete would only report a conflict.
        self._only_once = client.without_retries()
        self._resource = resource
        self._finalizer = rule.finalizer
        self._observer = rule.observer
        self._ledger = journal.records
        self._reporter = reporter

    def unfinished(self) -> set[Key]:
        """Return the keys that a graceful shutdown waits for: all that depend only on us."""
        waiting_for_others = Stage.IN_DOUBT, Stage.HELD, Stage.LINGERING
        return {
            key
            for key, collected in self._ledger.items()
            if collected.stage not in waiting_for_others and not collected.restore_refused
        }

    def age(self, key: Key) -> float | None:
        record = self._ledger.get(key)
        return asyncio.get_running_loop().time() - record.sent_at if record else None

    def absorbs(self, change: Entry[Marks]) -> bool:
        """Tell whether an event only echoes a collection that needs no prompting to go on."""
        record = self._ledger.get(change.key)
        if record is None or record.uid != change.uid:
            return False
        only_ours = change.finalizers in ((), (self._finalizer,))
        return only_ours and record.stage in (Stage.SENT, Stage.DELETED, Stage.GONE)

    async def delete(self, entry: Entry[Marks], last_check: Callable[[], None]) -> Json | None:
        """Delete an object that the journal has stored. Returns what is left of it, if known.

        The guard proves that it is still as cached, and so as stored.
        """
        key, now = entry.key, asyncio.get_running_loop().time()
        record = Collected(entry.uid, entry.resource_version, entry.fields.copy, now)
        earlier = self._ledger.get(key)
        self._ledger[key] = record
        try:
            left = await self._only_once.guarded(last_check).delete(
                self._resource, key, uid=record.uid, resource_version=record.resource_version
            )
        except KubeError as error:
            if not error.maybe_applied:
                del self._ledger[key]
                if earlier:
                    self._ledger[key] = earlier
            raise
        self._note_deleted(key, record)
        return None if left.get("kind") == "Status" else left

    async def advance(self, key: Key, obj: Json | None = None) -> Stage | None:
        """Take the key's collection as far as it goes. Return its stage, or None if it has none."""
        record = self._ledger.get(key)
        if record is None or record.stage is Stage.GONE:
            return record.stage if record else None
        obj = obj or await self._client.find(self._resource, key)
        if obj is not None and obj["metadata"]["uid"] != record.uid:
            obj = None
        if record.stage in (Stage.SENT, Stage.IN_DOUBT) and not self._landed(key, record, obj):
            return None
        if obj is None:
            record.stage = Stage.GONE
            return record.stage
        entry = entry_of(obj, None)
        # An earlier process may never have sent its delete, so this one may be a user's, which
        # has to wait for the referrers. The record stays for one that comes after the release.
        if record.inherited and self._finalizer in entry.finalizers:
            record.stage, record.copy = Stage.HELD, copy_for_restore(obj)
            if annotations_of(obj).get(ALLOW_DELETE) == "true":  # the user is ending it by hand
                del self._ledger[key]
            return None
        if others := [finalizer for finalizer in entry.finalizers if finalizer != self._finalizer]:
            record.copy = copy_for_restore(obj)  # it may be edited while it lingers
        if self._observer:
            self._observer.letting_go(entry.uid)
        try:
            await remove_finalizer(self._client, self._resource, entry, self._finalizer)
        except NotFound:
            others = []
        record.stage = Stage.LINGERING if others else Stage.GONE
        return record.stage

    def resume(self, entry: Entry[Marks]) -> None:
        """Take over an object that lingers since a release without a journal collected it."""
        now = asyncio.get_running_loop().time()
        self._ledger[entry.key] = Collected(
            entry.uid, entry.resource_version, entry.fields.copy, now, Stage.LINGERING
        )

    async def conclude(self, key: Key, holders: list[ObjectReference]) -> None:
        """Close the record of an object that is gone, re-creating it if it has `holders`."""
        if holders:
            await self._restore(key, self._ledger[key], holders)
        del self._ledger[key]

    def _landed(self, key: Key, record: Collected, obj: Json | None) -> bool:
        """Settle whether a delete without an answer was carried out."""
        age = asyncio.get_running_loop().time() - record.sent_at
        if record.stage is Stage.IN_DOUBT and age > LATEST_LANDING:
            del self._ledger[key]  # whoever deletes it from now on is not us
        elif obj is None or "deletionTimestamp" in obj["metadata"]:
            self._note_deleted(key, record)
            return True
        elif obj["metadata"]["resourceVersion"] != record.resource_version:
            del self._ledger[key]  # its precondition can no longer hold
        else:
            record.stage = Stage.IN_DOUBT
        return False

    def _note_deleted(self, key: Key, record: Collected) -> None:
        record.stage = Stage.DELETED
        if not record.inherited:
            self._reporter.collected(ObjectReference(self._resource, key, record.uid))

    async def _restore(self, key: Key, record: Collected, holders: list[ObjectReference]) -> None:
        # Look for it first, since authorization and admission would answer before AlreadyExists.
        created = await self._client.find(self._resource, key, metadata_only=True)
        if created is None:
            created = await self._create(key, record, holders)
        elif not record.restore_sent:
            log.info("not restored: someone else has re-created it")
            return
        if created is not None:
            subject = ObjectReference(self._resource, key, created["metadata"]["uid"])
            self._reporter.restored(subject, holders)

    async def _create(
        self, key: Key, record: Collected, holders: list[ObjectReference]
    ) -> Json | None:
        subject = ObjectReference(self._resource, key, record.uid)
        if not record.copy:
            self._reporter.restore_failed(subject, holders, KubeError("it is nested too deeply"))
            return None
        body = codec.decode(record.copy, lossy=True)
        body |= {"apiVersion": self._resource.api_version, "kind": self._resource.kind}
        body["metadata"]["finalizers"] = [self._finalizer]
        try:
            return await self._client.create(self._resource, body)
        except KubeError as error:
            record.restore_sent |= error.maybe_applied
            if isinstance(error, ApiError) and not error.transient:
                if isinstance(error, NotFound) or error.namespace_terminating:
                    log.info("not restored: its namespace is being deleted")
                    return None
                if not isinstance(error, AlreadyExists):
                    record.restore_refused = True
                    self._reporter.restore_failed(subject, holders, error)
            raise
