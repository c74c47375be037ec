"""Finding a list's items without going through the list for each one."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from holdfast_common.kube.objects import Json

#: The names of the fields that make up a key.
_Shape = tuple[str, ...]


def key_in(name: str) -> Any:
    """Decode the JSON in a field set's `k:{...}` or `v:...`."""
    return msgspec.json.decode(name[2:])


def hashable(value: object) -> Hashable:
    nested = isinstance(value, dict | list)
    return msgspec.json.encode(value, order="sorted") if nested else value


def _given(item: object, shape: _Shape) -> Json:
    """Return the item's part of a key. A manifest may omit defaults, such as a port's protocol."""
    if not isinstance(item, dict) or not (
        given := {field: item[field] for field in shape if field in item}
    ):
        return {}
    return {"protocol": "TCP", **given} if "protocol" in shape else given


def _values(key: Json, fields: _Shape) -> Hashable:
    return tuple(hashable(key[field]) for field in fields)


class Items:
    """A list, whose items are found by their keys."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items
        #: The first position, by a key's shape, those of its fields that are set, and their values.
        self._positions: dict[_Shape, dict[_Shape, dict[Hashable, int]]] = {}

    def with_key(self, key: Json) -> Any:
        """Return the first item with this key, or None."""
        if (shape := tuple(key)) not in self._positions:
            groups = self._positions.setdefault(shape, {})
            for at, item in enumerate(self._items):
                if fields := tuple(given := _given(item, shape)):
                    groups.setdefault(fields, {}).setdefault(_values(given, fields), at)
        found = (
            group.get(_values(key, fields)) for fields, group in self._positions[shape].items()
        )
        first = min((at for at in found if at is not None), default=None)
        return None if first is None else self._items[first]


class Keys:
    """The keys in a list's field set, which are found by the items that have them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._keys: dict[_Shape, list[tuple[str, Json]]] = {}
        for name in (name for name in names if name.startswith("k:")):
            self._keys.setdefault(tuple(key := key_in(name)), []).append((name, key))
        self._by_values: dict[tuple[_Shape, _Shape], dict[Hashable, tuple[str, Json]]] = {}

    def of(self, item: object) -> Iterator[tuple[str, Json]]:
        """Yield each key that the item has, after its name in the field set."""
        for shape, keys in self._keys.items():
            if not (fields := tuple(given := _given(item, shape))):
                continue
            if (shape, fields) not in self._by_values:
                self._by_values[shape, fields] = {
                    _values(key[1], fields): key for key in reversed(keys)
                }
            if found := self._by_values[shape, fields].get(_values(given, fields)):
                yield found
