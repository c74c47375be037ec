"""One rule's reconcile, keyed by the protected object."""

import asyncio
from collections.abc import Callable, Hashable

import structlog

from holdfast_common.config.durations import format_duration
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import ApiError, Conflict, KubeError, NotFound
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import NAMESPACES, Entry, Key, Resource, entry_of
from holdfast_common.protection.binding import USED_AT, BoundRule, Marks
from holdfast_common.protection.collection_limits import Budget, GracePeriod
from holdfast_common.protection.collector import LATEST_LANDING, Collector
from holdfast_common.protection.crd_brake import CrdBrake
from holdfast_common.protection.decision import Facts, Verdict, decide
from holdfast_common.protection.journal import Journal, Stage
from holdfast_common.protection.live_referrers import Count
from holdfast_common.protection.reporter import REMIND_AFTER, Reporter
from holdfast_common.protection.rules import Collection
from holdfast_common.protection.shared_reads import Answer, SharedReads
from holdfast_common.protection.sweep import Sweep, predates
from holdfast_common.protection.view import View
from holdfast_common.protection.writer import Writer
from holdfast_common.runtime.results import Parked, Requeue, Result, RetryLater

log = structlog.get_logger()

#: When to count again after a live count failed or disagreed with the cache.
RECOUNT_AFTER = 5.0
_SOONEST_LOOK = 2.0
_STRANDED = (
    "it is older than its referrers' CRD, so they may have gone when that was deleted. "
    "It stays until it is used again, or until you delete it"
)


class Reconciler:
    """Protects, releases and collects the objects of a rule whose protected resource is served."""

    def __init__(
        self,
        client: Client,
        bound: BoundRule,
        resource: Resource,
        view: View,
        counts: SharedReads[Key, Count],
        reporter: Reporter,
        writer: Writer,
        journal: Journal,
        budget: Budget,
        crd_brake: CrdBrake,
    ) -> None:
        self._client = client
        self._bound = bound
        self._rule = rule = bound.rule
        self._resource = resource
        self._view = view
        self._counts = counts
        self._reporter = reporter
        self._writer = writer
        self._budget = budget
        self._crd_brake = crd_brake
        self._grace = GracePeriod(rule.collection.grace_period if rule.collection else 0)
        self._sweep = Sweep(rule.collection.sweep_delay if rule.collection else 0)
        self._journal = journal
        self.collector = Collector(client, resource, rule, journal, reporter)
        #: Keys whose cached entry has proved outdated.
        self._outdated: set[Key] = set()

    def use_changed(self, key: Key) -> None:
        """Drop the key's counts and timers, which are void once a referrer has come or gone."""
        self._counts.forget(key)
        self._grace.reset(key)
        self._journal.stop_expecting(key)
        if self._rule.collection and self._view.held(key):
            self._sweep.stop_waiting(key, asyncio.get_running_loop().time())

    def saw_use(self, key: Key, referrer_created_at: str = "") -> None:
        """Note that the object has had a referrer, so that its collection need not wait."""
        if self._rule.collection and self._view.get(key):
            self._sweep.saw_use(key, referrer_created_at)

    def absorbs(self, old: Entry[Marks] | None, new: Entry[Marks] | None) -> bool:
        """Deal with an event on the spot if it needs no request, and tell whether that was so.

        Most events only echo our own writes.
        """
        if (entry := new or old) is None:
            return True
        if new is None:
            self._sweep.forget(entry.key)
            self._journal.stop_expecting(entry.key)
        if self.collector.age(entry.key) is not None:
            return self.collector.absorbs(entry)
        if entry.key in self._outdated or (new and (new.terminating or self._unmarked_use(new))):
            return False
        if idle := new is None or self._verdict(new) is Verdict.LEAVE:
            self._settle(entry.key)
        return idle

    async def reconcile(self, key: Key) -> tuple[Result, bool]:
        """Reconcile the key. Return the result, and whether its terminating referrers may go."""
        self._journal.stop_expecting(key)
        try:
            if stage := await self.collector.advance(key):
                return await self._follow_up(key, stage), True
            result, dealt_with = await self._reconcile(key, await self._read(key))
            if result is None and self.collector.age(key) is not None:
                result = Requeue(LATEST_LANDING)  # a delete that is in doubt is settled by then
            return result, dealt_with
        except NotFound:
            self._settle(key)
            return None, True
        except Conflict:
            self._outdated.add(key)
            raise
        except ApiError as error:
            if not error.transient and (entry := self._view.get(key)):
                self._reporter.write_failed(ObjectReference(self._resource, key, entry.uid), error)
            raise

    async def _read(self, key: Key) -> Entry[Marks] | None:
        if key not in self._outdated:
            return self._view.get(key)
        self._outdated.remove(key)
        obj = await self._client.get(self._resource, key, metadata_only=not self._rule.collection)
        return entry_of(obj, self._bound.marks(obj))

    def _verdict(self, entry: Entry[Marks]) -> Verdict:
        has_finalizer = self._writer.has(entry, self._rule.finalizer)
        if (in_scope := self._view.selects_namespace(entry.key)) is None:
            in_scope = has_finalizer  # an unknown namespace changes nothing
        return decide(
            Facts(
                has_finalizer=has_finalizer,
                terminating=entry.terminating,
                selected=entry.fields.selected and in_scope,
                exempt=entry.fields.exempt,
                wanted=self._view.wanted(entry.key),
                held=self._view.held(entry.key),
                complete=not self._view.blind_spots(),
                collects=self._rule.collection is not None,
            )
        )

    async def _reconcile(self, key: Key, entry: Entry[Marks] | None) -> tuple[Result, bool]:
        lingers = entry and entry.terminating and entry.fields.collected
        if entry and lingers and self._rule.collection and not self._writer.dry_run:
            self.collector.resume(entry)
            return self._look_again(key), True
        verdict = self._verdict(entry) if entry else Verdict.LEAVE
        if entry is None or verdict is Verdict.LEAVE:
            self._settle(key)
            if entry and (used_at := self._unmarked_use(entry)):
                await self._mark_use(entry, used_at)
            return None, True
        subject = ObjectReference(self._resource, key, entry.uid)
        collection = self._rule.collection
        if verdict is Verdict.RELEASE:
            result = await self._release(subject, entry)
            return result, not isinstance(result, Parked)
        if verdict is Verdict.COLLECT and collection:
            return await self._collect(subject, entry, collection), True
        self.use_changed(key)
        if verdict is Verdict.BLOCKED:
            self._reporter.blocked(subject, list(self._view.holders(key)))
            return Requeue(REMIND_AFTER), True
        if verdict is Verdict.UNKNOWN:
            self._report_unknown(subject, "; ".join(self._view.blind_spots()))
            return Requeue(REMIND_AFTER), False
        if verdict is Verdict.TOO_LATE:
            self._reporter.too_late(subject, list(self._view.holders(key)))
        elif verdict is Verdict.EXEMPT and collection:
            self._reporter.exempt(subject, collection.exempt_annotation)
        elif verdict is Verdict.OPT_OUT:
            await self._opt_out(entry)
        else:
            await self._protect(entry)
        return None, True

    async def _protect(self, entry: Entry[Marks]) -> None:
        await self._set_finalizer(self._client, entry, "protect", present=True)
        self._settle(entry.key)
        if not self._writer.dry_run:
            log.info("protected")

    def _unmarked_use(self, entry: Entry[Marks]) -> str | None:
        """Return the time of use to put on an object that a later process would think stranded."""
        installed_at = self._crd_brake.installed_at
        if self._writer.dry_run or not predates(entry, installed_at):
            return None
        used_at = self._view.newest_use(entry.key)
        return used_at if used_at > installed_at else None

    async def _mark_use(self, entry: Entry[Marks], used_at: str) -> None:
        metadata = {"resourceVersion": entry.resource_version, "annotations": {USED_AT: used_at}}
        await self._client.merge_patch(
            self._resource, entry.key, {"metadata": metadata}, metadata_only=True
        )

    async def _opt_out(self, entry: Entry[Marks]) -> None:
        if entry.fields.selected:  # the write's guard does not cover its namespace's labels
            key = Key("", entry.key.namespace)
            namespace = await self._client.get(NAMESPACES, key, metadata_only=True)
            if self._bound.selects_namespace(namespace):
                raise Conflict(409, "the namespace has changed")
        if self._rule.confirm:
            await self._rule.confirm()
        # Do not retry the write, since a later attempt has to repeat the checks above.
        await self._strip(self._client.without_retries(), entry, "the rule no longer selects it")

    async def _release(self, subject: ObjectReference, entry: Entry[Marks]) -> Result:
        answer = self._confirm_unused(subject, entry)
        if not isinstance(answer, Answer):
            return answer
        client = self._client.guarded(self._last_check(entry.key, answer))
        if self._rule.observer:
            self._rule.observer.letting_go(entry.uid)
        await self._strip(client, entry, "nothing uses it any more")
        return None

    async def _strip(self, client: Client, entry: Entry[Marks], why: str) -> None:
        await self._set_finalizer(client, entry, "release", present=False)
        self._settle(entry.key)
        if not self._writer.dry_run:
            self._reporter.released(why)

    async def _collect(
        self, subject: ObjectReference, entry: Entry[Marks], policy: Collection
    ) -> Result:
        key = entry.key
        if deferral := self._brake(subject, entry, policy):
            return deferral
        answer = self._confirm_unused(subject, entry)
        if not isinstance(answer, Answer):
            if isinstance(answer, Parked):
                self._journal.expect(entry)
            return answer
        self._crd_brake.note(answer.value.crds)
        if deferral := self._brake(subject, entry, policy):
            return deferral
        if policy.observer and await policy.observer.vetoes_collection(entry):
            raise Conflict(409, "the object is about to be mended")
        await self._journal.store(entry)
        if deferral := self._brake(subject, entry, policy):  # others spent the budget meanwhile
            return deferral
        self._budget.spend(now := asyncio.get_running_loop().time())
        if self._writer.dry_run:
            await self._set_finalizer(self._client, entry, "collect", present=False)
            self._settle(key)
            return None
        if policy.observer:
            policy.observer.letting_go(entry.uid)
        try:
            left = await self.collector.delete(entry, self._last_check(key, answer))
        except KubeError as error:
            if not error.maybe_applied:
                self._budget.refund(now)
            raise
        self._settle(key)
        return await self._follow_up(key, await self.collector.advance(key, left))

    async def _follow_up(self, key: Key, stage: Stage | None) -> Result:
        """Once a collected object is gone, look for a referrer that came in between."""
        if stage is Stage.LINGERING:
            return self._look_again(key)
        if stage is not Stage.GONE:
            return None
        holders = list(self._view.holders(key))
        if not holders:
            try:
                answer = self._counts.ask(key, Stage.GONE)
            except KubeError as error:
                raise RetryLater(f"cannot count referrers: {error}", RECOUNT_AFTER) from error
            if answer is None:
                return Parked()
            holders = answer.value.holders
        await self.collector.conclude(key, holders)
        self._settle(key)
        # A successor of the same name may be waiting, and the cache may still show the old one.
        if self._view.get(key) is None:
            return None
        self._outdated.add(key)
        return Requeue(0)

    def _look_again(self, key: Key) -> Requeue | None:
        """Schedule another read of a lingering object, since a stalled watch would hide its end."""
        if (age := self.collector.age(key)) is None:
            return None
        pause = 0.0 if self._view.held(key) else min(age / 2, REMIND_AFTER)
        return Requeue(max(pause, _SOONEST_LOOK))

    def _brake(
        self, subject: ObjectReference, entry: Entry[Marks], policy: Collection
    ) -> Requeue | None:
        now = asyncio.get_running_loop().time()
        stranded = self._sweep.is_stranded(entry, self._crd_brake.installed_at)
        if reason := self._crd_brake.reason or (stranded and _STRANDED):
            self.use_changed(subject.key)
            self._reporter.deferred(subject, reason)
            return Requeue(REMIND_AFTER)
        grace = self._grace.remaining(subject.key, subject.uid, now)
        if wait := max(grace, self._sweep.remaining(subject.key, now)):
            why = (
                f"the grace period of {format_duration(policy.grace_period)} is running"
                if wait == grace
                else "it was found unused, and a restore may be about to bring its referrers"
            )
            self._reporter.deferred(subject, why, expected=True)
        elif wait := self._budget.wait(now):
            self._reporter.deferred(subject, f"the budget of {policy.per_minute} a minute is spent")
        return Requeue(min(wait, REMIND_AFTER)) if wait else None

    def _confirm_unused(
        self, subject: ObjectReference, entry: Entry[Marks]
    ) -> Answer[Count] | Result:
        """Return the live count if it says that nothing holds the object, or else what to do."""
        about: Hashable = entry.uid, entry.terminating
        try:
            answer = self._counts.ask(entry.key, about)
        except KubeError as error:
            self._report_unknown(subject, str(error))
            raise RetryLater(f"cannot count referrers: {error}", RECOUNT_AFTER) from error
        if answer is None:
            return Parked()
        if not answer.value.holders:
            return answer
        self.use_changed(entry.key)
        self.saw_use(entry.key)
        if entry.terminating:
            self._reporter.blocked(subject, answer.value.holders)
        else:
            self._reporter.settled(entry.key)
            log.info("kept: the API server has referrers that the cache has not seen yet")
        return Requeue(RECOUNT_AFTER)

    def _last_check(self, key: Key, answer: Answer[Count]) -> Callable[[], None]:
        def check() -> None:
            if not answer.recent or self._view.held(key):
                raise Conflict(409, "the count is outdated")

        return check

    def _report_unknown(self, subject: ObjectReference, why: str) -> None:
        waiting = [
            ObjectReference(referrer.resource, entry.key, entry.uid)
            for referrer, entry in self._view.referrers(subject.key)
            if entry.terminating and referrer.spec.finalizer in entry.finalizers
        ]
        self._reporter.unknown(subject, why, waiting)

    async def _set_finalizer(
        self, client: Client, entry: Entry[Marks], action: str, *, present: bool
    ) -> None:
        await self._writer.set(
            client, self._resource, entry, self._rule.finalizer, present=present, action=action
        )

    def _settle(self, key: Key) -> None:
        self.use_changed(key)
        self._reporter.settled(key)
