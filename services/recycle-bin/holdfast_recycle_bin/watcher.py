"""Reading the deletions of one kind from a watch. It keeps a cursor, and no object."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from holdfast_common import KubeError
from holdfast_common.kube.client import OPENED, Client, Selection
from holdfast_common.kube.errors import Expired, NotServed
from holdfast_common.kube.objects import VOLUMES, Json, key_of
from holdfast_recycle_bin.checkpoint import MISSED, Gap
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.deletions import emptied_since
from holdfast_recycle_bin.eviction import share_of
from holdfast_recycle_bin.kinds import Kind
from holdfast_recycle_bin.noise import is_noise
from holdfast_recycle_bin.records import DELETED, TERMINATING, Record
from holdfast_recycle_bin.store import Store

log = structlog.get_logger()

_FIRST_DELAY, _LONGEST_DELAY = 0.05, 10.0
_MOST_OWNERS = 10


@dataclass
class WatchContext:
    """What all watchers share."""

    client: Client
    config: RecycleBinConfiguration
    store: Store
    report_gap: Callable[[Gap], None]
    #: The highest resourceVersion of a deletion in the API server's own storage.
    latest_version: int = 0


class Watcher:
    """Turns the events of one kind into records."""

    def __init__(self, context: WatchContext, kind: Kind, cursor: str, since: float | None) -> None:
        """Begin at `cursor`. All deletions before the time `since` are known, if that is given."""
        self.kind = kind
        self.cursor = cursor
        #: The kind is no longer served. The watcher ends once it has read what is left.
        self.retired = False
        self.streaming = False
        #: Up to when all events have been read.
        self.read_until = since
        self.failure: KubeError | None = None
        self._context = context
        #: The terminating objects whose state has been recorded.
        self._terminating = set[str]()

    async def run(self) -> None:
        delay, is_placed = _FIRST_DELAY, False
        while True:
            began = time.monotonic()
            try:
                if not is_placed:
                    await self._place_cursor()
                    is_placed = True
                await self._watch()
                if self.retired:
                    return
            except Expired:
                self.cursor, is_placed = "", False
            except KubeError as error:
                if self.retired:
                    self._retire(error)
                    return
                self._note_failure(error)
                await asyncio.sleep(error.retry_after)
            delay = _FIRST_DELAY if time.monotonic() - began > 5 else min(2 * delay, _LONGEST_DELAY)
            await asyncio.sleep(delay * random.uniform(0.5, 1))

    async def _place_cursor(self) -> None:
        """Move a cursor that is missing or ahead of the server, as after a restore of etcd."""
        namespace = self._context.config.namespace or None
        current = await self._context.client.current_version(self.kind.resource, namespace)
        comparable = self.cursor.isdecimal() and current.isdecimal() and not self.kind.aggregated
        if not self.cursor or (comparable and int(self.cursor) > int(current)):
            self._report_missed()
            self.cursor, self.read_until = current, time.time()
            self._terminating.clear()

    async def _watch(self) -> None:
        config, resource = self._context.config, self.kind.resource
        selection = Selection(config.namespace or None)
        if config.namespace and not resource.namespaced:
            selection = Selection(fields=f"metadata.name={config.namespace}")
        seconds = math.ceil(config.client.watch_timeout * random.uniform(0.5, 1))
        events = self._context.client.watch(resource, selection, self.cursor, seconds)
        try:
            async with contextlib.aclosing(events):
                async for event, obj in events:
                    if event == OPENED:
                        self.streaming, self.failure = True, None
                        continue
                    if event == "DELETED" or "deletionTimestamp" in obj["metadata"]:
                        await self._context.store.room()
                        self._record(obj, gone=event == "DELETED")
                    self.cursor, self.read_until = obj["metadata"]["resourceVersion"], time.time()
            self.read_until = time.time()
        finally:
            self.streaming = False

    def _record(self, obj: Json, *, gone: bool) -> None:
        """Store an object when it is gone, and also before its finalizers can empty it."""
        context, resource, metadata = self._context, self.kind.resource, obj["metadata"]
        uid = metadata.get("uid", "")
        if gone:
            self._terminating.discard(uid)
        if uid in self._terminating or is_noise(resource, obj) or context.store.is_own(obj):
            return
        if not gone:
            self._terminating.add(uid)
        version = context.latest_version
        if not self.kind.aggregated:
            version = int(metadata["resourceVersion"])
            context.latest_version = max(context.latest_version, version)
        owners = [owner["uid"][:64] for owner in metadata.get("ownerReferences") or ()]
        if resource == VOLUMES and (claim := obj["spec"].get("claimRef", {}).get("uid")):
            owners.append(claim[:64])
        key = key_of(obj)
        record = Record(
            DELETED if gone else TERMINATING,
            uid,
            time.time(),
            api_version=resource.api_version,
            plural=resource.plural,
            kind=resource.kind,
            namespace=key.namespace,
            name=key.name,
            version=version,
            created=metadata.get("creationTimestamp") or "",
            owners=tuple(owners[:_MOST_OWNERS]),
            emptied_since=emptied_since(resource, obj, gone=gone),
        )
        context.store.add(share_of(resource, key), record, obj)

    def _retire(self, error: KubeError) -> None:
        """End after the kind has gone. Unless the last stream had just ended, events are lost."""
        just_read = time.time() - (self.read_until or 0) < 1
        if not (just_read and isinstance(error, NotServed)):
            self._report_missed()

    def _report_missed(self) -> None:
        if self.read_until is not None:
            names = (self.kind.resource.qualified_name,)
            self._context.report_gap(Gap(MISSED, self.read_until, time.time(), names))

    def _note_failure(self, error: KubeError) -> None:
        # A new CRD answers 429 until its storage is ready.
        if str(error) != str(self.failure) and not error.retry_after:
            name = self.kind.resource.qualified_name
            log.warning("cannot watch for deletions", resource=name, error=str(error))
        self.failure, self.read_until = error, self.read_until or time.time()
