"""Finding what deleted Components have left behind, by its label."""

from collections.abc import Sequence
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import (
    CRD,
    SET_CLAIM,
    Id,
    Item,
    ManagedType,
    Owner,
    owner_label,
)
from holdfast_component_reconciler.api.names import LEFT_BEHIND, OWNER_ID
from holdfast_component_reconciler.revisions.secrets import component_of


class LeftBehind(NamedTuple):
    """An object that a deleted Component has left behind."""

    resource: Resource
    #: Its metadata.
    live: Json

    @property
    def id(self) -> Id:
        return Id(self.resource.group, self.resource.kind, *key_of(self.live))

    @property
    def component(self) -> Key:
        """The Component that has left it."""
        if stored_for := component_of(self.live):
            return Key(self.id.namespace, stored_for)
        return Owner(annotations_of(self.live).get(OWNER_ID, ""), "").key

    @property
    def item(self) -> Item:
        """The item that it would have if it were still in an inventory."""
        item = Item.found(self.id, self.resource.api_version.rpartition("/")[2])
        if self.id.type == CRD:  # its instances are found by its spec, not by this
            return item.changed(managed_types=(ManagedType("", "*", ""),))
        return item if owner_label(self.live) else item.changed(delete_policy=SET_CLAIM)


async def left_behind(
    client: Client, resources: Sequence[Resource], namespace: str | None
) -> list[LeftBehind]:
    """Find what is left behind of these kinds, in one namespace or in all.

    What may not be listed is left out.
    """

    async def search(resource: Resource) -> list[LeftBehind]:
        place = namespace if resource.namespaced else None
        selection = Selection(place, f"{LEFT_BEHIND}=true", metadata_only=True)
        try:
            listed = [obj async for obj in client.items(resource, selection)]
        except (Forbidden, NotServed):
            return []
        # Controllers copy labels to what they make.
        return [
            LeftBehind(resource, obj)
            for obj in listed
            if not {"deletionTimestamp", "ownerReferences"} & obj["metadata"].keys()
        ]

    searched = await gather_limited(
        [r for r in resources if not r.verbs or "delete" in r.verbs], search
    )
    return sorted((found for listed in searched for found in listed), key=lambda found: found.id)
