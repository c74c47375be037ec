"""One rule during one iteration."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from typing import Any

import structlog

from holdfast_common.kube.errors import Conflict, KubeError, NotFound, NotServed
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Entry, Key
from holdfast_common.protection import live_referrers
from holdfast_common.protection.binding import BoundReferrer, BoundRule, Marks
from holdfast_common.protection.collection_limits import Budget
from holdfast_common.protection.crd_brake import CrdBrake
from holdfast_common.protection.journal import Journal
from holdfast_common.protection.metrics import ProtectionMetrics
from holdfast_common.protection.reconciler import Reconciler
from holdfast_common.protection.reporter import Reporter, write_failure
from holdfast_common.protection.shared_reads import SharedReads
from holdfast_common.protection.view import ReferrerEntry, View
from holdfast_common.protection.writer import DryRunWriter, Writer
from holdfast_common.runtime.iteration import Iteration
from holdfast_common.runtime.manager import Manager
from holdfast_common.runtime.results import Result

log = structlog.get_logger()

_JOURNAL_PAUSE, _JOURNAL_RETRY = 1.0, 5.0


class RunningRule:
    """Wires one rule's caches, live counts and reconciler, and keeps the referrers' finalizers."""

    def __init__(
        self,
        iteration: Iteration,
        bound: BoundRule,
        manager: Manager[Any],
        metrics: ProtectionMetrics,
        journal: Journal,
        budget: Budget,
    ) -> None:
        name = bound.rule.name
        self.bound = bound
        self.client = iteration.client
        self.view = view = View(iteration, bound, manager.config.namespace)
        self.reporter = Reporter(name, iteration.events, metrics)
        self._iteration = iteration
        self._live_counts = metrics.live_counts.labels(name)
        self._writer = DryRunWriter(self.reporter) if manager.config.read_only else Writer()
        one_lane = any(referrer.crosses_namespaces for referrer in bound.referrers)
        counts: SharedReads[Key, live_referrers.Count] = SharedReads(
            self._count,
            lambda key: None if one_lane else key.namespace,
            # A mass release must hold up neither a new protection nor a restore.
            lambda key: controller.enqueue(
                key, backlog=counts.is_crowded(key) and key not in journal.records
            ),
            # Allow for a read and a write, each behind one request of every other worker.
            2 * manager.config.concurrency / qps if (qps := manager.config.client.qps) else 0.0,
        )
        crd_brake = CrdBrake(self.client, bound, lambda: controller.resync())
        held = bound.protected if bound.rule.holds else None
        self._reconciler = reconciler = held and Reconciler(
            iteration.client,
            bound,
            held,
            view,
            counts,
            self.reporter,
            self._writer,
            journal,
            budget,
            crd_brake,
        )
        controller = iteration.controller(
            name,
            self._reconcile,
            view.protected or view.others[0],
            after_trying=view.others,
            all_keys=lambda: [*journal.records, *view.keys()],
            unfinished=reconciler.collector.unfinished if reconciler else tuple,
            follow_primary=False,
        )
        if reconciler and bound.rule.collection:
            view.on_use_ended(reconciler.saw_use)
        view.subscribe(controller.enqueue, reconciler.use_changed if reconciler else counts.forget)

        def on_protected(old: Entry[Marks] | None, new: Entry[Marks] | None) -> None:
            if (entry := new or old) and not self._absorbs(entry.key, old, new):
                controller.enqueue(entry.key)

        if view.protected:
            view.protected.on_change.append(on_protected)
        for informer in filter(None, [view.protected, *view.others]):
            informer.on_sync.append(controller.resync)
            informer.on_change.append(self._writer.on_change)
        iteration.background(counts.run)
        if bound.rule.collection:
            iteration.background(crd_brake.run)
            iteration.background(lambda: self._keep_journal(journal, controller.enqueue))
        iteration.add_check(self.reporter.problems)

    def protected(self) -> Iterator[Entry[object]]:
        """Yield the cached objects that carry the rule's finalizer, or else its mark."""
        cache, rule = self.view.protected.cache if self.view.protected else (), self.bound.rule
        if not rule.holds:
            return (entry for entry in cache if entry.fields.mark and not entry.terminating)
        return (entry for entry in cache if rule.finalizer in entry.finalizers)

    def has_caught_up(self) -> bool:
        """Tell whether all that the caches show to be in use has the finalizer."""
        view, finalizer = self.view, self.bound.rule.finalizer
        return not self.bound.rule.holds or not any(
            entry.fields.selected
            and not (entry.terminating or self._writer.has(entry, finalizer))
            and view.selects_namespace(entry.key)
            and view.wanted(entry.key)
            for entry in (view.protected.cache if view.protected else ())
        )

    def _absorbs(self, key: Key, old: Entry[Marks] | None, new: Entry[Marks] | None) -> bool:
        absorbed = self._reconciler and self._reconciler.absorbs(old, new)
        # A referrer with a finalizer of ours may be waiting for this event.
        return bool(absorbed) and not next(self.view.referrers(key), None)

    async def _keep_journal(self, journal: Journal, enqueue: Callable[[Key], None]) -> None:
        """On the leader, load the journal, and from then on keep its stored form up to date."""
        await self._iteration.manager_context.elected.wait()
        taken_over = False
        while True:
            try:
                await journal.refresh()
            except KubeError as error:
                log.warning("cannot bring the journal of collections up to date", error=str(error))
                await asyncio.sleep(_JOURNAL_RETRY)
                continue
            for key in () if taken_over else journal.records:
                enqueue(key)
            taken_over = True
            await asyncio.sleep(_JOURNAL_PAUSE)

    async def _count(self, keys: Collection[Key]) -> dict[Key, live_referrers.Count]:
        self._live_counts.inc()
        try:
            return await live_referrers.count(self.client, self.bound, keys)
        except (live_referrers.Outdated, NotServed):
            self._iteration.recheck()
            raise

    async def _reconcile(self, key: Key) -> Result:
        # Read these first: only they will have been taken into account when the object is done.
        leaving = self._referrers_due(key, terminating=True)
        failures = await self._set_referrer_finalizers(self._referrers_due(key, terminating=False))
        result, dealt_with = (
            await self._reconciler.reconcile(key) if self._reconciler else (None, True)
        )
        if dealt_with:
            failures += await self._set_referrer_finalizers(leaving)
        if failures:
            raise failures[0]
        return result

    def _referrers_due(
        self, key: Key, *, terminating: bool
    ) -> list[tuple[BoundReferrer, ReferrerEntry]]:
        """List active referrers that lack their finalizer, or terminating ones that have it."""
        return [
            (referrer, entry)
            for referrer, entry in self.view.referrers(key)
            if referrer.spec.finalizer
            and entry.terminating == terminating == self._writer.has(entry, referrer.spec.finalizer)
        ]

    async def _set_referrer_finalizers(
        self, due: list[tuple[BoundReferrer, ReferrerEntry]]
    ) -> list[KubeError]:
        """Add or remove each referrer's finalizer, and return the failures.

        One referrer's failure holds up neither the others nor the protection.
        """
        failures = []
        for referrer, entry in due:
            try:
                await self._writer.set(
                    self.client,
                    referrer.resource,
                    entry,
                    referrer.spec.finalizer or "",
                    present=not entry.terminating,
                    action="remove-finalizer" if entry.terminating else "add-finalizer",
                )
            except NotFound:
                continue
            except KubeError as error:
                failures.append(error)
                if not (error.transient or isinstance(error, Conflict)):
                    subject = ObjectReference(referrer.resource, entry.key, entry.uid)
                    self._iteration.events.warning(subject, *write_failure(error))
        return failures
