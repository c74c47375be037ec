"""Checking rendered objects, and making them ready to be applied."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from holdfast_common.kube.objects import Json, is_path_segment, split_api_version
from holdfast_component_reconciler.api.digests import ONCE, digest_of
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CRD,
    NAMESPACE,
    ON_COMPONENT_CHANGE,
    RUNS,
    SCHEDULED,
    Id,
    Item,
    ManagedType,
    Owner,
    id_of,
    type_of,
)
from holdfast_component_reconciler.api.names import DIGEST, OPERATOR, OWNER_ID
from holdfast_component_reconciler.api.other_tools import implied_policies
from holdfast_component_reconciler.api.revision import Content
from holdfast_component_reconciler.api.spec import Spec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.plan.containment import types_matching
from holdfast_component_reconciler.plan.options import Options, read_options
from holdfast_component_reconciler.plan.relations import UNRELATED, Relations, relations_of

_QUANTITIES = (
    *("limits", "requests", "hard", "capacity", "overhead"),
    *("max", "min", "default", "defaultRequest", "maxLimitRequestRatio"),
)
_SERVERS_OWN = (
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation"),
    *("managedFields", "resourceVersion", "selfLink", "uid"),
)


@dataclass(frozen=True)
class Manifest:
    """An object as it is sent, with our labels and annotations, and its item in the inventory."""

    body: Json
    item: Item
    options: Options
    origin: str
    relations: Relations = UNRELATED

    def with_digest(self, digest: str) -> "Manifest":
        metadata = self.body["metadata"]
        metadata = metadata | {"annotations": metadata["annotations"] | {DIGEST: digest}}
        body = self.body | {"metadata": metadata}
        return replace(self, body=body, item=self.item.changed(digest=digest))


def managed_types_of(obj: Json) -> tuple[ManagedType, ...]:
    kind, spec = type_of(obj), obj.get("spec")
    if kind not in (CRD, API_SERVICE) or not isinstance(spec, dict):
        return ()
    if kind == API_SERVICE:
        return (ManagedType(str(spec.get("group")), str(spec.get("version")), "*"),)
    names = spec["names"] if isinstance(spec.get("names"), dict) else {}
    return (ManagedType(str(spec.get("group")), "*", str(names.get("kind"))),)


def manifests_of(
    content: Content,
    namespaced: Mapping[tuple[str, str], bool],
    spec: Spec,
    component_digest: str,
    owner: Owner,
) -> list[Manifest]:
    """Check and stamp a revision's objects.

    `namespaced` says for each apiVersion and kind whether its objects have a namespace.
    """
    manifests: dict[Id, Manifest] = {}
    for rendered in content.objects:
        try:
            in_namespace = namespaced[rendered.body["apiVersion"], rendered.body["kind"]]
            body = normalized(rendered.body, content.namespace if in_namespace else None)
            manifest = _stamped(body, rendered.origin, spec, component_digest, owner)
        except ValueError as error:
            raise ComponentError(f"{rendered.origin}: {rendered.body['kind']}: {error}") from None
        if (first := manifests.setdefault(manifest.item.id, manifest)) is not manifest:
            raise ComponentError(f"{rendered.origin}: {first.item.id} is already in {first.origin}")
    _check_order(list(manifests.values()))
    related = relations_of(
        [manifest.body for manifest in manifests.values()], from_helm=content.from_helm
    )
    return [
        Manifest(manifest.body, manifest.item, manifest.options, manifest.origin, relations)
        for manifest, relations in zip(manifests.values(), related, strict=True)
    ]


def normalized(obj: Json, namespace: str | None) -> Json:
    """Check an object and bring it into the form that is applied, or raise ValueError.

    `namespace` is None for a cluster-scoped kind.
    """
    given = obj["metadata"]
    metadata = {k: v for k, v in given.items() if k not in _SERVERS_OWN and v is not None}
    if metadata.get("generateName") and not metadata.get("name"):
        raise ValueError("generateName is not supported; give it a name")
    own_namespace = metadata.pop("namespace", None)
    if namespace is not None:
        metadata["namespace"] = own_namespace or namespace
    for field in ("name", "namespace")[: 1 if namespace is None else 2]:
        if not isinstance(text := metadata.get(field), str) or not is_path_segment(text):
            raise ValueError(f"metadata.{field} is missing, not text, or not a valid name")
    for field in ("labels", "annotations"):
        metadata[field] = {
            k: "" if v is None else v for k, v in (metadata.get(field) or {}).items()
        }
        for name, value in metadata[field].items():
            if not isinstance(value, str):
                raise ValueError(f"metadata.{field}: the value of {name} is not text; quote it")
    if not isinstance(metadata.get("finalizers", []), list):
        raise ValueError("metadata.finalizers is not a list")
    body = {name: value for name, value in obj.items() if name != "status"} | {"metadata": metadata}
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
        _fold_string_data(body)
    return body


def _fold_string_data(secret: Json) -> None:
    """Move stringData into data, where a key can be compared, and removed later."""
    texts, data = secret.pop("stringData", None) or {}, secret.get("data") or {}
    for field, section in (("stringData", texts), ("data", data)):
        if not isinstance(section, dict):
            raise ValueError(f"{field} is not a mapping")
        for key, value in section.items():
            if not isinstance(value, str | None):
                raise ValueError(f"{field}: the value of {key} is not text; quote it")
    if texts:
        secret["data"] = data | {
            k: base64.b64encode((v or "").encode()).decode() for k, v in texts.items()
        }


def _stamped(body: Json, origin: str, spec: Spec, component_digest: str, owner: Owner) -> Manifest:
    metadata = body["metadata"]
    options = read_options(metadata["annotations"], spec, implied_policies(body))
    digest = ONCE if options.reconcile_policy == "Once" else digest_of(body)
    if options.reconcile_policy == ON_COMPONENT_CHANGE:
        digest += f"@{component_digest}"
    if not id_of(body).is_custom and type_of(body) != CRD:
        body = {**_without_null_quantities(body), "metadata": metadata}
    metadata["labels"][OWNER_ID] = owner.label
    metadata["annotations"] |= {OWNER_ID: owner.id, DIGEST: digest}
    group, version = split_api_version(body["apiVersion"])
    runs_again = options.hook and (group, body["kind"]) in RUNS  # an update would not run it
    item = Item(
        group,
        version,
        body["kind"],
        metadata["name"],
        options.adoption_policy,
        options.reconcile_policy,
        "Recreate" if runs_again else options.update_policy,
        options.delete_policy,
        options.apply_order,
        options.delete_order,
        digest,
        metadata.get("namespace", ""),
        managed_types_of(body),
        SCHEDULED,
    )
    if item.id.type in (CRD, API_SERVICE, NAMESPACE) and options.purge_order is not None:
        raise ValueError("purge-order is not allowed on this kind")
    if item.managed_types and OPERATOR not in metadata.get("finalizers", ()):
        metadata["finalizers"] = [*metadata.get("finalizers", ()), OPERATOR]
    return Manifest(body, item, options, origin)


def _without_null_quantities(value: Any, field: str = "") -> Any:
    """Drop the nulls from a built-in kind's mappings of quantities, which would become zeros."""
    if isinstance(value, list):
        return [_without_null_quantities(item) for item in value]
    if not isinstance(value, dict) or field in ("data", "metadata"):
        return value
    return {
        name: _without_null_quantities(inner, name)
        for name, inner in value.items()
        if inner is not None or field not in _QUANTITIES
    }


def _check_order(manifests: list[Manifest]) -> None:
    namespaces = {
        manifest.item.name: manifest.item
        for manifest in manifests
        if manifest.item.id.type == NAMESPACE
    }
    makers: dict[tuple[str, str], list[Item]] = {}
    for item in (manifest.item for manifest in manifests):
        for managed in item.managed_types:
            # Of a type's makers, only the one applied last and the one deleted first can object.
            both = [*makers.get((managed.group, managed.kind), ()), item]
            makers[managed.group, managed.kind] = [
                max(both, key=lambda maker: maker.apply_order),
                min(both, key=lambda maker: maker.delete_order),
            ]
    for manifest in manifests:
        item = manifest.item
        around = [namespaces[item.namespace]] if item.namespace in namespaces else []
        for container in (
            *around,
            *(maker for t in types_matching(item) for maker in makers.get(t, ())),
        ):
            if item.apply_order < container.apply_order:
                raise ComponentError(
                    f"{manifest.origin}: {item.id} has an earlier apply-order than {container.id}"
                )
            if item.delete_order > container.delete_order:
                raise ComponentError(
                    f"{manifest.origin}: {item.id} has a later delete-order than {container.id}"
                )
