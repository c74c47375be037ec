"""The controller that keeps each APIWatch's status current."""

import asyncio
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from holdfast_common import Iteration, Key, Requeue
from holdfast_common.kube.conditions import condition, find_condition
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry, Json, entry_of, managed_metadata
from holdfast_common.runtime.results import Parked, Result
from holdfast_crdwatch import status as statuses
from holdfast_crdwatch.apiwatch import ApiWatch, is_ready, read_api_watch
from holdfast_crdwatch.checks import Check, Checker
from holdfast_crdwatch.metrics import Metrics
from holdfast_crdwatch.restarting import Restarter
from holdfast_crdwatch.settling import Settling, Timing
from holdfast_crdwatch.triggers import Triggers

log = structlog.get_logger()

_RESTARTS = "WorkloadRestarts"
_TIMER_SLACK = 0.002


@dataclass
class _Tracker:
    #: The UID and generation that it is about.
    spec: tuple[str, int]
    settling: Settling
    check: Check | None = None


class Resolver:
    """Checks each APIWatch until its result has settled, and writes its status."""

    def __init__(
        self,
        iteration: Iteration,
        watches: Informer[ApiWatch],
        triggers: Triggers,
        restarter: Restarter,
        timing: Timing,
        metrics: Metrics,
    ) -> None:
        self._iteration = iteration
        self._watches = watches
        self._restarter = restarter
        self._timing = timing
        self._metrics = metrics
        self._trackers: dict[Key, _Tracker] = {}
        self._by_group = watches.cache.add_index(lambda entry: entry.fields.groups)
        self._checker = Checker(iteration.client, min(timing.recheck_interval / 2, 1.0))
        self._controller = iteration.controller(
            "apiwatch",
            self._reconcile,
            watches,
            after=[triggers.crds, triggers.api_services],
            after_trying=restarter.informers,
            all_keys=self._check_all,
        )
        iteration.background(self._checker.run)
        triggers.subscribe(self._on_trigger)
        restarter.on_condition.append(self._controller.enqueue)

    def _check_all(self) -> list[Key]:
        """Make every idle APIWatch due, and return all keys. It runs at start and each resync."""
        now = asyncio.get_running_loop().time()
        for tracker in self._trackers.values():
            if tracker.check is None and tracker.settling.due is None:
                tracker.settling = Settling(due=now)
        return list(self._watches.cache.keys())

    def _on_trigger(self, kind: str, group: str) -> None:
        self._checker.outdate()
        concerned = self._by_group.find(group)
        if concerned:
            self._metrics.triggers.labels(kind).inc()
        now = asyncio.get_running_loop().time()
        for entry in concerned:
            if tracker := self._trackers.get(entry.key):
                tracker.settling = tracker.settling.after_event(now, self._timing)
                self._controller.enqueue(entry.key)

    async def _reconcile(self, key: Key) -> Result:
        entry = self._watches.cache.get(key)
        if entry is None:
            self._trackers.pop(key, None)
            return None
        if mistake := entry.fields.mistake:
            self._trackers.pop(key, None)
            await self._update(
                entry,
                lambda before, now: statuses.invalid_status(before, entry.generation, mistake, now),
            )
            return None
        loop = asyncio.get_running_loop()
        tracker = self._trackers.get(key)
        if tracker is None or tracker.spec != (entry.uid, entry.generation):
            tracker = _Tracker((entry.uid, entry.generation), Settling(due=loop.time()))
            self._trackers[key] = tracker
        if tracker.check is not None:
            if tracker.check.resolution is None:
                return Parked()
            await self._conclude(entry, tracker, tracker.check)
        elif tracker.settling.due is None or tracker.settling.due > loop.time():
            await self._update(entry, lambda before, _: before)  # the restart condition may differ
        due = tracker.settling.due
        if due is None or due > loop.time() + _TIMER_SLACK:
            return None if due is None else Requeue(due - loop.time())
        tracker.settling = tracker.settling.checking()
        tracker.check = self._checker.start(entry.fields, lambda: self._controller.enqueue(key))
        return Parked()

    async def _conclude(self, entry: Entry[ApiWatch], tracker: _Tracker, check: Check) -> None:
        resolution, tracker.check = check.resolution, None
        assert resolution is not None
        outcome = statuses.outcome_of(resolution, entry.fields.status)
        tracker.settling = tracker.settling.after_check(outcome, check.began, self._timing)
        exhausted = tracker.settling.exhausted(self._timing)
        self._metrics.checks.labels(outcome.value).inc()
        if resolution.problems and is_ready(entry.fields.status):
            log.warning(
                "check failed", errors=tracker.settling.errors, problems=resolution.problems
            )
        try:
            await self._update(
                entry,
                lambda before, now: statuses.next_status(
                    before, entry.generation, resolution, exhausted=exhausted, now=now
                ),
            )
        except Exception:
            # The retry takes a new look, and must not find this APIWatch settled.
            tracker.settling = dataclasses.replace(tracker.settling, due=check.began, equal=0)
            raise

    async def _update(
        self, entry: Entry[ApiWatch], change: Callable[[Json, datetime], Json]
    ) -> None:
        def changed(before: Json) -> Json:
            now = datetime.now(UTC)
            return self._with_restart_condition(entry.key, change(before, now), now)

        if changed(entry.fields.status) == entry.fields.status:
            return
        # The cache may not show our own last write yet, and a revision must not count twice.
        client, resource = self._iteration.client, self._watches.resource
        obj = await client.find(resource, entry.key)
        if obj is None:
            return
        live = entry_of(obj, read_api_watch(obj))
        if (live.uid, live.generation) != (entry.uid, entry.generation):
            return
        before = live.fields.status
        if (after := changed(before)) != before:
            await client.replace_status(resource, live, after, managed_metadata(obj))
            self._report(ObjectReference(resource, entry.key, entry.uid), before, after)

    def _with_restart_condition(self, key: Key, status: Json, now: datetime) -> Json:
        if "observedGeneration" not in status or not self._restarter.has_looked(key):
            return status
        said = self._restarter.condition(key)
        new = condition(status, _RESTARTS, *said, now) if said else None
        return statuses.with_condition(status, _RESTARTS, new)

    def _report(self, subject: ObjectReference, before: Json, after: Json) -> None:
        ready = find_condition(after, "Ready") or {}
        events = self._iteration.events
        if reload := after.get("revision", 0) > before.get("revision", 0):
            self._metrics.reloads.labels("changed" if is_ready(after) else "error").inc()
            cause = statuses.describe_change(before, after) if is_ready(after) else ready["message"]
            log.info("reload requested", revision=after["revision"], cause=cause)
            events.normal(subject, "ReloadRequested", f"Revision {after['revision']}: {cause}")
        if ready == find_condition(before, "Ready"):
            return
        if not is_ready(after):
            log.warning("not ready", reason=ready["reason"], message=ready["message"])
            events.warning(subject, ready["reason"], ready["message"])
        elif not reload:
            log.info("resolved", message=ready["message"])
            events.normal(subject, "Resolved", ready["message"])
