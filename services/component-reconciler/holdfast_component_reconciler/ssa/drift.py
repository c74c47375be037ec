"""Telling from managedFields, without a request, whether someone has edited what we applied.

Whoever changes or removes a field takes it out of our set. Defaults, rounding and admission
webhooks do not, so unlike a comparison of values this raises no false alarms.
"""

import functools
from collections.abc import Iterator
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.ssa import field_managers, field_sets
from holdfast_component_reconciler.ssa.field_owners import Edit, FieldOwners, ListItem, Steps
from holdfast_component_reconciler.ssa.list_items import Items, Keys
from holdfast_component_reconciler.ssa.paths import Path
from holdfast_component_reconciler.ssa.subset import Pool, is_subset

_UNTRACKED = ("apiVersion", "kind")


def edited_fields(manifest: Json, live: Json) -> list[Edit]:
    metadata = {k: v for k, v in manifest["metadata"].items() if k not in ("name", "namespace")}
    wanted = {k: v for k, v in manifest.items() if k not in _UNTRACKED} | {"metadata": metadata}
    found = list(_edits(wanted, live, field_sets.ours(live) or None, ()))
    return list(map(FieldOwners(live).edit_at, found)) if found else []


def without_placeholders(manifest: Json, live: Json) -> Json:
    """Drop the empty values that others have filled in, such as a webhook's `caBundle: ""`."""
    return dict(_unfilled(manifest, live, field_sets.ours(live) or field_managers.installed(live)))


def _unfilled(wanted: Any, live: Any, owned: Json | None) -> Any:
    """Drop the filled placeholders below one place.

    `owned` is as for `_edits`. We own nothing of a mapping whose keys were all filled in.
    """
    if isinstance(wanted, dict) and isinstance(live, dict) and owned != {}:
        owned = owned or {}
        left = {
            name: _unfilled(value, live.get(name), owned.get(f"f:{name}"))
            for name, value in wanted.items()
            if f"f:{name}" in owned or value not in ("", [], None) or not live.get(name)
        }
        # Applying the emptied mapping would make it ours as a whole.
        return {name: value for name, value in left.items() if value != {} or wanted[name] == {}}
    if isinstance(wanted, list) and isinstance(live, list) and owned:
        return [_unfilled(*twin) for twin in _twins(wanted, live, owned)]
    return wanted


def _twins(
    wanted: list[Any], live: list[Any], owned: Json
) -> Iterator[tuple[Any, Any, Json | None]]:
    """Yield each item, the live one with its key, and our fields in that, or None if not ours."""
    keys, items = Keys(owned), Items(live)
    for item in wanted:
        if found := next(keys.of(item), None):
            yield item, items.with_key(found[1]), owned[found[0]]
        else:
            yield item, None, None


def we_set_annotation(live: Json, name: str) -> bool:
    own = (
        entry.get("fieldsV1") or {}
        for entry in field_sets.entries(live)
        if entry.get("manager") == OPERATOR
    )
    return any(
        f"f:{name}" in fields.get("f:metadata", {}).get("f:annotations", {}) for fields in own
    )


def added_by_kubectl(live: Json, ignored: list[Path]) -> list[Edit]:
    ours = set(field_sets.leaves(field_sets.ours(live), ""))
    return [
        Edit(path.lstrip("."), entry["manager"])
        for entry in field_sets.entries(live)
        if entry.get("manager", "").startswith("kubectl") and not entry.get("subresource")
        for path in field_sets.leaves(
            field_sets.split(entry.get("fieldsV1") or {}, [*field_sets.NEVER_TAKEN, *ignored])[1],
            "",
        )
        if path not in ours
    ]


def _edits(wanted: Any, live: Any, owned: Json | None, path: Steps) -> Iterator[Steps]:
    """Yield the paths of the edited fields below one place.

    `owned` is our part of the field set here: None if we have none, empty if we own it whole.
    """
    if isinstance(wanted, dict) and isinstance(live, dict):
        for name, value in wanted.items():
            inner = owned.get(f"f:{name}") if owned else None
            yield from _edits(value, live.get(name), inner, (*path, name))
    elif isinstance(wanted, list) and isinstance(live, list) and owned:
        pool = functools.cache(lambda: Pool(live))
        for at, (item, twin, inner) in enumerate(_twins(wanted, live, owned)):
            if inner is not None:
                yield from _edits(item, twin, inner, (*path, ListItem(at, item)))
            elif not pool().is_subset(item, at):
                yield (*path, ListItem(at, item))
    elif (owned != {} or isinstance(wanted, dict)) and not is_subset(wanted, live):
        yield path
