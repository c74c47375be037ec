"""Telling from managedFields, without a request, whether someone has edited what we applied.

Whoever changes or removes a field takes it out of our set. Defaults, rounding and admission
webhooks do not, so unlike a comparison of values this raises no false alarms.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import IGNORE_FIELDS, OPERATOR, PAUSED
from holdfast_component_reconciler.apply.fields import Match, Path

#: What SsaOverride leaves to kubectl.
_NEVER_TAKEN: list[Path] = [
    ("metadata", "finalizers"),
    ("metadata", "ownerReferences"),
    ("metadata", "annotations", PAUSED),
    ("metadata", "annotations", IGNORE_FIELDS),
    ("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"),
]
_UNTRACKED = ("apiVersion", "kind")


def edited_fields(manifest: Json, live: Json) -> list[str]:
    metadata = {k: v for k, v in manifest["metadata"].items() if k not in ("name", "namespace")}
    wanted = {k: v for k, v in manifest.items() if k not in _UNTRACKED} | {"metadata": metadata}
    return [path.lstrip(".") for path in _edits(wanted, live, _our_fields(live) or None, "")]


def without_placeholders(manifest: Json, live: Json) -> Json:
    """Less the empty values that others have filled in, such as a webhook's `caBundle: ""`."""
    return dict(_unfilled(manifest, live, _our_fields(live)))


def _unfilled(wanted: Any, live: Any, owned: Json | None) -> Any:
    if isinstance(wanted, dict) and isinstance(live, dict) and owned:
        return {
            name: _unfilled(value, live.get(name), owned.get(f"f:{name}", {}))
            for name, value in wanted.items()
            if f"f:{name}" in owned or value not in ("", [], None) or not live.get(name)
        }
    if isinstance(wanted, list) and isinstance(live, list) and owned:
        return [_unfilled(item, *_twin(item, live, owned)) for item in wanted]
    return wanted


def _twin(item: object, live: list[Any], owned: Json) -> tuple[Any, Json | None]:
    """The live item with the same key, and our fields in it: None if we own no such key."""
    for name, inner in owned.items():
        if name.startswith("k:") and _has_key(item, key := _list_key(name)):
            return next((each for each in live if _has_key(each, key)), None), inner
    return None, None


@functools.lru_cache(4096)
def _list_key(name: str) -> Any:
    return json.loads(name.removeprefix("k:"))


def we_set_annotation(live: Json, name: str) -> bool:
    return f"f:{name}" in _our_fields(live).get("f:metadata", {}).get("f:annotations", {})


def last_editor(live: Json) -> str:
    others = [
        e
        for e in _entries(live)
        if e.get("manager") != OPERATOR and e.get("subresource") != "status"
    ]
    return str(max(others, key=lambda each: each.get("time", ""), default={}).get("manager", ""))


def covers(wanted: Any, live: Any) -> bool:
    """Whether `live` says all that `wanted` does. The API server leaves empty values out."""
    if isinstance(wanted, dict):
        inner = {} if live is None else live
        return isinstance(inner, dict) and all(covers(v, inner.get(k)) for k, v in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(covers, wanted, live))
    return wanted is None or bool(wanted == live) or (not wanted and live is None)


def taken_over(live: Json, ignored: list[Path], *, from_kubectl: bool) -> list[Json] | None:
    """managedFields in which our apply owns what we once PUT and, if asked, what kubectl set.

    The next apply then drops those fields unless the manifest has them. None if there are none.
    """
    ours: Json = {}
    others, taken = [], False
    for entry in _entries(live):
        manager, fields = entry.get("manager", ""), entry.get("fieldsV1") or {}
        if _is_our_apply(entry):
            ours = _union(ours, fields)
            continue
        wanted = manager == OPERATOR or (from_kubectl and manager.startswith("kubectl"))
        if wanted and not entry.get("subresource"):
            left, moved = _split(fields, [*_NEVER_TAKEN, *ignored])
            if moved:
                ours, taken = _union(ours, moved), True
                others += [{**entry, "fieldsV1": left}] if left else []
                continue
        others.append(entry)
    header = {"manager": OPERATOR, "operation": "Apply", "apiVersion": live["apiVersion"]}
    return [{**header, "fieldsType": "FieldsV1", "fieldsV1": ours}, *others] if taken else None


def moved_from(api_version: str, live: Json) -> list[Json]:
    """managedFields in which the entries of that version are of the object's present one."""
    return [
        {**each, "apiVersion": live["apiVersion"]}
        if each.get("apiVersion") == api_version
        else each
        for each in _entries(live)
    ]


def added_by_kubectl(live: Json, ignored: list[Path]) -> list[str]:
    ours = set(_leaves(_our_fields(live), ""))
    return [
        path.lstrip(".")
        for entry in _entries(live)
        if entry.get("manager", "").startswith("kubectl") and not entry.get("subresource")
        for path in _leaves(_split(entry.get("fieldsV1") or {}, [*_NEVER_TAKEN, *ignored])[1], "")
        if path not in ours
    ]


def _entries(live: Json) -> list[Json]:
    return live["metadata"].get("managedFields") or []


def _is_our_apply(entry: Json) -> bool:
    return (
        entry.get("manager") == OPERATOR
        and entry.get("operation") == "Apply"
        and not entry.get("subresource")
    )


def _our_fields(live: Json) -> Json:
    return next((e.get("fieldsV1") or {} for e in _entries(live) if _is_our_apply(e)), {})


def _edits(wanted: Any, live: Any, owned: Json | None, path: str) -> Iterator[str]:
    """`owned` is our part of the field set here: None if we have none, empty if we own it whole."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for name, value in wanted.items():
            inner = owned.get(f"f:{name}") if owned else None
            yield from _edits(value, live.get(name), inner, f"{path}.{name}")
    elif isinstance(wanted, list) and isinstance(live, list) and owned:
        for at, item in enumerate(wanted):
            twin, inner = _twin(item, live, owned)
            if inner is not None:
                yield from _edits(item, twin, inner, f"{path}[{at}]")
            elif not any(covers(item, each) for each in live):
                yield f"{path}[{at}]"
    elif (owned != {} or isinstance(wanted, dict)) and not covers(wanted, live):
        yield path


def _has_key(item: object, key: Json) -> bool:
    """A key's fields may be defaults that the manifest leaves out, such as a port's protocol."""
    if not isinstance(item, dict) or item.keys().isdisjoint(key):
        return False
    return all(item.get(name, value) == value for name, value in key.items())


def _split(fields: Json, paths: list[Path]) -> tuple[Json, Json]:
    """The part of a field set that lies on the paths, and the rest."""
    on, off = {}, {}
    for name, inner in fields.items():
        rests = [path[1:] for path in paths if _is_step(path[0], name)]
        if not rests:
            off[name] = inner
        elif () in rests or not inner:
            on[name] = inner
        else:
            deeper_on, deeper_off = _split(inner, rests)
            if deeper_off.keys() - {"."}:
                off[name] = deeper_off
            if deeper_on:
                on[name] = deeper_on
    return on, off


def _is_step(step: str | Match, name: str) -> bool:
    if isinstance(step, Match):
        return name.startswith("k:") and step.picks(json.loads(name[2:]))
    return name == f"f:{step}"


def _union(first: Json, second: Json) -> Json:
    return first | {name: _union(first.get(name, {}), inner) for name, inner in second.items()}


def _leaves(fields: Json, path: str) -> Iterator[str]:
    for name, inner in fields.items():
        if name != ".":
            here = f"{path}.{name[2:]}" if name.startswith("f:") else f"{path}[{name[2:]}]"
            yield from _leaves(inner, here) if inner else [here]
