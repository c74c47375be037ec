"""Finding the values that someone has put where a manifest leaves room for one."""

from collections.abc import Iterator

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.ssa import field_managers, field_sets
from holdfast_component_reconciler.ssa.paths import Match, Path
from holdfast_component_reconciler.ssa.walk import Position, leaves

_DATA = "data", "binaryData"


def filled(manifest: Json, live: Json) -> list[Path]:
    """List the paths of the filled values. They exist nowhere else, so no apply may erase them."""
    paths = list(dict.fromkeys([*_empty_texts(manifest, live), *_added_keys(manifest, live)]))
    if not paths:
        return []
    deployed: Json = {}
    by_others: Json = {}
    for entry in field_sets.entries(live):
        fields = entry.get("fieldsV1") or {}
        if entry.get("manager") in (OPERATOR, *field_managers.HELM):
            deployed = field_sets.union(deployed, fields)
        else:
            by_others = field_sets.union(by_others, fields)

    def is_deployed(path: Path) -> bool:
        """Tell whether an earlier revision or the Helm release set it, so it is no one's own."""
        as_text = _has(deployed, ("stringData", *path[1:])) and not _has(by_others, path)
        return _has(deployed, path) or (path[0] == "data" and as_text)

    return [path for path in paths if not is_deployed(path)]


def _has(fields: Json, path: Path) -> bool:
    """Tell whether a field set has the path.

    Data keys must be named: a mapping that was applied empty looks as if it were owned whole, with
    all its later keys.
    """
    if len(path) == 2 and path[0] in (*_DATA, "stringData"):
        return f"f:{path[1]}" in fields.get(f"f:{path[0]}", ())
    return bool(field_sets.split(fields, [path])[0])


def _empty_texts(manifest: Json, live: Json) -> Iterator[Path]:
    """Yield the paths of the manifest's empty texts that have a live value.

    Only a name identifies an item of a list well enough to leave a field of it alone.
    """
    for path, wanted, found in leaves(manifest, live):
        named = all(step.name is not None for step in path if isinstance(step, Position))
        if wanted == "" and found and named:
            yield tuple(Match("name", str(s.name)) if isinstance(s, Position) else s for s in path)


def _added_keys(manifest: Json, live: Json) -> Iterator[Path]:
    """Yield the keys that were filled into a Secret or ConfigMap.

    In a ConfigMap that has values of its own, a key that it does not name is drift.
    """
    if manifest["apiVersion"] != "v1" or manifest["kind"] not in ("Secret", "ConfigMap"):
        return
    sections = {name: manifest.get(name) or {} for name in _DATA}
    if not all(isinstance(section, dict) for section in sections.values()):
        return
    takes_any = manifest["kind"] == "Secret" or not any(sections.values())
    for name, section in sections.items():
        for key, value in (live.get(name) or {}).items():
            if value and not section.get(key) and (takes_any or key in section):
                yield name, key
