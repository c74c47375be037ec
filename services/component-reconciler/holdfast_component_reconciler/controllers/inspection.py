"""Making the inspector of any Component, for the service and for the `holdfast` command."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.spec import Component, TypePattern, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.controllers.peers import ComponentPeers, Directory
from holdfast_component_reconciler.objects.context import RemovalContext
from holdfast_component_reconciler.plan.removal import Occasion
from holdfast_component_reconciler.prune.inspector import Inspector, terms_of
from holdfast_component_reconciler.revisions.foresight import Foresight
from holdfast_component_reconciler.revisions.store import RevisionStore
from holdfast_component_reconciler.takeover.released_status import read_status


@dataclass(frozen=True)
class Inspection:
    """Builds inspectors, which gather the facts about removing a Component's objects."""

    own_client: Client
    data_kinds: Sequence[TypePattern]
    store: RevisionStore
    directory: Callable[[], Awaitable[Directory]]
    foresight: Foresight

    def context(
        self, component: Component, status: Callable[[], Status], *, deploys: bool = False
    ) -> RemovalContext:
        return RemovalContext(
            self.own_client,
            self.data_kinds,
            ComponentPeers(component, self.directory, self.foresight, status if deploys else None),
            lambda id_: self.store.content_with(component.key, status(), id_),
        )

    async def inspector(
        self,
        component: Component,
        status: Status,
        inventory: Inventory,
        occasion: Occasion,
        *,
        from_helm: bool = False,
    ) -> Inspector:
        clusters = self.foresight.clusters(component)
        return Inspector(
            component,
            await clusters.owner(),
            await clusters.target(),
            self.context(component, lambda: status),
            inventory,
            terms_of(component, status, occasion),
            from_helm=from_helm,
        )

    async def of_deletion(self, obj: Json) -> Inspector:
        inventory = await self.store.load_inventory(obj)
        return await self.inspector(
            read_component(obj), read_status(obj), inventory, Occasion.DELETION
        )
