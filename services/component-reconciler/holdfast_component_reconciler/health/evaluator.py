"""Running `healthCheckExprs` in workers, under their budget."""

import asyncio
from collections.abc import Sequence

import cachetools
import msgspec

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import RUNS, Id
from holdfast_component_reconciler.api.names import HELM_HOOK
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.errors import ComponentError, OverBudget
from holdfast_component_reconciler.health import expressions
from holdfast_component_reconciler.health.expressions import Entries, Entry, entries_of
from holdfast_component_reconciler.health.kstatus import Health
from holdfast_component_reconciler.settings import DefaultHealthCheck
from holdfast_component_reconciler.workers.budget import TimeLimit
from holdfast_component_reconciler.workers.pool import Workers

_REMEMBERED = 4096


class Evaluator:
    """Compiles and evaluates expressions in workers. The process has one."""

    def __init__(
        self, workers: Workers, defaults: Sequence[DefaultHealthCheck], timeout: float
    ) -> None:
        self.defaults = entries_of(defaults, "the service's healthCheckExprs")
        self._workers = workers
        self._limit = TimeLimit(timeout, "expressionTimeout")
        # The faults by a digest of the entries, so that a requeue needs no worker.
        self._faults = cachetools.LRUCache[str, str](_REMEMBERED)
        # Recent overruns are kept, or each further object and event would cost the whole budget.
        self._overruns = cachetools.TTLCache[str, str](_REMEMBERED, OverBudget.retry_after - 1)

    async def require_valid(self, component: Component) -> None:
        """Raise ComponentError if one of the Component's expressions is not valid."""
        if not (entries := _entries_of(component)):
            return
        if (fault := self._faults.get(digest := digest_of(entries))) is None:
            fault = self._faults[digest] = await self._workers.run(
                "compiling spec.healthCheckExprs",
                expressions.first_fault,
                entries,
                limit=self._limit,
            )
        if fault:
            raise ComponentError(fault)

    async def evaluate(self, entry: Entry, live: Json, component_uid: str) -> Health:
        """Judge an object by an entry's expressions, in a worker. Raises ComponentError."""
        if overrun := self._overruns.get(key := digest_of([component_uid, entry])):
            raise OverBudget(overrun)
        try:
            return await self._workers.run(
                f"evaluating {entry.name}",
                expressions.evaluate,
                entry,
                msgspec.json.encode(live),
                limit=self._limit,
            )
        except OverBudget as error:
            self._overruns[key] = str(error)
            raise


class HealthChecks:
    """The health checks that hold for one Component, during one reconcile."""

    def __init__(self, evaluator: Evaluator, component: Component) -> None:
        own = _entries_of(component)
        # What was assessed under another digest has to be assessed again.
        self.digest = digest_of(own) if own else ""
        self._entries = Entries(own, evaluator.defaults)
        self._evaluator = evaluator
        self._uid = component.uid
        self._one_worker = asyncio.Lock()

    async def verdict(self, id_: Id, live: Json) -> Health | None:
        """Judge an object by its entry, or return None if no entry is for it."""
        entry = self._entries.find(*id_.type)
        # What follows a hook relies on its having run, whatever holds for other Jobs.
        if not entry or (id_.type in RUNS and HELM_HOOK in annotations_of(live)):
            return None
        async with self._one_worker:
            try:
                return await self._evaluator.evaluate(entry, live, self._uid)
            except ComponentError as error:
                return Health("Unknown", str(error), retry_after=OverBudget.retry_after)


def _entries_of(component: Component) -> tuple[Entry, ...]:
    return entries_of(component.spec.health_check_exprs, "spec.healthCheckExprs")
