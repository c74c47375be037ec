"""The sets of fields in `metadata.managedFields`, and arithmetic on them.

A set is a tree. `f:name` is a field, `k:{...}` a list's item by its key, `v:...` an item of a set,
and `.` the node itself.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import (
    ALLOW_EMPTY,
    CONTROLS,
    FLUX_PRUNE,
    FLUX_RECONCILE,
    FOR_OTHER_SERVICES,
    IGNORE_FIELDS,
    KEEP_MARKERS,
    OPERATOR,
    PAUSED,
    PRUNE_LIMIT,
    TAKEN_OVER,
    TAKEN_OVER_CONTENT,
)
from holdfast_component_reconciler.ssa.list_items import Items, hashable, key_in
from holdfast_component_reconciler.ssa.paths import Match, Path, matches_of

RESTARTED_AT = ("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
#: What is never taken from another manager.
NEVER_TAKEN: list[Path] = [
    ("metadata", "finalizers"),
    ("metadata", "ownerReferences"),
    *(("metadata", "annotations", control) for control in CONTROLS),
    ("metadata", "annotations", PAUSED),
    ("metadata", "annotations", IGNORE_FIELDS),
    *(("metadata", "annotations", marker) for marker in KEEP_MARKERS),
    ("metadata", "labels", FLUX_PRUNE),
    *(("metadata", place, FLUX_RECONCILE) for place in ("labels", "annotations")),
    *(
        ("metadata", "annotations", name)
        for name in (ALLOW_EMPTY, PRUNE_LIMIT, TAKEN_OVER, TAKEN_OVER_CONTENT)
    ),
    *(("metadata", "annotations", name) for name in FOR_OTHER_SERVICES),
    RESTARTED_AT,
]


def entries(live: Json) -> list[Json]:
    return live["metadata"].get("managedFields") or []


def is_our_apply(entry: Json) -> bool:
    return (
        entry.get("manager") == OPERATOR
        and entry.get("operation") == "Apply"
        and not entry.get("subresource")
    )


def ours(live: Json) -> Json:
    return next((entry.get("fieldsV1") or {} for entry in entries(live) if is_our_apply(entry)), {})


def absent_from(fields: Json, value: Any) -> Json:
    """Return the part of the set that the value lacks. A list's item counts as a whole."""
    absent: Json = {}
    items = Items(value) if isinstance(value, list) else None
    members = functools.cache(lambda: set(map(hashable, value))) if items else set
    for name, inner in fields.items():
        if name.startswith("f:"):
            child = value.get(name[2:]) if isinstance(value, dict) else None
        elif name == "." or items is None:
            child = value if name == "." else None
        elif name.startswith("k:"):
            child = items.with_key(key_in(name))
        else:
            child = hashable(key_in(name)) in members() or None
        if child is None and not (inner and name.startswith("f:")):
            absent[name] = {}
        elif deeper := absent_from(inner, child):
            absent[name] = deeper
    return absent


def without(fields: Json, others: Json) -> Json:
    """Subtract one set from another. A leaf of `others` takes away all that is below it."""
    kept = {}
    for name, inner in fields.items():
        if name not in others:
            kept[name] = inner
        elif others[name] and (deeper := without(inner, others[name])):
            kept[name] = deeper
    return kept


def split(fields: Json, paths: list[Path]) -> tuple[Json, Json]:
    """Split the set into the part that lies on the paths, and the rest."""
    on, off = {}, {}
    by_step: dict[str | Match, list[Path]] = {}
    for path in paths:
        by_step.setdefault(path[0], []).append(path[1:])
    for name, inner in fields.items():
        rests = [rest for step in _steps_to(name) for rest in by_step.get(step, ())]
        if not rests:
            off[name] = inner
        elif () in rests or not inner:
            on[name] = inner
        else:
            deeper_on, deeper_off = split(inner, rests)
            if deeper_off.keys() - {"."}:
                off[name] = deeper_off
            if deeper_on:
                on[name] = deeper_on
    return on, off


def union(first: Json, second: Json) -> Json:
    return first | {name: union(first.get(name, {}), inner) for name, inner in second.items()}


def leaves(fields: Json, path: str) -> Iterator[str]:
    for name, inner in fields.items():
        if name != ".":
            here = f"{path}.{name[2:]}" if name.startswith("f:") else f"{path}[{name[2:]}]"
            yield from leaves(inner, here) if inner else [here]


def _steps_to(name: str) -> Sequence[str | Match]:
    if name.startswith("k:"):
        return matches_of(key_in(name))
    return [name[2:]] if name.startswith("f:") else []
