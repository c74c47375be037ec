"""Paths to fields, such as `spec.containers[name=app].image`, and leaving those to others."""

import copy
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


def with_live_values(manifest: Json, live: Json, paths: list[Path]) -> Json:
    """The manifest, changed to say at each path what the live object says, or nothing."""
    result = copy.deepcopy(manifest) if paths else manifest
    for *parents, last in paths:
        ours, theirs = result, live
        for step in parents:
            ours, theirs = _child(ours, step), _child(theirs, step)
        if (old := _child(ours, last)) is _MISSING:
            continue
        new = _child(theirs, last)
        container: Any = ours
        place = container.index(old) if isinstance(last, Match) else last
        if new is _MISSING:
            del container[place]
        else:
            container[place] = new
    return result


def _child(value: Any, step: str | Match) -> Any:
    if isinstance(step, Match):
        return next(filter(step.picks, value), _MISSING) if isinstance(value, list) else _MISSING
    return value.get(step, _MISSING) if isinstance(value, dict) else _MISSING
