"""Which objects would go with a Namespace or a CRD, if that were deleted."""

from collections.abc import Hashable, Iterable

from holdfast_component_reconciler.api.inventory import CRD, NAMESPACE, Id, Item


class Contents:
    """An index of items by the Namespace or CRD that holds them."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._within: dict[Hashable, list[Id]] = {}
        for item in items:
            for place in (item.namespace, *types_matching(item)):
                self._within.setdefault(place, []).append(item.id)

    def of(self, container: Item) -> list[Id]:
        """List the items that the container would take with it."""
        return [id_ for place in _places(container) for id_ in self._within.get(place, ())]


def types_matching(item: Item) -> tuple[tuple[str, str], ...]:
    """Return the groups and kinds by which a managed type may name the item's type."""
    return (item.group, item.kind), (item.group, "*")


def _places(container: Item) -> list[Hashable]:
    if container.id.type == NAMESPACE:
        return [container.name]
    return [
        (managed.group, managed.kind)
        for managed in container.managed_types
        if container.id.type == CRD
    ]
