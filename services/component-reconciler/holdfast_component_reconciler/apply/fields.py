"""Paths to fields, such as `spec.containers[name=app].image`, and leaving those to others."""

import copy
import functools
from typing import Any

from holdfast_common.field_paths import Every, Match, parse_steps
from holdfast_common.kube.objects import Json

__all__ = ["Match", "Path", "parse_paths", "with_live_values"]

_HINT = "write one such as spec.replicas, data['a.txt'] or spec.containers[name=app].image"
_MISSING = object()

Path = tuple[str | Match, ...]


def parse_paths(text: str) -> list[Path]:
    """A list with commas. Raises ValueError."""
    return [_parse_path(each) for each in map(str.strip, text.split(",")) if each]


def _parse_path(text: str) -> Path:
    path = list[str | Match]()
    for step in parse_steps(text, hint=_HINT, lenient=True):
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
    """The manifest, changed to say at each path what the live object says, or nothing.

    Only with `add` does it get a value that it has none for, which a PUT would remove.
    """
    result = copy.deepcopy(manifest) if paths else manifest
    for path in paths:
        new = functools.reduce(_child, path, live)
        container: Any = result
        for at, step in enumerate(path):
            old, last = _child(container, step), at == len(path) - 1
            if old is _MISSING or (old is None and not last):
                if add and new is not _MISSING:
                    _add(container, step, path[at + 1 :], new)
                break
            if not last:
                container = old
            elif new is _MISSING:
                del container[container.index(old) if isinstance(step, Match) else step]
            else:
                container[container.index(old) if isinstance(step, Match) else step] = new
    return result


def _add(container: Any, step: str | Match, rest: Path, value: object) -> None:
    """Mappings on the way are made, but no item of a list that would lack its other fields."""
    if any(isinstance(each, Match) for each in rest[:-1]) or (isinstance(step, Match) and rest):
        return
    for each in reversed(rest):
        value = [value] if isinstance(each, Match) else {each: value}
    if isinstance(step, Match) and isinstance(container, list):
        container.append(value)
    elif isinstance(step, str) and isinstance(container, dict):
        container[step] = value


def _child(value: Any, step: str | Match) -> Any:
    if isinstance(step, Match):
        return next(filter(step.picks, value), _MISSING) if isinstance(value, list) else _MISSING
    return value.get(step, _MISSING) if isinstance(value, dict) else _MISSING
