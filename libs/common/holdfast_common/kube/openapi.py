"""Asking the served OpenAPI v3 schema whether a kind has a field."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.objects import Json, Resource, api_path, split_api_version

# Decode only what says which fields exist. Descriptions make up most of a document's megabytes.
_Schema = TypedDict(
    "_Schema",
    {
        "properties": "dict[str, _Schema]",
        "additionalProperties": "_Schema | bool",
        "items": "_Schema | list[_Schema]",
        "allOf": "list[_Schema]",
        "anyOf": "list[_Schema]",
        "oneOf": "list[_Schema]",
        "$ref": str,
        "type": str,
        "x-kubernetes-preserve-unknown-fields": bool,
        "x-kubernetes-group-version-kind": list[dict[str, str]],
    },
    total=False,
)


class _Components(TypedDict, total=False):
    schemas: dict[str, _Schema]


class _Document(TypedDict, total=False):
    components: _Components


async def has_field(discovery: Discovery, resource: Resource, path: Sequence[str]) -> bool:
    """Tell whether the kind's schema declares the field. Raises KubeError if there is none."""
    schema, schemas = await schema_of(discovery, resource)
    return declares(schema, path, schemas)


async def schema_of(discovery: Discovery, resource: Resource) -> tuple[Json, Json]:
    """Fetch the kind's schema, and those that it may refer to by name.

    Raises KubeError if there is none: it is published later than the resource.
    """
    document = (
        await discovery.document(f"/openapi/v3{api_path(resource.api_version)}", _Document) or {}
    )
    schemas = (document.get("components") or {}).get("schemas") or {}
    group, version = split_api_version(resource.api_version)
    wanted = {"group": group, "version": version, "kind": resource.kind}
    for schema in schemas.values():
        if wanted in schema.get("x-kubernetes-group-version-kind", ()):
            return schema, schemas
    raise KubeError(f"no OpenAPI schema is published for {resource.kind} of {resource.api_version}")


def declares(schema: Json, path: Sequence[str], schemas: Json) -> bool:
    """Tell whether the schema spells the path out. A field that is only not pruned is not."""
    level = [schema]
    for name in path:
        level = [
            inner
            for alternative in alternatives(level, schemas)
            for inner in (
                alternative.get("properties", {}).get(name),
                alternative.get("additionalProperties"),
            )
            if isinstance(inner, dict)
        ]
    return bool(level)


def alternatives(level: Sequence[Json], schemas: Json, *, items: bool = True) -> Iterator[Json]:
    """Yield the schemas, and all that they stand for by references, lists and combinations."""
    waiting, seen = list(level), set()
    while waiting:
        schema = waiting.pop()
        if id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        referred = schemas.get(schema.get("$ref", "").rpartition("/")[2])
        combined = (part for word in ("allOf", "anyOf", "oneOf") for part in schema.get(word, ()))
        item = schema.get("items") if items else None
        waiting += (inner for inner in (referred, item, *combined) if isinstance(inner, dict))
