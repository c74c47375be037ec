"""One ProtectionRule's watches and controllers, for one spec and one assessment."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

from holdfast_common import Iteration
from holdfast_common.protection.running import RunningRule
from holdfast_registry_protection.rule_objects.assessment import Assessment
from holdfast_registry_protection.rule_objects.context import RuleContext
from holdfast_registry_protection.rule_objects.marker import Marker
from holdfast_registry_protection.rule_objects.status import Progress


class Enforcement:
    """A running ProtectionRule.

    It has an iteration of its own, so that other rules notice nothing when it comes or goes.
    """

    def __init__(
        self, context: RuleContext, assessment: Assessment, recheck: Callable[[], None]
    ) -> None:
        #: The controllers start once this is set.
        self.may_write = asyncio.Event()
        self._context = context
        self._assessment = assessment
        manager_context = dataclasses.replace(context.manager_context, elected=self.may_write)
        self._iteration = Iteration(manager_context, assessment.resolution, recheck)
        self._running = list[RunningRule]()
        self._markers = list[Marker]()
        self._caught_up = False

    @contextlib.asynccontextmanager
    async def running(self, on_news: Callable[..., None]) -> AsyncIterator[None]:
        with contextlib.ExitStack() as stack:
            for bound in self._assessment.runnable:
                rule = stack.enter_context(self._context.engine.enforcing(self._iteration, bound))
                self._running.append(rule)
                if not self._context.config.read_only:
                    self._markers.append(marker := Marker(self._iteration, rule))
                    if marker.instances:
                        marker.instances.on_news.append(on_news)
                for informer in filter(None, [rule.view.protected, *rule.view.others]):
                    informer.on_sync.append(on_news)
                    informer.on_failure.append(on_news)
                if rule.view.protected:
                    rule.view.protected.on_key.append(on_news)
            async with asyncio.TaskGroup() as tasks:
                task = tasks.create_task(self._iteration.run())
                yield
                # A finalizer that is on its way must have landed before a sweep lists.
                await self._iteration.drain(for_good=False)
                task.cancel()

    def progress(self) -> Progress:
        leads = self._context.writes
        self._caught_up = self._caught_up or (
            not self._iteration.unsynced
            and all(rule.has_caught_up() for rule in self._running)
            and all(marker.has_caught_up() for marker in self._markers if leads)
        )
        blind = [spot for bound in self._assessment.bound for spot in bound.blind_spots]
        for marker in self._markers:
            blind += marker.instances.failures.values() if marker.instances else ()
        refusals = [rule.reporter.refusal() for rule in self._running]
        refusals += (marker.refusal() for marker in self._markers)
        refuses = any(bound.rule.refuses for bound in self._assessment.bound)
        reviewed = refuses or self._context.config.deletion_webhook.mode != "off"
        kinds = [resource.qualified_name for resource in self._assessment.protected]
        return Progress(
            tuple(dict.fromkeys([*blind, *self._iteration.problems()])),
            next(filter(None, refusals), None),
            self._context.webhook_failure() if reviewed else None,
            self._caught_up and (not refuses or self._context.is_registered(kinds)),
            refuses and not self._context.config.serves_webhook,
        )

    def count(self) -> int | None:
        """Count the objects with the finalizer, or return None until all have been seen."""
        informers = [rule.view.protected for rule in self._running]
        if not (informers and all(informer and informer.synced.is_set() for informer in informers)):
            return None
        return sum(1 for rule in self._running for _ in rule.protected())
