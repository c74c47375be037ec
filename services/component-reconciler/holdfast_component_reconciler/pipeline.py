"""The stages of a reconcile, in order. The service runs all, `diff` and `render` the first ones.

Component -> resolve -> Inputs -> render or load -> Revision -> plan -> Plan
          -> apply and assess -> Applied -> prune -> Result
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.apply.applier import Applied
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.stages import helm_release
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.journal import ClusterJournal, Journal
from holdfast_component_reconciler.stages.plan import plan_revision
from holdfast_component_reconciler.stages.resolve import Resolver
from holdfast_component_reconciler.stages.revise import Reviser


@dataclass(frozen=True)
class Pipeline:
    component: Component
    clusters: Clusters
    resolver: Resolver
    reviser: Reviser

    async def resolve(self, journal: Journal) -> Inputs:
        inputs = await self.resolver.resolve(self.component, journal.status)
        await journal.accept(self.component, inputs)
        await self.resolver.require_dependencies(self.component, inputs)
        return inputs

    async def revise(self, inputs: Inputs, journal: Journal) -> Revision:
        status, inventory = journal.status, journal.inventory
        return await self.reviser.revise(self.component, inputs, status, inventory, self.clusters)

    async def plan(self, revision: Revision, journal: Journal) -> Plan:
        status, inventory = journal.status, journal.inventory
        with revision.redactor.masking():
            return await plan_revision(self.component, revision, status, inventory, self.clusters)

    async def deploy(
        self, revision: Revision, journal: ClusterJournal, dependents: Dependents, prune_limit: int
    ) -> Result:
        plan = await self.plan(revision, journal)
        with revision.redactor.masking():
            observed = await dependents.check_adoption(plan)
            await journal.commit(revision, plan)
            applied = await dependents.apply(revision, plan, observed, journal.checkpoint)
            result = await self.prune(applied, journal, dependents, prune_limit)
        return result.masked(revision.redactor)

    async def prune(
        self, applied: Applied, journal: ClusterJournal, dependents: Dependents, limit: int
    ) -> Result:
        journal.inventory = applied.inventory
        if not applied.findings.settled:
            return Result.unsettled(applied.findings, "waiting for")
        if why := brakes.held_prune(self.component, applied.inventory, limit, journal.status):
            return Result(ResultType.RETRIABLE, why, "PruneHeld", applied.findings)
        release = journal.status.helm_release
        pruned = await dependents.prune(
            applied.inventory, journal.checkpoint, from_helm=bool(release)
        )
        journal.inventory = pruned.inventory
        findings = Findings.of([applied.findings, pruned.findings])
        if not findings.settled:
            return Result.unsettled(findings, "pruning")
        if release and not release.set_aside:
            await helm_release.set_aside(self.component, (await dependents.connect()).target)
            journal.status = journal.status.with_helm_release(
                release._replace(set_aside=True), datetime.now(UTC)
            )
        message = f"{journal.status.last_attempted_revision} is applied and ready"
        return Result(ResultType.READY, message, findings=findings)
