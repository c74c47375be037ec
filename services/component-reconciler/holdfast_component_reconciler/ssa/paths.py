"""Paths to fields, such as `spec.containers[name=app].image`, and leaving those to others."""

import copy
import functools
from typing import Any

from holdfast_common.field_paths import Every, Match, parse_steps
from holdfast_common.kube.objects import Json

__all__ = ["Match", "Path", "matches_of", "parse_paths", "with_live_values"]

_HINT = "write one such as spec.replicas, data['a.txt'] or spec.containers[name=app].image"
_MISSING = object()

Path = tuple[str | Match, ...]


def parse_paths(text: str) -> list[Path]:
    """Parse a list of paths with commas between them, or raise ValueError."""
    return [_parse_path(part) for part in map(str.strip, text.split(",")) if part]


def _parse_path(text: str) -> Path:
    path = list[str | Match]()
    try:
        steps = parse_steps(text, hint=_HINT, lenient=True)
    except ValueError:  # its message has cut the text, which has to be masked first
        raise ValueError(f"{text!r} is not a path; {_HINT}") from None
    for step in steps:
        if isinstance(step, Every):
            raise ValueError(
                f"{text} cannot be ignored: [*] is not supported here; "
                "name the whole list, or one item as in containers[name=app]"
            )
        path.append(step)
    if path[0] in ("apiVersion", "kind") or (path[0] == "metadata" and len(path) < 3):
        raise ValueError(f"{text} cannot be ignored; name single labels or annotations")
    return tuple(path)


def with_live_values(manifest: Json, live: Json, paths: list[Path], *, add: bool = False) -> Json:
    """Return the manifest, changed to say at each path what the live object says, or nothing.

    Only with `add` does it get a value that it has none for, which a PUT would remove.
    """
    result = copy.deepcopy(manifest) if paths else manifest
    lists = _Lists()
    for path in dict.fromkeys(paths):
        new = functools.reduce(lists.child, path, live)
        container: Any = result
        for at, step in enumerate(path):
            old, last = lists.child(container, step), at == len(path) - 1
            if old is _MISSING or (old is None and not last):
                if add and new is not _MISSING:
                    _add(container, step, path[at + 1 :], new)
                break
            if not last:
                container = old
            elif isinstance(step, Match):
                lists.replace(container, step, new)
            elif new is _MISSING:
                del container[step]
            else:
                container[step] = new
    lists.close_gaps()
    return result


def matches_of(item: object) -> list[Match]:
    """List the steps that pick this item of a list."""
    fields = item.items() if isinstance(item, dict) else ()
    return [Match(name, str(value)) for name, value in fields if not isinstance(value, dict | list)]


def _add(container: Any, step: str | Match, rest: Path, value: object) -> None:
    """Add a value, making mappings on the way, but no list item that would lack other fields."""
    if any(isinstance(later, Match) for later in rest[:-1]) or (isinstance(step, Match) and rest):
        return
    for later in reversed(rest):
        value = [value] if isinstance(later, Match) else {later: value}
    if isinstance(step, Match) and isinstance(container, list):
        container.append(value)
    elif isinstance(step, str) and isinstance(container, dict):
        container[step] = value


class _Lists:
    """Follows steps, and indexes each list that they lead into once.

    A removed item leaves a gap until the end, so that the positions in the index stay true.
    """

    def __init__(self) -> None:
        #: By `id`: the list, how many of its items are indexed, and their positions.
        self._indexes: dict[int, tuple[list[Any], int, dict[Match, list[int]]]] = {}
        self._with_gaps: dict[int, list[Any]] = {}

    def child(self, value: Any, step: str | Match) -> Any:
        if not isinstance(step, Match):
            return value.get(step, _MISSING) if isinstance(value, dict) else _MISSING
        at = self._position(value, step) if isinstance(value, list) else None
        return _MISSING if at is None else value[at]

    def replace(self, items: list[Any], step: Match, new: object) -> None:
        if (at := self._position(items, step)) is not None:
            items[at] = new
        if new is _MISSING:
            self._with_gaps[id(items)] = items

    def close_gaps(self) -> None:
        for items in self._with_gaps.values():
            items[:] = [item for item in items if item is not _MISSING]

    def _position(self, items: list[Any], step: Match) -> int | None:
        _, indexed, positions = self._indexes.get(id(items)) or (items, 0, {})
        for at in range(indexed, len(items)):
            for match in matches_of(items[at]):
                positions.setdefault(match, []).append(at)
        self._indexes[id(items)] = items, len(items), positions
        return next((at for at in positions.get(step, ()) if step.picks(items[at])), None)
