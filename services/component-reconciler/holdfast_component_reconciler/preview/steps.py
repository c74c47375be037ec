"""The steps of a reconcile that write nothing, for `holdfast render` and `diff`."""

from dataclasses import dataclass

from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.revision import Content, Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.preview.renders import Side
from holdfast_component_reconciler.reconcile.planning import plan_revision, plan_rollback
from holdfast_component_reconciler.reconcile.status_patcher import WorkingStatus
from holdfast_component_reconciler.revisions.loader import RevisionLoader


@dataclass(frozen=True)
class ReadOnlySteps:
    """Resolves, renders and plans one Component for a preview."""

    component: Component
    clusters: Clusters
    loader: RevisionLoader

    async def resolve(self, patcher: WorkingStatus) -> Inputs:
        inputs = await self.loader.resolver.resolve(self.component, patcher.status)
        await patcher.accept(self.component, inputs)
        return inputs

    async def revise(self, inputs: Inputs, patcher: WorkingStatus) -> Revision:
        status, inventory = patcher.status, patcher.inventory
        return await self.loader.revise(self.component, inputs, status, inventory, self.clusters)

    async def unchanged(self, inputs: Inputs, earlier: Side | None) -> Content | None:
        """Return an earlier render's content, if it has read the same values and files."""
        if not earlier or earlier.content.inputs != inputs.render_digest(self.component):
            return None
        origin = earlier.content.origin
        is_same = origin and await self.loader.has_same_files(self.component, inputs, origin)
        return earlier.content if is_same else None

    async def plan(self, revision: Revision, patcher: WorkingStatus, *, rolls_back: bool) -> Plan:
        status, inventory = patcher.status, patcher.inventory
        planned = plan_rollback if rolls_back else plan_revision
        with revision.redactor.masking():
            return await planned(self.component, revision, status, inventory, self.clusters)
