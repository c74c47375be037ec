"""Applying plans to a Component's dependents, and removing those that are obsolete."""

import dataclasses
import functools
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.result import NOTHING
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.apply import rollout
from holdfast_component_reconciler.apply.adoption import Observed, check_adoption
from holdfast_component_reconciler.apply.applier import Applied, Applier, Checkpoint
from holdfast_component_reconciler.apply.inspector import Inspector
from holdfast_component_reconciler.apply.outlook import Outcome, Outlook, is_newly_obsolete
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.apply.pruner import Pruner, inspector_of
from holdfast_component_reconciler.apply.sync import Syncer
from holdfast_component_reconciler.plan.removal import Occasion


@dataclass(frozen=True)
class Dependents:
    """One Component's objects in its target cluster, which is connected to on first use."""

    connect: Callable[[], Awaitable[Applier]]
    #: Gives the inspector for the deletion of a nested Component.
    nested: Callable[[Json], Awaitable[Inspector]]

    def masking(self, revision: Revision) -> "Dependents":
        """Until the revision is known, what workloads and webhooks say is not passed on."""
        return self._with(redactor=revision.redactor)

    def rolling_back(self) -> "Dependents":
        return self._with(rolling_back=True)

    def _with(self, **changes: Any) -> "Dependents":
        async def connect() -> Applier:
            return dataclasses.replace(await self.connect(), **changes)

        return dataclasses.replace(self, connect=connect)

    async def check_adoption(self, plan: Plan, *, read_all: bool = False) -> Observed:
        return await check_adoption(plan, await self.connect(), read_all=read_all)

    async def apply(
        self, revision: Revision, plan: Plan, observed: Observed, checkpoint: Checkpoint
    ) -> Applied:
        applier = await self.masking(revision).connect()
        reapply = (
            math.inf
            if "deletionTimestamp" in applier.component.raw["metadata"]
            else applier.component.timing.reapply
        )

        def inspector(occasion: Occasion) -> Inspector:
            return inspector_of(applier, plan.inventory, applier.terms(occasion))

        recreating = functools.cache(lambda: inspector(Occasion.RECREATE))
        syncer = Syncer(applier, reapply, observed, revision.redactor, recreating)
        return await rollout.roll_out(
            plan, syncer, lambda: Pruner(applier, inspector(Occasion.HOOK_CLEANUP)), checkpoint
        )

    async def observe(self, inventory: Inventory) -> Applied:
        return await rollout.observe(inventory, await self.connect())

    async def inspector(
        self, inventory: Inventory, occasion: Occasion, *, from_helm: bool = False
    ) -> Inspector:
        applier = await self.connect()
        return inspector_of(applier, inventory, applier.terms(occasion), from_helm=from_helm)

    async def outlook(self, inventory: Inventory, *, from_helm: bool) -> list[Outcome]:
        """What would become of the obsolete objects, if a plan that names them were approved."""
        if not inventory.obsolete:
            return []
        inspector = await self.inspector(inventory, Occasion.PRUNE, from_helm=from_helm)
        return await Outlook(self.nested, with_users=False).of(inspector, agrees=is_newly_obsolete)

    async def hands_over(self, inventory: Inventory) -> bool:
        inspector = await self.inspector(inventory, Occasion.DELETION)
        return await Pruner(await self.connect(), inspector).hands_over()

    async def prune(
        self, inventory: Inventory, checkpoint: Checkpoint, revision: int, *, from_helm: bool
    ) -> Applied:
        if not inventory.obsolete:
            return Applied(inventory, NOTHING)
        applier = await self.connect()
        occasion = Occasion.ROLLBACK if applier.rolling_back else Occasion.PRUNE
        inspector = await self.inspector(inventory, occasion, from_helm=from_helm)
        return await Pruner(applier, inspector).prune(checkpoint, revision)

    async def delete(
        self,
        inventory: Inventory,
        checkpoint: Checkpoint,
        revision: int,
        *,
        detaches: bool,
        hurried: bool,
    ) -> Applied:
        """`detaches` and `hurried` are as in `Terms`."""
        applier = await self.connect()
        terms = applier.terms(Occasion.DELETION)
        terms = dataclasses.replace(terms, detaches=detaches, hurried=hurried)
        pruner = Pruner(applier, inspector_of(applier, inventory, terms))
        return await pruner.prune(checkpoint, revision)
