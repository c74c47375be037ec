"""Paths to fields, such as `spec.containers[name=app].image`, and leaving those to others."""

import copy
import re
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json

_STEP = re.compile(r"""\.?([\w$/-]+)|\[["']([^"']+)["']\]|\[([\w-]+)=([^\]]+)\]""")
_MISSING = object()


class Match(NamedTuple):
    """The item of a list whose `field` is `value`."""

    field: str
    value: str

    def picks(self, item: object) -> bool:
        return isinstance(item, dict) and str(item.get(self.field)) == self.value


Path = tuple[str | Match, ...]


def parse_paths(text: str) -> list[Path]:
    """A list with commas. Raises ValueError."""
    paths = []
    for written in filter(None, map(str.strip, text.split(","))):
        steps = list(_STEP.finditer(written))
        if "".join(each[0] for each in steps) != written or written.startswith(("/", "[")):
            raise ValueError(
                f"{written!r} is not a path such as spec.replicas, data['a.txt'] or "
                "spec.containers[name=app].image"
            )
        path = tuple(each[1] or each[2] or Match(each[3], each[4]) for each in steps)
        if path[0] in ("apiVersion", "kind") or (path[0] == "metadata" and len(path) < 3):
            raise ValueError(f"{written} cannot be ignored; name single labels or annotations")
        paths.append(path)
    return paths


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
