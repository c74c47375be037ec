"""The bin's Secrets: writing records to them, and deleting the old ones."""

import asyncio
import contextlib
import dataclasses
import hashlib
import math
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cachetools import TTLCache

from holdfast_common import Conflict, Iteration, Key, KubeError, NotFound
from holdfast_common.concurrency import gather_limited, in_thread
from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import SECRETS, Entry, Json, annotations_of, labels_of
from holdfast_common.kube.parts import secret_of, split
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.eviction import StoredBatch, to_evict
from holdfast_recycle_bin.metrics import Metrics
from holdfast_recycle_bin.names import BIN, RECORDS_TYPE, SHARE, SIZE, WRITTEN_AT
from holdfast_recycle_bin.records import DELETED, Chunk, Record, encode_batch, encode_object

#: The JSON that may wait to be written. Beyond it, the watches wait.
_MOST_PENDING = 8 << 20
_LARGEST_CHUNK = 2 << 20
#: A small batch takes further chunks for an hour, so that a trickle makes few Secrets.
_OPEN_SIZE, _OPEN_TIME, _MOST_OPEN = 32 << 10, 3600.0, 200
#: What a Secret costs etcd and every watcher beside its content.
_OVERHEAD = 4 << 10
#: How far writes may run ahead of evictions.
_OVERSHOOT = 1.25

Pending = tuple[Record, bytes]


class _Part(NamedTuple):
    written_at: float
    share: str
    size: int


class _OpenBatch(NamedTuple):
    stem: Key
    resource_version: str
    chunks: list[Chunk]
    opened: float


def _part_of(secret: Json) -> _Part:
    annotations = annotations_of(secret)
    try:
        size = max(int(annotations[SIZE]), 0) + _OVERHEAD
        return _Part(float(annotations[WRITTEN_AT]), annotations[SHARE], size)
    except (KeyError, ValueError):  # someone has edited it, which is no reason to delete it
        return _Part(math.inf, "", _OVERHEAD)


class Store:
    """Takes records, and writes them in batches. Every replica may add, and the leader prunes."""

    def __init__(
        self, iteration: Iteration, config: RecycleBinConfiguration, lease: Key, metrics: Metrics
    ) -> None:
        self.labels = {BIN: hashlib.sha256(lease.name.encode()).hexdigest()[:10]}
        self.on_pending: list[Callable[[], None]] = []
        #: Called with the share and the time of records that someone else has deleted.
        self.on_erased: list[Callable[[str, float], None]] = []
        self._deleting = set[str]()
        self._config, self._lease, self._metrics = config, lease, metrics
        self._client = iteration.client
        # A standby stores who has asked. It writes only Secrets of its own, so it needs no Lease.
        self._writer = dataclasses.replace(iteration.client, write_guard=lambda: None)
        self._pending = defaultdict[str, list[Pending]](list)
        self._pending_size = 0
        self._written = asyncio.Event()
        self._open = TTLCache[str, _OpenBatch](_MOST_OPEN, _OPEN_TIME)
        self.informer = Informer(
            iteration.client,
            SECRETS,
            _part_of,
            Selection(lease.namespace, f"{BIN}={self.labels[BIN]}", metadata_only=True),
            watch_timeout=config.client.watch_timeout,
        )
        iteration.background(self.informer.run)
        self._size = 0
        self.informer.on_sync.append(self._on_sync)
        self.informer.on_change.append(self._on_change)
        metrics.size.set_function(lambda: self._size)

    @property
    def has_room(self) -> bool:
        return self._pending_size < _MOST_PENDING

    @property
    def is_over_limit(self) -> bool:
        return self._size > self._config.max_size

    def is_own(self, obj: Json) -> bool:
        """Tell whether it is a Secret of a bin in our namespace."""
        return BIN in labels_of(obj) and obj["metadata"].get("namespace") == self._lease.namespace

    async def room(self) -> None:
        while not self.has_room:
            self._written.clear()
            await self._written.wait()

    def add(self, share: str, record: Record, obj: Json | None = None) -> None:
        self._pending[share].append(entry := (record, encode_object(obj)))
        self._pending_size += _size_of(entry)
        for listener in self.on_pending:
            listener()

    async def flush(self) -> None:
        """Write all that has been added so far. Raises KubeError, and then keeps the rest."""
        due = {share: len(entries) for share, entries in self._pending.items()}
        if due and self._size > _OVERSHOOT * self._config.max_size:
            raise KubeError("the bin is over maxSize, and its oldest records are not gone yet")

        async def write(share: str) -> None:
            entries, left = self._pending[share], due[share]
            while left:
                taken = list(_first_chunk(entries[:left]))
                await self._append(share, await in_thread(Chunk.of, taken))
                del entries[: len(taken)]
                left -= len(taken)
                self._pending_size -= sum(map(_size_of, taken))
                self._metrics.recorded.inc(sum(record.event == DELETED for record, _ in taken))
                self._written.set()
            if not entries:
                del self._pending[share]

        await gather_limited(list(due), write)

    def over_limit(self) -> list[StoredBatch]:
        """List the batches that have to go for the sake of `maxSize`."""
        if not self.is_over_limit:
            return []
        return list(to_evict(self._batches().values(), self._config.max_size))

    def expired(self) -> list[StoredBatch]:
        oldest = time.time() - self._config.retention
        if all(entry.fields.written_at >= oldest for entry in self.informer.cache):
            return []
        return [batch for batch in self._batches().values() if batch.written_at < oldest]

    async def delete(self, batches: list[StoredBatch]) -> None:
        """Delete batches, unless they have been added to since. Raises KubeError."""
        doomed = {batch.stem: batch.written_at for batch in batches}
        parts = [
            entry
            for entry in (self.informer.cache if doomed else ())
            if entry.fields.written_at <= doomed.get(_stem_of(entry), -math.inf)
        ]

        async def delete(part: Entry[_Part]) -> None:
            self._deleting.add(part.uid)
            with contextlib.suppress(NotFound, Conflict):
                await self._client.delete(
                    SECRETS, part.key, uid=part.uid, resource_version=part.resource_version
                )

        # Without its first part, the rest of a batch does not pass for a damaged one.
        for first in (True, False):
            await gather_limited([p for p in parts if p.key.name.endswith(".0") == first], delete)

    def _on_sync(self) -> None:
        self._size = sum(entry.fields.size for entry in self.informer.cache)

    def _on_change(self, old: Entry[_Part] | None, new: Entry[_Part] | None) -> None:
        self._size += (new.fields.size if new else 0) - (old.fields.size if old else 0)
        if old and not new:
            written_at, share, _ = old.fields
            if old.uid not in self._deleting and written_at >= time.time() - self._config.retention:
                for listener in self.on_erased:
                    listener(share, min(written_at, time.time()))
            self._deleting.discard(old.uid)

    def _batches(self) -> dict[str, StoredBatch]:
        batches: dict[str, StoredBatch] = {}
        for entry in self.informer.cache:
            stem, (written_at, share, size) = _stem_of(entry), entry.fields
            size += batches[stem].size if stem in batches else 0
            batches[stem] = StoredBatch(written_at, stem, share, size)
        return batches

    async def _append(self, share: str, chunk: Chunk) -> None:
        now = time.time()
        if (batch := self._open.pop(share, None)) and now - batch.opened < _OPEN_TIME:
            batch = batch._replace(chunks=[*batch.chunks, chunk])
            if len(data := encode_batch(batch.chunks)) <= _OPEN_SIZE:
                (key,) = split(batch.stem, data)
                secret = self._secret(key, share, data, now)
                secret["metadata"]["resourceVersion"] = batch.resource_version
                with contextlib.suppress(NotFound, Conflict):
                    version = (await self._writer.replace(SECRETS, secret))["metadata"]
                    self._open[share] = batch._replace(resource_version=version["resourceVersion"])
                    return
        stem = self._lease._replace(name=f"{self._lease.name[:200]}.{secrets.token_hex(8)}")
        data, written = encode_batch([chunk]), Json()
        # The first part comes last, since readers ignore a batch that lacks it.
        for key, part in reversed(split(stem, data).items()):
            written = await self._writer.create(SECRETS, self._secret(key, share, part, now))
        if len(data) < _OPEN_SIZE:
            version = written["metadata"]["resourceVersion"]
            self._open[share] = _OpenBatch(stem, version, [chunk], now)

    def _secret(self, key: Key, share: str, part: bytes, now: float) -> Json:
        annotations = {SHARE: share, SIZE: str(len(part)), WRITTEN_AT: f"{now:.3f}"}
        metadata = {**key._asdict(), "labels": self.labels, "annotations": annotations}
        return secret_of(metadata, RECORDS_TYPE, part)


def _stem_of(part: Entry[_Part]) -> str:
    return part.key.name.rpartition(".")[0]


def _size_of(entry: Pending) -> int:
    return len(entry[1]) + 256 + len(entry[0].user)


def _first_chunk(entries: list[Pending]) -> Iterator[Pending]:
    size = 0
    for entry in entries:
        yield entry
        if (size := size + _size_of(entry)) >= _LARGEST_CHUNK:
            return
