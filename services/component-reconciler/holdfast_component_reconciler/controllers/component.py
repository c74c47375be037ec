"""The controller of Components: what its passes share, and when the next one is due."""

import asyncio
import random
from dataclasses import dataclass
from typing import Any

from holdfast_common import Iteration, Key, Requeue
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.runtime.results import ReconcileError, Result, RetryLater
from holdfast_component_reconciler.api.inventory import Owner
from holdfast_component_reconciler.api.names import REQUESTED_AT
from holdfast_component_reconciler.apply.applier import Progress
from holdfast_component_reconciler.apply.watches import Tracker
from holdfast_component_reconciler.cluster.targets import cluster_uid
from holdfast_component_reconciler.pass_state import PassState
from holdfast_component_reconciler.passes import run_pass
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.lifecycle import Ending, Outcome
from holdfast_component_reconciler.shared import Shared

_LONGEST_PASS = 900.0


@dataclass
class _Memory:
    uid: str
    tracker: Tracker
    polls: int = 0
    request: str | None = None


class Reconciler:
    def __init__(self, iteration: Iteration, shared: Shared) -> None:
        self._shared = shared
        self._memories: dict[Key, _Memory] = {}
        self._cluster_uid = ""
        self._asking = asyncio.Lock()
        triggers, upstream = shared.triggers, shared.upstream
        optional: list[Informer[Any]] = [triggers.secrets, *triggers.flux.values()]
        self._controller = iteration.controller(
            "component",
            self._reconcile,
            triggers.components,
            after=[triggers.blueprints, triggers.versions],
            after_trying=[*optional, *([upstream.leases] if upstream.leases else [])],
            all_keys=triggers.own_keys,
            follow_primary=False,
            timeout=_LONGEST_PASS,
        )
        triggers.wake = self._controller.enqueue
        upstream.on_free.append(self._controller.resync)
        for informer in optional:  # in case its first list comes late
            informer.on_sync.append(self._controller.resync)

    async def _reconcile(self, key: Key) -> Result:
        shared = self._shared
        obj = await shared.read("components", key)
        memory = self._memories.get(key)
        ours = obj is not None and shared.triggers.shard.matches(
            obj["metadata"].get("labels") or {}
        )
        if memory and not (obj and ours and obj["metadata"]["uid"] == memory.uid):
            await self._forget(key)
        if obj is None or not ours:
            return None
        uid = obj["metadata"]["uid"]
        if why := shared.upstream.why_wait():
            subject = ObjectReference(shared.triggers.components.resource, key, uid)
            shared.events.warning(subject, "WaitingForUpstream", why)
            return None
        owner = Owner.of(await self._own_cluster_uid(), key)
        if key not in self._memories:
            self._memories[key] = _Memory(uid, shared.watches.tracker(key, owner.label))
        memory = self._memories[key]
        request = (obj["metadata"].get("annotations") or {}).get(REQUESTED_AT)
        current = PassState(shared, obj, owner, memory.tracker)
        current.hurried = self._controller.waiting > 0
        # Remembered here, since upstream's CRD drops the status field.
        if request and request != memory.request:
            memory.tracker.seen.clear()
            memory.tracker.fights.clear()
            current.handled_request = request
        memory.tracker.begin_pass()
        try:
            outcome = await run_pass(current)
            memory.request = request
        finally:
            memory.tracker.end_pass()
            if (left := current.seconds_left()) is not None:
                self._controller.enqueue_after(key, left)
        return self._next(current, outcome, memory) if outcome else None

    def _next(self, current: PassState, outcome: Outcome, memory: _Memory) -> Result:
        timing, progress, ending = current.timing, current.progress, outcome.ending
        memory.polls = 0 if current.advanced or ending is Ending.READY else memory.polls + 1
        if current.pin_ended:
            self._controller.enqueue(current.key)
        if (soonest := self._soonest(progress, memory, ending)) is not None:
            self._controller.enqueue_after(current.key, soonest)
        if ending is Ending.FAILED:
            raise ReconcileError(outcome.message)
        if ending is Ending.RETRIABLE:
            raise RetryLater(outcome.message, _jittered(timing.retry))
        return None if ending is Ending.SUSPENDED else Requeue(_jittered(timing.requeue))

    def _soonest(self, progress: Progress, memory: _Memory, ending: Ending) -> float | None:
        due = list(progress.due)
        if progress.unwatched:
            due.append(self._shared.config.poll_interval)
        if progress.poll or (progress.unwatched and progress.waiting):
            due.append(lifecycle.poll_delay(memory.polls) + (ending is Ending.BLOCKED))
        return min(due, default=None)

    async def _forget(self, key: Key) -> None:
        memory = self._memories.pop(key)
        self._shared.watches.forget(memory.tracker)
        self._shared.renderer.forget(memory.uid)
        await self._shared.targets.release(key)

    async def _own_cluster_uid(self) -> str:
        async with self._asking:
            if not self._cluster_uid:
                self._cluster_uid = await cluster_uid(self._shared.client)
        return self._cluster_uid


def _jittered(seconds: float) -> float:
    return seconds * random.uniform(1.01, 1.05)
