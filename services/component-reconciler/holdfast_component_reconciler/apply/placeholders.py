"""Finding the values that someone has put where a manifest leaves room for one."""

from collections.abc import Iterator
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.named_items import by_name, name_of
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.apply import field_sets, ownership
from holdfast_component_reconciler.apply.fields import Match, Path

_DATA = "data", "binaryData"


def filled(manifest: Json, live: Json) -> list[Path]:
    """The paths of those values. They exist nowhere else, so no apply may erase them."""
    paths = list(dict.fromkeys([*_empty_texts(manifest, live, ()), *_added_keys(manifest, live)]))
    if not paths:
        return []
    deployed: Json = {}
    by_others: Json = {}
    for entry in field_sets.entries(live):
        fields = entry.get("fieldsV1") or {}
        if entry.get("manager") in (OPERATOR, *ownership.HELM):
            deployed = field_sets.union(deployed, fields)
        else:
            by_others = field_sets.union(by_others, fields)

    def is_deployed(path: Path) -> bool:
        """What an earlier revision or the Helm release has set is no one's own value."""
        as_text = _has(deployed, ("stringData", *path[1:])) and not _has(by_others, path)
        return _has(deployed, path) or (path[0] == "data" and as_text)

    return [path for path in paths if not is_deployed(path)]


def _has(fields: Json, path: Path) -> bool:
    """A mapping that was applied empty looks as if it were owned whole, with all its later keys."""
    if len(path) == 2 and path[0] in (*_DATA, "stringData"):
        return f"f:{path[1]}" in fields.get(f"f:{path[0]}", ())
    return bool(field_sets.split(fields, [path])[0])


def _empty_texts(wanted: Any, live: Any, path: Path) -> Iterator[Path]:
    if isinstance(wanted, dict) and isinstance(live, dict):
        for name, value in wanted.items():
            yield from _empty_texts(value, live.get(name), (*path, name))
    elif isinstance(wanted, list) and isinstance(live, list):
        twins = by_name(live)
        for item in wanted:
            if (name := name_of(item)) in twins:
                yield from _empty_texts(item, twins[name], (*path, Match("name", str(name))))
    elif wanted == "" and live:
        yield path


def _added_keys(manifest: Json, live: Json) -> Iterator[Path]:
    """In a ConfigMap that has values of its own, a key that it does not name is drift."""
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
