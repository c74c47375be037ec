"""Which type the API wants at a place in an object, from the OpenAPI schema of its kind."""

import functools
from collections.abc import Iterable
from typing import Any, Literal

from holdfast_common.kube.objects import Json, split_api_version
from holdfast_component_reconciler.errors import NoCluster
from holdfast_component_reconciler.workers.process import ask

Place = tuple[str | int, ...]
#: `any` is for a free-form field, and for a custom kind whose CRD is not at hand.
Wanted = Literal["text", "other", "any"]

_TEXT_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector")


def is_surely_text(body: Json, place: Place) -> bool:
    """Tell whether this is one of the common places for text, which need no schema."""
    match place:
        case ("metadata", "labels" | "annotations", str()):
            return True
        case _ if not _is_built_in(body):
            return False
        case ("data" | "stringData", str()):
            return body["kind"] in ("ConfigMap", "Secret")
        case (*_, "env", int(), "value") | (*_, "args" | "command", int()):
            return True
        case (*_, parent, str()):
            return parent in _TEXT_MAPS
    return False


def _is_built_in(body: Json) -> bool:
    group = split_api_version(body["apiVersion"])[0]
    return "." not in group or group.endswith(".k8s.io")


class FieldTypes:
    """Looks up a field's type in the render's own CRDs, or else in the cluster's schemas."""

    def __init__(self, rendered: Iterable[Json]) -> None:
        self._served = functools.cache(lambda *kind: ask("schema", kind))
        #: The CRDs of this render win, since they are applied before their instances.
        self._own = dict(pair for body in rendered for pair in _schemas_of(body))

    def wanted(self, body: Json, place: Place) -> Wanted:
        if is_surely_text(body, place):
            return "text"
        api_version, kind = body["apiVersion"], body["kind"]
        if own := self._own.get((api_version, kind)):
            return _wanted_in(own, place, {})
        try:
            schema, named = self._served(api_version, kind)
            if schema:
                return _wanted_in(schema, place, named)
            # The revision records this question, so the schema's arrival starts a new render.
            ask("call", ["hasSchema", api_version, kind])
        except NoCluster:
            pass
        return "other" if _is_built_in(body) else "any"


def _schemas_of(crd: Json) -> Iterable[tuple[tuple[str, str], Json]]:
    match crd:
        case {
            "kind": "CustomResourceDefinition",
            "spec": {"group": group, "names": {"kind": str(kind)}, "versions": [*versions]},
        }:
            for version in versions:
                match version:
                    case {"name": name, "schema": {"openAPIV3Schema": dict(schema)}}:
                        yield (f"{group}/{name}", kind), schema


def _wanted_in(schema: Any, place: Place, named: Json) -> Wanted:
    match schema:
        case {"$ref": str(reference)} | {"allOf": [{"$ref": str(reference)}]} if named:
            return _wanted_in(named.get(reference.rpartition("/")[2]), place, named)
        case {"type": "string"} if not place:
            return "text"
        case {"type": _} | {"oneOf": _} | {"x-kubernetes-int-or-string": True} if not place:
            return "other"
        case {"items": items} if place and isinstance(place[0], int):
            return _wanted_in(items, place[1:], named)
        case {"properties": dict(fields)} if place and place[0] in fields:
            return _wanted_in(fields[place[0]], place[1:], named)
        case {"additionalProperties": values} if place:
            return _wanted_in(values, place[1:], named)
    return "any"
