"""Comparing a manifest's values with the live ones, to which the API server has added defaults."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from holdfast_component_reconciler.ssa.walk import leaves

#: An item that is not found among this many of its likes counts as edited, which costs one apply.
_MOST_COMPARED = 32


def is_subset(wanted: Any, live: Any) -> bool:
    """Tell whether `live` says all that `wanted` does. The API server leaves empty values out."""
    if isinstance(wanted, dict):
        inner = {} if live is None else live
        return isinstance(inner, dict) and all(
            is_subset(v, inner.get(k)) for k, v in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(is_subset, wanted, live))
    return wanted is None or bool(wanted == live) or (not wanted and live is None)


def differences(wanted: Any, live: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path and both values of each innermost field in which `live` differs."""
    for leaf in leaves(wanted, live):
        if not is_subset(leaf.wanted, leaf.live):
            yield leaf.field, leaf.wanted, leaf.live


class Pool:
    """A live list, in which an item is looked for only among those that share its rarest value."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items
        self._having: dict[Hashable, list[Any]] = {}
        for item in items:
            for leaf in _values(item):
                self._having.setdefault(leaf, []).append(item)

    def is_subset(self, wanted: object, position: int) -> bool:
        """Tell whether some live item says all that `wanted` does.

        `position` is where the manifest has the item, and so where it most likely is.
        """
        likes = (self._having.get(value, ()) for value in _values(wanted))
        fewest: Sequence[Any] = min(likes, key=len, default=self._items)
        likely = itertools.chain(self._items[position : position + 1], fewest[:_MOST_COMPARED])
        return any(is_subset(wanted, item) for item in likely)


def _values(value: object, place: tuple[object, ...] = ()) -> Iterator[Hashable]:
    """Yield each scalar with its place, but no empty one, which the live item need not have."""
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(inner, (*place, step))
    elif value:
        yield place, value
