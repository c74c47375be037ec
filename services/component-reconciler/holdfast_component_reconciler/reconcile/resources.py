"""Applying plans to a Component's dependents, and removing those that are obsolete."""

import dataclasses
import functools
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import Id, Inventory
from holdfast_component_reconciler.api.result import NOTHING
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.apply import rollout
from holdfast_component_reconciler.apply.adoption import Observed, check_adoption
from holdfast_component_reconciler.apply.applier import Applier
from holdfast_component_reconciler.apply.forecast import forecast
from holdfast_component_reconciler.objects.client import Applied, Checkpoint, ObjectClient
from holdfast_component_reconciler.plan.changes import ChangeSet
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.plan.removal import Occasion
from holdfast_component_reconciler.prune.inspector import Inspector
from holdfast_component_reconciler.prune.outlook import Outlook
from holdfast_component_reconciler.prune.pruner import Pruner, inspector_of


@dataclass(frozen=True)
class ResourceManager:
    """One Component's objects in its target cluster, which is connected to on first use."""

    connect: Callable[[], Awaitable[ObjectClient]]
    #: Gives the inspector for the deletion of a nested Component.
    nested: Callable[[Json], Awaitable[Inspector]]

    def masking(self, revision: Revision) -> "ResourceManager":
        """Return a copy that masks this revision's secrets.

        Until the revision is known, what workloads and webhooks say is not passed on.
        """
        return self._with(redactor=revision.redactor)

    def rolling_back(self) -> "ResourceManager":
        return self._with(rolling_back=True)

    def _with(self, **changes: Any) -> "ResourceManager":
        async def connect() -> ObjectClient:
            return dataclasses.replace(await self.connect(), **changes)

        return dataclasses.replace(self, connect=connect)

    async def check_adoption(self, plan: Plan, *, read_all: bool = False) -> Observed:
        return await check_adoption(plan, await self.connect(), read_all=read_all)

    async def apply(
        self, revision: Revision, plan: Plan, observed: Observed, checkpoint: Checkpoint
    ) -> Applied:
        object_client = await self.masking(revision).connect()
        reapply = (
            math.inf
            if "deletionTimestamp" in object_client.component.raw["metadata"]
            else object_client.component.timing.reapply
        )

        def inspector(occasion: Occasion) -> Inspector:
            return inspector_of(object_client, plan.inventory, object_client.terms(occasion))

        recreating = functools.cache(lambda: inspector(Occasion.RECREATE))
        applier = Applier(
            object_client, plan.inventory, reapply, observed, revision.redactor, recreating
        )
        return await rollout.roll_out(
            plan,
            applier,
            lambda: Pruner(object_client, inspector(Occasion.HOOK_CLEANUP)),
            checkpoint,
            wait=object_client.component.spec.wait,
        )

    async def observe(self, inventory: Inventory) -> Applied:
        return await rollout.observe(inventory, await self.connect())

    async def inspector(
        self, inventory: Inventory, occasion: Occasion, *, from_helm: bool = False
    ) -> Inspector:
        object_client = await self.connect()
        return inspector_of(
            object_client, inventory, object_client.terms(occasion), from_helm=from_helm
        )

    async def forecast(self, revision: Revision, plan: Plan, observed: Observed) -> ChangeSet:
        """Work out what the revision would change if it were approved."""
        return await forecast(
            plan,
            (await self.connect()).component,
            functools.partial(self.inspector, plan.inventory, from_helm=revision.content.from_helm),
            Outlook(self.nested, with_users=False),
            approved=True,
            with_drift=False,
            observed=observed,
        )

    async def hands_over(self, inventory: Inventory) -> bool:
        inspector = await self.inspector(inventory, Occasion.DELETION)
        return await Pruner(await self.connect(), inspector).hands_over()

    async def prune(
        self,
        inventory: Inventory,
        checkpoint: Checkpoint,
        revision: int,
        *,
        from_helm: bool,
        unrendered: tuple[Id, ...],
    ) -> Applied:
        """Remove the obsolete objects. `unrendered` is as in `Terms`."""
        if not inventory.obsolete:
            return Applied(inventory, NOTHING)
        object_client = await self.connect()
        occasion = Occasion.ROLLBACK if object_client.rolling_back else Occasion.PRUNE
        inspector = await self.inspector(inventory, occasion, from_helm=from_helm)
        inspector.terms = dataclasses.replace(inspector.terms, unrendered=unrendered)
        return await Pruner(object_client, inspector).prune(checkpoint, revision)

    async def delete(
        self,
        inventory: Inventory,
        checkpoint: Checkpoint,
        revision: int,
        *,
        detaches: bool,
        hurried: bool,
    ) -> Applied:
        """Remove all objects for a deletion. `detaches` and `hurried` are as in `Terms`."""
        object_client = await self.connect()
        terms = object_client.terms(Occasion.DELETION)
        terms = dataclasses.replace(terms, detaches=detaches, hurried=hurried)
        pruner = Pruner(object_client, inspector_of(object_client, inventory, terms))
        return await pruner.prune(checkpoint, revision)
