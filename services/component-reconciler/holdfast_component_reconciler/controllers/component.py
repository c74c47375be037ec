"""The controller of Components: its queue, and what it remembers of each between reconciles."""

import asyncio
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from holdfast_common import Iteration, Key, NotFound, Requeue
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_common.runtime.results import RetryLater
from holdfast_component_reconciler.api.names import REQUESTED_AT
from holdfast_component_reconciler.api.result import ResultType
from holdfast_component_reconciler.controllers import heartbeat
from holdfast_component_reconciler.controllers.arrivals import Arrivals
from holdfast_component_reconciler.controllers.reconciler import Reconciler, Request
from holdfast_component_reconciler.controllers.schedule import Outcome, Schedule
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.errors import Superseded
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.watch.dependents import Tracker


@dataclass(slots=True)
class _Memory:
    uid: str
    tracker: Tracker
    schedule: Schedule = field(default_factory=Schedule)
    #: The generation and annotations that the last reconcile saw. None once an input may differ.
    seen: int | None = None
    #: The last request that was handled. Upstream's CRD drops the status field for it.
    requested_at: str | None = None
    #: The account as which its objects were last read.
    account: str | None = None
    idle: heartbeat.IdleState | None = None


class ComponentController:
    """Reconciles the Components on its queue, and schedules each one's next reconcile."""

    def __init__(
        self,
        iteration: Iteration,
        reconciler: Reconciler,
        upstream: Upstream,
        secrets: BlobSecrets,
        poll_interval: float,
    ) -> None:
        self._reconciler = reconciler
        self._upstream = upstream
        self._secrets = secrets
        self._poll_interval = poll_interval
        self._memories: dict[Key, _Memory] = {}
        triggers = reconciler.triggers
        optional = triggers.optional
        self._controller = iteration.controller(
            "component",
            self._reconcile,
            triggers.components,
            after=[triggers.blueprints, triggers.versions],
            after_trying=[*optional, *([upstream.leases] if upstream.leases else [])],
            all_keys=self._all_keys,
            follow_primary=False,
            server_of=triggers.servers_of,
        )
        self._arrivals = Arrivals(triggers.components)
        triggers.wake = self._wake
        secrets.on_loss.append(self._wake)
        upstream.on_free.append(self._controller.resync)
        for informer in optional:  # in case its first list comes late
            informer.on_sync.append(self._controller.resync)

    def resync(self, key: Key) -> None:
        """Reconcile the Component without reading its inputs, since a dependent has changed."""
        self._controller.enqueue(key)

    def _wake(self, key: Key) -> None:
        if memory := self._memories.get(key):
            memory.seen = None
        self._controller.start_afresh(key)

    def _all_keys(self) -> list[Key]:
        for memory in self._memories.values():
            memory.seen = None
        return [*self._reconciler.triggers.own_keys(), *self._secrets.with_terminating_secrets()]

    async def _reconcile(self, key: Key) -> Requeue | None:
        if key in self._memories and (next_beat := await self._beat(self._memories[key])):
            return next_beat
        reconciler = self._reconciler
        obj = await self._read(key)
        if obj is None and not self._upstream.why_wait():
            await reconciler.store.sweep_gone(key)
        if obj and not reconciler.triggers.shard.matches(obj["metadata"].get("labels") or {}):
            obj = None
        if key in self._memories and self._memories[key].uid != (obj and obj["metadata"]["uid"]):
            await self._forget(key)
        if obj is None:
            reconciler.store.forget(key)
            return None
        uid = obj["metadata"]["uid"]
        if why := self._upstream.why_wait():
            reference = ObjectReference(reconciler.triggers.components.resource, key, uid)
            reconciler.reporter.events.warning(reference, "WaitingForUpstream", why)
            return None
        if key not in self._memories:
            self._memories[key] = _Memory(uid, reconciler.connections.watches.tracker(key))
        outcome = await self._run(obj, memory := self._memories[key])
        return self._schedule(outcome, memory) if outcome else None

    async def _read(self, key: Key) -> Json | None:
        copy = self._arrivals.take(key)
        # Secrets of an earlier Component would be taken over before any guarded write.
        if copy and key not in self._memories and self._secrets.shows_none_of(key):
            return copy
        return await self._reconciler.connections.read("components", key)

    async def _beat(self, memory: _Memory) -> Requeue | None:
        idle, memory.idle, schedule = memory.idle, None, memory.schedule
        now, reconciler = asyncio.get_running_loop().time(), self._reconciler
        if not idle or memory.seen is None or not schedule.inputs_due <= now < schedule.check_due:
            return None
        memory.idle = await heartbeat.beat(
            reconciler.client, reconciler.triggers, memory.tracker, idle
        )
        if not memory.idle:
            return None
        memory.schedule = schedule.after_heartbeat(now, idle.interval)
        return Requeue(memory.schedule.due - now)

    async def _run(self, obj: Json, memory: _Memory) -> Outcome | None:
        annotations = annotations_of(obj)
        seen = hash((obj["metadata"]["generation"], frozenset(annotations.items())))
        now = asyncio.get_running_loop().time()
        last = memory.schedule.valid_inputs(now) if memory.seen == seen else None
        requested_at = annotations.get(REQUESTED_AT)
        if is_new := requested_at != memory.requested_at:
            memory.tracker.seen.clear()
            memory.tracker.backoffs.clear()
        if (account := (obj.get("spec") or {}).get("serviceAccountName")) != memory.account:
            memory.account = account
            memory.tracker.seen.clear()  # or an account without rights would pass for Ready
        request = Request(obj, memory.tracker, last, requested_at if is_new else None)
        memory.seen, outcome = seen, None
        try:
            with memory.tracker.reconciling():
                outcome = await self._reconciler.reconcile(request)
            memory.requested_at = requested_at
        except (Superseded, NotFound):
            pass
        finally:
            if outcome is None:
                memory.seen = None
        return outcome

    def _schedule(self, outcome: Outcome, memory: _Memory) -> Requeue | None:
        now = asyncio.get_running_loop().time()
        memory.schedule = memory.schedule.after(
            outcome, now, datetime.now(UTC), self._poll_interval
        )
        memory.idle = heartbeat.idle_state_after(outcome)
        delay = max(memory.schedule.due - now, 0.0)
        if outcome.crash:  # the runtime logs and counts it, and backs off in the same steps
            self._controller.enqueue_after(memory.tracker.key, delay)
            raise outcome.crash
        if outcome.result.type in (ResultType.FAILED, ResultType.RETRIABLE):
            raise RetryLater(outcome.result.message, delay)
        return None if delay == math.inf else Requeue(delay)

    async def _forget(self, key: Key) -> None:
        connections = self._reconciler.connections
        connections.watches.forget(self._memories.pop(key).tracker)
        self._reconciler.store.forget(key)
        await connections.targets.release(key)
