"""What a removal would do, through nested Components, for plans and previews. It only reads."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from holdfast_common import KubeError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import COMPONENT, SET_CLAIM, Item
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.plan.changes import PlannedRemoval
from holdfast_component_reconciler.plan.planner import removal_stages
from holdfast_component_reconciler.plan.removal import Reason
from holdfast_component_reconciler.prune.inspector import Inspector


@dataclass(frozen=True)
class Outlook:
    """Predicts removals, following nested Components."""

    #: Gives the inspector for the deletion of a nested Component, which is read already.
    inspector_of: Callable[[Json], Awaitable[Inspector]]
    #: Whether users and heirs count. An approval is also for what goes only after them.
    with_users: bool = True

    async def of(
        self,
        inspector: Inspector,
        *,
        agrees: Callable[[Item], bool] = lambda _: False,
        agrees_within: bool = False,
        above: Sequence[str] = (),
    ) -> list[PlannedRemoval]:
        """Predict each removal, as if the deletion of what `agrees` accepts were confirmed.

        `agrees_within` says that of all in nested Components. `above` has their parents' UIDs.
        """
        await inspector.add_set_claims(always=agrees_within)
        stages = removal_stages(inspector.inventory, (), deleting=inspector.deleting)
        items = [item for stage in stages for item in stage]

        async def read(item: Item) -> Json | None:
            orphaned = item.is_orphaned(deleting=inspector.deleting)
            with contextlib.suppress(*([KubeError] if orphaned else [])):
                return await inspector.read(item)
            return None

        lives = await gather_limited(items, read)
        found = [(item, live) for item, live in zip(items, lives, strict=True) if live]
        agreed = {live["metadata"]["uid"] for item, live in found if agrees(item)}
        inspector.terms = replace(
            inspector.terms,
            confirmed=inspector.terms.confirmed | agreed,
            ignores_users=inspector.terms.ignores_users or not self.with_users,
        )
        decide = inspector.decide if self.with_users else inspector.fate
        removals = await gather_limited(found, lambda pair: decide(*pair))
        outcomes = []
        for (item, live), removal in zip(found, removals, strict=True):
            if removal.reason is Reason.ITSELF and inspector.deleting:
                continue
            outcome = PlannedRemoval(item, live, removal)
            nested = item.id.type == COMPONENT and outcome.goes and outcome.uid not in above
            outcomes += await self._nested(outcome, agrees_within, above) if nested else [outcome]
        return outcomes

    async def _nested(
        self, child: PlannedRemoval, agrees: bool, above: Sequence[str]
    ) -> list[PlannedRemoval]:
        try:
            inner = await self.of(
                await self.inspector_of(child.live),
                agrees=lambda _: agrees,
                agrees_within=agrees,
                above=[*above, child.uid],
            )
        except (ComponentError, Retriable, KubeError) as error:
            return [child._replace(unknown=str(error))]
        return [
            child,
            *(
                planned if planned.within else planned._replace(within=child.item.id.key)
                for planned in inner
            ),
        ]


def is_newly_obsolete(item: Item) -> bool:
    """Tell whether an approval covers it. What is retained already needs consent of its own."""
    return not item.retained and item.delete_policy != SET_CLAIM
