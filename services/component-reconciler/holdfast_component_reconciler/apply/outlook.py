"""What a removal would do, through nested Components, for plans and previews. It only reads."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from holdfast_common import Key, KubeError
from holdfast_common.concurrency import each_of
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inventory import COMPONENT, SET_CLAIM, Item
from holdfast_component_reconciler.apply.inspector import Inspector
from holdfast_component_reconciler.apply.planner import removal_stages
from holdfast_component_reconciler.plan.removal import Removal, Verdict


class Outcome(NamedTuple):
    item: Item
    #: As `Inspector.read` gives it.
    live: Json
    removal: Removal
    #: The nested Component that has the object; None for the one that was asked about.
    within: Key | None = None
    #: For a nested Component, why its own objects cannot be shown.
    unknown: str = ""

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])

    @property
    def goes(self) -> bool:
        return self.removal.verdict in (Verdict.DELETE, Verdict.WAIT)


@dataclass(frozen=True)
class Outlook:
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
    ) -> list[Outcome]:
        """As if someone had confirmed the deletion of the objects that `agrees` accepts.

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

        lives = await each_of(items, read)
        found = [(item, live) for item, live in zip(items, lives, strict=True) if live]
        agreed = {live["metadata"]["uid"] for item, live in found if agrees(item)}
        inspector.terms = replace(
            inspector.terms,
            confirmed=inspector.terms.confirmed | agreed,
            ignores_users=inspector.terms.ignores_users or not self.with_users,
        )
        decide = inspector.decide if self.with_users else inspector.fate
        removals = await each_of(found, lambda pair: decide(*pair))
        outcomes = []
        for (item, live), removal in zip(found, removals, strict=True):
            outcome = Outcome(item, live, removal)
            nested = item.id.type == COMPONENT and outcome.goes and outcome.uid not in above
            outcomes += await self._nested(outcome, agrees_within, above) if nested else [outcome]
        return outcomes

    async def _nested(self, child: Outcome, agrees: bool, above: Sequence[str]) -> list[Outcome]:
        try:
            inner = await self.of(
                await self.inspector_of(child.live),
                agrees=lambda _: agrees,
                agrees_within=agrees,
                above=[*above, child.uid],
            )
        except (ComponentError, Retriable, KubeError) as error:
            return [child._replace(unknown=str(error))]
        return [child, *(e if e.within else e._replace(within=child.item.id.key) for e in inner)]


def is_newly_obsolete(item: Item) -> bool:
    """Whether an approval covers it. What is retained already needs a word of its own."""
    return not item.retained and item.delete_policy != SET_CLAIM
