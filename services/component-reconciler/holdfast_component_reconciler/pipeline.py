"""The stages of a reconcile, in order. The service runs all, `diff` and `render` the first ones.

Component -> resolve -> Inputs -> render or load -> Revision -> plan -> Plan
          -> approve -> apply and assess -> Applied -> prune -> Result
"""

from dataclasses import dataclass

from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply.brakes import PruneLimit
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.apply.stuck_pods import replace_stuck_pods
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.stages.approve import hold_for_approval, may_need_approval
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.finish import finish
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
        return await self.accept(await self.read_inputs(journal), journal)

    async def read_inputs(self, journal: Journal) -> Inputs:
        return await self.resolver.resolve(self.component, journal.status)

    async def accept(self, inputs: Inputs, journal: Journal) -> Inputs:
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
        self,
        revision: Revision,
        journal: ClusterJournal,
        dependents: Dependents,
        prune_limit: PruneLimit,
    ) -> Result:
        plan, dependents = await self.plan(revision, journal), dependents.masking(revision)
        unapproved = may_need_approval(self.component, revision, journal.status)
        with revision.redactor.masking():
            observed = await dependents.check_adoption(plan, read_all=unapproved)
            if unapproved:
                await hold_for_approval(
                    self.component, revision, plan, observed, journal, dependents
                )
            await journal.commit(self.component, revision, plan)
            applied = await dependents.apply(revision, plan, observed, journal.checkpoint)
            if self.component.spec.rollback_policy == "OnFailure":
                # Or a fix would time out behind a broken Pod, and be rolled back for that.
                await replace_stuck_pods(applied.inventory, await dependents.connect())
            result = await finish(self.component, applied, journal, dependents, prune_limit)
        return result.noting(map(revision.redactor, revision.content.warnings))
