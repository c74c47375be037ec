"""Running a watcher for each kind on the leader, and storing how far they have got."""

import asyncio
import time
from collections.abc import Iterator

import msgspec
import structlog

from holdfast_common import Debouncer, Iteration, Key, KubeError
from holdfast_common.kube.objects import CRDS, LEASES
from holdfast_common.runtime.loop import RETRY_PERIOD
from holdfast_recycle_bin.checkpoint import (
    DOWN,
    ERASED,
    EVICTED,
    MISSED,
    PERIOD,
    Checkpoint,
    Gap,
    read_checkpoint,
    with_gap,
)
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.kinds import Kinds
from holdfast_recycle_bin.metrics import Metrics
from holdfast_recycle_bin.names import CHECKPOINT
from holdfast_recycle_bin.store import Store
from holdfast_recycle_bin.watcher import WatchContext, Watcher

log = structlog.get_logger()

#: How long a watch may fail before the checkpoint and the health check say so.
_TOLERATED_FAILURE = 5.0


class Recorder:
    """Records deletions, from where the last leader has stopped."""

    def __init__(
        self, iteration: Iteration, config: RecycleBinConfiguration, lease: Key, metrics: Metrics
    ) -> None:
        self.store = Store(iteration, config, lease, metrics)
        self._iteration, self._client = iteration, iteration.client
        self._config, self._metrics = config, metrics
        self._key = lease._replace(name=f"{lease.name}.checkpoint")
        self._kinds = Kinds(iteration, config)
        self._context = WatchContext(iteration.client, config, self.store, self._add_gap)
        self._watchers: dict[str, Watcher] = {}
        self._gaps: tuple[Gap, ...] = ()
        #: It is set once the watchers have taken over from the last checkpoint.
        self._leading = False
        self._failure = ""
        self._due = Debouncer(quiet=0.1, limit=0.5)
        self._changed = asyncio.Event()
        self.store.on_pending.append(self._due.signal)
        self.store.informer.on_key.append(self._on_store_change)
        self.store.on_erased.append(self._on_erased)
        self._kinds.on_change.append(self._changed.set)
        for job in (self._kinds.run, self._lead, self._keep_storing):
            iteration.background(job)
        iteration.add_check(self._problems)
        metrics.watched.set_function(lambda: sum(w.streaming for w in self._watchers.values()))

    async def _lead(self) -> None:
        await self._iteration.manager_context.elected.wait()
        while not self._kinds.known:
            self._changed.clear()
            await self._changed.wait()
        last = await self._last_checkpoint()
        async with asyncio.TaskGroup() as tasks:
            self._take_over(last, tasks)
            while True:
                await self._changed.wait()
                self._changed.clear()
                self._follow_kinds(tasks)

    def _take_over(self, last: Checkpoint | None, tasks: asyncio.TaskGroup) -> None:
        kinds, now = self._kinds.current(), time.time()
        cursors = last.cursors if last else {}
        # A kind without a cursor is read from the last checkpoint, or from before we were ready.
        start = cursors.get(CRDS.qualified_name) or self._kinds.crds.first_version
        if last:
            self._gaps = last.gaps
            self._add_gap(Gap(DOWN, last.at, now))
            for name in cursors.keys() - kinds.keys() - {CRDS.qualified_name}:
                self._add_gap(Gap(MISSED, last.behind.get(name, last.at), now, (name,)))
        for name, kind in kinds.items():
            cursor = cursors.get(name, "" if kind.aggregated else start)
            since = last.behind.get(name, last.at) if last else None
            self._start(name, Watcher(self._context, kind, cursor, since), tasks)
        self._leading = True
        self._due.signal()
        log.info("recording deletions", resources=len(kinds))

    def _follow_kinds(self, tasks: asyncio.TaskGroup) -> None:
        kinds = self._kinds.current()
        for name, watcher in self._watchers.items():
            watcher.kind, watcher.retired = kinds.get(name, watcher.kind), name not in kinds
        for name in kinds.keys() - self._watchers.keys():
            crd = self._kinds.crds.cache.get(Key("", name))
            cursor = crd.resource_version if crd else ""
            self._start(name, Watcher(self._context, kinds[name], cursor, None), tasks)
            self._due.signal()

    def _start(self, name: str, watcher: Watcher, tasks: asyncio.TaskGroup) -> None:
        async def run() -> None:
            await watcher.run()
            del self._watchers[name]
            self._changed.set()

        self._watchers[name] = watcher
        tasks.create_task(run())

    async def _last_checkpoint(self) -> Checkpoint | None:
        while True:
            try:
                lease = await self._client.find(LEASES, self._key)
                return read_checkpoint(lease) if lease else None
            except KubeError as error:
                self._fail(f"cannot read the checkpoint: {error}")
                await asyncio.sleep(RETRY_PERIOD)

    async def _keep_storing(self) -> None:
        while True:
            await self._due.wait(PERIOD)
            try:
                await self._store_all()
                self._failure = ""
            except KubeError as error:
                self._fail(f"cannot store deletions: {error}")
                await asyncio.sleep(1)
                self._due.signal()

    async def _store_all(self) -> None:
        if not self._leading:
            return await self.store.flush()
        # The cursors are taken first, so that all which they have passed is in this flush.
        checkpoint = self._checkpoint()
        evicted = self.store.over_limit()
        for batch in evicted:
            self._add_gap(Gap(EVICTED, batch.written_at, batch.written_at, (batch.share,)))
        await self.store.delete([*evicted, *self.store.expired()])
        await self.store.flush()
        oldest = time.time() - self._config.retention
        self._gaps = tuple(gap for gap in self._gaps if gap.until >= oldest)
        text = msgspec.json.encode(msgspec.structs.replace(checkpoint, gaps=self._gaps)).decode()
        metadata = {"labels": self.store.labels, "annotations": {CHECKPOINT: text}}
        header = {"apiVersion": LEASES.api_version, "kind": LEASES.kind}
        lease = header | {"metadata": self._key._asdict() | metadata}
        await self._client.apply(LEASES, lease, field_manager="holdfast-recycle-bin")
        return None

    def _checkpoint(self) -> Checkpoint:
        # A retired watcher's stream lingers, but its kind has no objects left.
        watchers = {name: w for name, w in self._watchers.items() if not w.retired}
        cursors = {name: watcher.cursor for name, watcher in watchers.items()}
        return Checkpoint(time.time(), cursors, dict(self._behind()))

    def _behind(self) -> Iterator[tuple[str, float]]:
        overdue = time.time() - _TOLERATED_FAILURE
        for name, watcher in self._watchers.items():
            if not watcher.streaming and (since := watcher.read_until) and since < overdue:
                yield name, since

    def _problems(self) -> Iterator[str]:
        if self._failure:
            yield self._failure
        if failure := self.store.informer.failure:
            yield f"cannot watch the bin's Secrets: {failure}"
        for name, _ in self._behind():
            if failure := self._watchers[name].failure:
                yield f"deletions of {name} are not being recorded: {failure}"

    def _on_store_change(self, _: Key) -> None:
        if self._leading and self.store.is_over_limit:
            self._due.signal()

    def _on_erased(self, share: str, written_at: float) -> None:
        if self._leading:
            self._add_gap(Gap(ERASED, written_at, written_at, (share,) if share else ()))

    def _add_gap(self, gap: Gap) -> None:
        if gap.reason == MISSED:  # a watch counts as current until its stall or failure is noticed
            unnoticed = self._config.client.watch_timeout + 2 * _TOLERATED_FAILURE
            gap = msgspec.structs.replace(gap, since=gap.since - unnoticed)
        self._gaps = with_gap(self._gaps, gap)
        self._metrics.gaps.labels(gap.reason).inc()
        self._due.signal()

    def _fail(self, failure: str) -> None:
        if failure != self._failure:
            log.warning(failure)
        self._failure = failure
