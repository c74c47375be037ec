"""List, then watch, for ever: keeps a cache current and reports each change."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable
from typing import Generic

import structlog

from holdfast_common.kube.cache import Cache
from holdfast_common.kube.client import EVERYTHING, OPENED, Client, Selection
from holdfast_common.kube.errors import Expired, Forbidden, KubeError, NoReply, NotServed
from holdfast_common.kube.objects import (
    LAST_APPLIED,
    Entry,
    Fields,
    Json,
    Key,
    Resource,
    annotations_of,
    entry_of,
    key_of,
)

log = structlog.get_logger()

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 10.0
_SHORTEST_HEALTHY_WATCH = 0.9
#: An API server that has just started answers 403 until it has read the roles.
_BRIEF_REFUSAL = 3.0


class Informer(Generic[Fields]):
    """Caches, for each object, only what `fields_of` picks from it.

    `fields_of` must accept any object that the API server does. Listeners run after the cache
    has changed, and must not block. The first list is a baseline: it calls `on_sync` only.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        fields_of: Callable[[Json], Fields],
        selection: Selection = EVERYTHING,
        *,
        watch_timeout: float = 60.0,
        best_effort: bool = False,
        monitored: bool = True,
    ) -> None:
        """Prepare to watch `resource`.

        One of many watches of the same resource is not `monitored`: they would share a gauge.
        """
        self.resource = resource
        #: The service works without it, so being forbidden or not served is no alarm.
        self.best_effort = best_effort
        self.cache: Cache[Fields] = Cache()
        self.synced = asyncio.Event()
        #: The resourceVersion of the first list.
        self.first_version = ""
        #: Set once the first list has succeeded or failed.
        self.tried = asyncio.Event()
        #: The latest failure and the time of the first in its row, until the next success.
        self.failure: KubeError | None = None
        self.failing_since = 0.0
        self.on_change: list[Callable[[Entry[Fields] | None, Entry[Fields] | None], None]] = []
        #: Called with each whole object that is listed or changes, before it is cached.
        self.on_object: list[Callable[[Json], None]] = []
        #: For listeners that only need to know which object changed.
        self.on_key: list[Callable[[Key], None]] = []
        self.on_sync: list[Callable[[], None]] = []
        self.on_not_served: list[Callable[[], None]] = []
        self.on_failure: list[Callable[[KubeError], None]] = []
        #: Called once in each unbroken row of 403 answers that is more than brief.
        self.on_forbidden: list[Callable[[], None]] = []
        self._monitored = monitored
        self._client = client
        self._fields_of = fields_of
        self._selection = selection
        self._watch_timeout = watch_timeout
        self._cursor: str | None = None
        self._delay = 0.0
        self._refusal_counts_at = math.inf
        self._last_contact = 0.0
        self._metrics = client.transport.metrics

    async def run(self) -> None:
        self._note_contact()
        # Create each series now, so that `rate` sees its first increase.
        for reason in ("expired", "stalled", "error"):
            self._metrics.watch_failures.labels(self.resource.qualified_name, reason)
        try:
            while True:
                retry_after = 0.0
                try:
                    if self._cursor is None:
                        self._cursor = await self._list()
                    await self._watch(self._cursor)
                except KubeError as error:
                    self._note_failure(error)
                    retry_after = error.retry_after
                await asyncio.sleep(retry_after + self._delay * random.uniform(0.5, 1))
                self._delay = min(max(self._delay * 2, _FIRST_DELAY), _LONGEST_DELAY)
        finally:
            self._forget_contact()  # a watch that was stopped on purpose must not look stalled

    def list_again(self) -> None:
        """Make the next try begin with a list. This is meant for listeners to failures."""
        self._cursor = None

    async def _list(self) -> str:
        listed: dict[Key, Entry[Fields]] = {}
        cursor = ""
        async for page in self._client.pages(self.resource, self._selection):
            cursor = page["metadata"]["resourceVersion"]
            for obj in page["items"]:
                entry = self._entry(obj)
                known = self.cache.get(entry.key)
                if known == entry:
                    # Reuse the cached entry, or a relist would hold every object twice.
                    entry = known
                listed[entry.key] = entry
        gone = self.cache.keys() - listed.keys()
        changes = [(self.cache.put(key, None), None) for key in gone] + [
            (self.cache.put(key, entry), entry)
            for key, entry in listed.items()
            if self.cache.get(key) is not entry
        ]
        self._note_contact()
        if self.synced.is_set():
            for old, new in changes:
                self._announce(old, new)
        else:
            self.failure, self.first_version = None, cursor
            self.synced.set()
            self.tried.set()
            for listener in self.on_sync:
                listener()
        return cursor

    async def _watch(self, cursor: str) -> None:
        loop = asyncio.get_running_loop()
        seconds = math.ceil(self._watch_timeout * random.uniform(0.5, 1))
        stays_open = None
        events = self._client.watch(self.resource, self._selection, cursor, seconds)
        try:
            async with contextlib.aclosing(events):
                async for kind, obj in events:
                    if kind == OPENED:
                        # A quiet resource sends nothing, so a stream that stays open has to count.
                        stays_open = loop.call_later(_SHORTEST_HEALTHY_WATCH, self._note_open)
                        continue
                    self._note_contact()
                    self.failure = None
                    if kind != "BOOKMARK":
                        new = None if kind == "DELETED" else self._entry(obj)
                        self._announce(self.cache.put(key_of(obj), new), new)
                    self._cursor = obj["metadata"]["resourceVersion"]
            self._note_contact()
            self.failure = None
        finally:
            if stays_open:
                stays_open.cancel()

    def _note_open(self) -> None:
        self._delay = 0.0
        if not _is_stall(self.failure):  # a stalled stream stays open too
            self.failure = None

    def _entry(self, obj: Json) -> Entry[Fields]:
        for listener in self.on_object:
            listener(obj)
        metadata = obj["metadata"]
        metadata.pop("managedFields", None)
        # This annotation repeats the whole object, even a Secret's values in a metadata-only
        # answer.
        annotations_of(obj).pop(LAST_APPLIED, None)
        return entry_of(obj, self._fields_of(obj))

    def _announce(self, old: Entry[Fields] | None, new: Entry[Fields] | None) -> None:
        if old is not None and new is not None and old.uid != new.uid:
            self._announce(old, None)
            self._announce(None, new)
        elif changed := new or old:
            for listener in self.on_change:
                listener(old, new)
            for key_listener in self.on_key:
                key_listener(changed.key)

    def _note_contact(self) -> None:
        if self._monitored and (now := time.time()) // 1 != self._last_contact // 1:
            self._metrics.watch_contact.labels(self.resource.qualified_name).set(now)
            self._last_contact = now  # once a second will do, also in a flood of events

    def _forget_contact(self) -> None:
        if self._monitored:
            self._metrics.watch_contact.remove(self.resource.qualified_name)
            self._last_contact = 0.0

    def _note_failure(self, error: KubeError) -> None:
        name = self.resource.qualified_name
        if isinstance(error, Expired):
            self._cursor = None
            self._metrics.watch_failures.labels(name, "expired").inc()
            log.info("watch expired; listing again", resource=name)
            return
        tolerated = self.best_effort and isinstance(error, Forbidden | NotServed)
        if tolerated:
            self._forget_contact()
        else:
            self._metrics.watch_failures.labels(
                name, "stalled" if _is_stall(error) else "error"
            ).inc()
        # A just-created CRD answers 429 until its storage is ready.
        routine = tolerated or (error.retry_after and self.failure is None)
        report = log.debug if routine else log.warning
        report("list or watch failed", resource=name, error=str(error))
        now = asyncio.get_running_loop().time()
        if self.failure is None:
            self.failing_since = now
        if not isinstance(self.failure, Forbidden):
            self._refusal_counts_at = now + _BRIEF_REFUSAL
        self.failure = error
        self.tried.set()
        for failure_listener in self.on_failure:
            failure_listener(error)
        if isinstance(error, Forbidden) and now >= self._refusal_counts_at:
            self._refusal_counts_at = math.inf
            for listener in self.on_forbidden:
                listener()
        if isinstance(error, NotServed):
            self._cursor = None
            for listener in self.on_not_served:
                listener()


def _is_stall(error: KubeError | None) -> bool:
    return isinstance(error, NoReply) and isinstance(error.__cause__, TimeoutError)
