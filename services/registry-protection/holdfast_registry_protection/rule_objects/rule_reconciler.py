"""One ProtectionRule, from its first sight to the release of its last finalizer."""

import asyncio
import contextlib
import dataclasses
import functools

import structlog

from holdfast_common import ConfigError, Conflict, Debouncer, KubeError, NotFound
from holdfast_common.kube.objects import Entry, split_api_version
from holdfast_common.protection.presets import RuleSet, qualified_name
from holdfast_common.protection.rules import FINALIZER_PREFIX
from holdfast_common.runtime.loop import RECHECKS, RETRY_PERIOD
from holdfast_common.runtime.supervision import first_cause
from holdfast_registry_protection.rule_objects.assessment import Assessment, assess
from holdfast_registry_protection.rule_objects.context import RuleContext
from holdfast_registry_protection.rule_objects.enforcement import Enforcement
from holdfast_registry_protection.rule_objects.record import Fields, Record
from holdfast_registry_protection.rule_objects.spec import rules_of
from holdfast_registry_protection.rule_objects.status import (
    STARTING,
    Health,
    Progress,
    health_of,
    invalid,
)

log = structlog.get_logger()

_RETRYING = "Retrying"


class RuleReconciler:
    """Enforces one ProtectionRule, keeps its status current, and cleans up after it.

    It runs on every replica, since each answers the webhook, but writes only on the leader.
    """

    def __init__(self, context: RuleContext, entry: Entry[Fields]) -> None:
        self.uid = entry.uid
        self.health = Health(STARTING, "")
        self._context = context
        self._record = Record(context.manager_context.client, entry, context.config.namespace)
        self._news = Debouncer(quiet=0.1, limit=1.0)
        self._gone = False
        self._released = False
        self._groups = set[str]()
        #: When to ask the cluster about the rule again, taking nothing on trust.
        self._doubts = list[float]()

    def update(self, entry: Entry[Fields] | None) -> None:
        """Take in the rule's new state, which is None once the rule is gone."""
        self._record.entry, self._gone = entry or self._record.entry, entry is None
        self.wake()

    def wake(self, *_: object) -> None:
        self._news.signal()

    def on_crd_change(self, group: str) -> None:
        if group in self._groups:
            self._doubt()

    async def run(self) -> None:
        """Enforce the rule until it is gone. Whatever goes wrong harms this rule alone."""
        structlog.contextvars.bind_contextvars(protectionRule=self._record.entry.key.name)
        while not self._gone:
            entry = self._record.entry
            try:
                await (self._wind_up() if entry.terminating else self._enforce(entry))
            except Exception as raised:
                await self._report_failure(entry.generation, first_cause(raised))
                await self._news.wait(RETRY_PERIOD)
        try:
            await self._release_all()  # someone may have stripped our finalizer from the rule
        except KubeError as error:
            log.warning("the rule is gone, and its finalizers are left", error=str(error))

    async def _wind_up(self) -> None:
        await self._release_all()
        if self._context.writes:
            await self._record.let_go()
        await self._news.wait()

    async def _release_all(self) -> None:
        entry = self._record.entry
        taken = (
            settings.finalizer == FINALIZER_PREFIX + entry.key.name
            for settings in self._context.config.rules
        )
        if self._context.writes and not (self._released or any(taken)):
            await self._record.release(entry, entry.fields.recorded)
            self._released = True

    async def _enforce(self, entry: Entry[Fields]) -> None:
        """Run the rule until it is no longer what `entry` says."""
        rules = rules_of(entry.key.name, entry.fields.spec, self._context.config)
        confirm = functools.partial(self._record.confirm, entry)
        rules = rules._replace(
            rules=[dataclasses.replace(rule, confirm=confirm) for rule in rules.rules]
        )
        versions = (version for watched in rules.watched.values() for version in watched.candidates)
        self._groups = {split_api_version(version)[0] for version in versions}
        assessment = await self._assess(entry, rules, None)
        while self._still_is(entry):
            enforcement = Enforcement(self._context, assessment, self._doubt)
            async with enforcement.running(self.wake):
                assessment = await self._attend(entry, rules, assessment, enforcement)

    async def _attend(
        self, entry: Entry[Fields], rules: RuleSet, assessment: Assessment, running: Enforcement
    ) -> Assessment:
        """Keep the status current until the rule or its assessment changes."""
        clock = asyncio.get_running_loop().time
        assessed, troubles = clock(), Progress()[:2]
        while self._still_is(entry):
            progress = running.progress()
            if troubles != (troubles := progress[:2]) and any(troubles):
                self._doubt()  # a right may have been withdrawn
            try:
                await self._write(entry, rules, assessment, running)
            except KubeError as error:
                await self._report_failure(entry.generation, error)
            await self._news.wait(min([RETRY_PERIOD, *(at - clock() for at in self._doubts)]))
            period = self._context.config.client.discovery_period
            doubted = any(at <= clock() for at in self._doubts)
            self._doubts = [at for at in self._doubts if at > clock()]
            if doubted or clock() - assessed >= (
                RETRY_PERIOD if assessment.may_improve else period
            ):
                assessed = clock()
                with contextlib.suppress(KubeError):
                    latest = await self._assess(entry, rules, assessment, thorough=doubted)
                    if assessment != (assessment := latest):
                        break
        return assessment

    async def _write(
        self, entry: Entry[Fields], rules: RuleSet, assessment: Assessment, running: Enforcement
    ) -> None:
        record = self._record
        health = health_of(assessment, running.progress(), preset="preset" in entry.fields.spec)
        if not self._context.writes:
            self._note(health)
            if self._context.config.read_only:
                running.may_write.set()  # its writes are only imagined
            return
        protected = {resource.qualified_name for resource in assessment.protected}
        named = protected | {qualified_name(rules.watched[rule.protected]) for rule in rules.rules}
        if given_up := set(record.entry.fields.recorded) - named:
            await record.release(entry, given_up)
        if protected:
            await record.hold()
        recorded = set(record.entry.fields.recorded) - given_up | protected
        await record.report(entry.generation, health, running.count(), recorded)
        self._note(health)
        if not running.may_write.is_set():  # an earlier leader may have swept up after this spec
            await record.confirm(entry)
        running.may_write.set()

    async def _report_failure(self, generation: int, error: BaseException) -> None:
        recorded = self._record.entry.fields.recorded
        if isinstance(error, Conflict | NotFound):
            return  # the watch brings what has changed
        if isinstance(error, ConfigError):
            self._note(invalid(error, recorded))
        elif isinstance(error, KubeError):
            self._note(Health(_RETRYING, str(error)))
        else:
            log.error("the rule crashed", exc_info=error)
            self._note(Health(_RETRYING, "A bug; see the service's log"))
        if self._context.writes:
            with contextlib.suppress(KubeError):
                await self._record.report(generation, self.health, None, recorded)

    async def _assess(
        self,
        entry: Entry[Fields],
        rules: RuleSet,
        before: Assessment | None,
        *,
        thorough: bool = True,
    ) -> Assessment:
        client, namespace = self._context.manager_context.client, self._context.config.namespace
        preset = "preset" in entry.fields.spec
        return await assess(client, rules, namespace, before, preset=preset, thorough=thorough)

    def _still_is(self, entry: Entry[Fields]) -> bool:
        now = self._record.entry
        return not (self._gone or now.terminating) and now.generation == entry.generation

    def _doubt(self) -> None:
        """Schedule several thorough assessments, since discovery and schemas lag behind a CRD."""
        now = asyncio.get_running_loop().time()
        self._doubts = [*self._doubts[:1], *(now + recheck for recheck in RECHECKS)]
        self.wake()

    def _note(self, health: Health) -> None:
        if self.health != health:
            report = log.info if health.ready or health.reason == STARTING else log.warning
            report(health.message, reason=health.reason)
        self.health = health
