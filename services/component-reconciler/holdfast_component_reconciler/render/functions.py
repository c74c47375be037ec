"""The functions by which templates ask about the Component and about clusters."""

from collections.abc import Awaitable, Callable, Container
from typing import Any

import msgspec

from holdfast_common import Key
from holdfast_common.config.units import in_words
from holdfast_common.kube.client import Selection
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.objects import (
    Json,
    Resource,
    api_path,
    is_path_segment,
    split_api_version,
)
from holdfast_component_reconciler.api.inventory import Id, Owner
from holdfast_component_reconciler.api.names import REVISION_TYPE
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.cluster.targets import Clusters, Target
from holdfast_component_reconciler.errors import ComponentError, NoCluster
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render.gotemplate.engine import Call
from holdfast_component_reconciler.render.gotemplate.rewriting import LOOKUPS

_GO_NAMES = {"uid": "UID", "apiVersion": "APIVersion"}
_USERS_MAPS = ("labels", "annotations", "values", "substitute")
_STEADY_METADATA = ("name", "namespace", "uid", "generation", "labels", "creationTimestamp")
_STEADY_STATUS = (
    *("revision", "processingDigest", "lastProcessingDigest", "sourceRef"),
    *("lastAttemptedDigest", "lastAttemptedRevision", "lastAppliedDigest", "lastAppliedRevision"),
)
_MOST_LISTED = 5000
_MOST_FOUND = 32 << 20
#: Each object may have over a megabyte, and a page is held whole.
_PAGE_SIZE = 50


class TemplateFunctions:
    """The template functions that the service answers for one revision.

    Each call is answered once, so that all the runs of helm for that revision see the same.
    """

    def __init__(self, component: Component, status: Status, clusters: Clusters) -> None:
        self.component = component
        self.status = status
        self.clusters = clusters
        self.asked: list[tuple[Call, object]] = []
        #: Objects that lookups do not find.
        self.hidden: Container[Id] = ()
        #: Given a live Secret of the target cluster, the values that lookups find beside its own.
        self.dropped_values: Callable[[Json], Awaitable[Json]] | None = None
        #: Has the values of the Secrets that were looked up.
        self.redactor = Redactor()
        self._discovery: Discovery | None = None
        self._bytes_found = 0

    async def answer(self, call: Call) -> object:
        for earlier, answer in self.asked:
            if earlier == call:
                return answer
        answer = await self._answer(*call)
        self.asked.append((call, answer))
        return answer

    async def schema_of(self, api_version: str, kind: str) -> tuple[Json | None, Json]:
        """Fetch the kind's OpenAPI schema from the target, and by name those that it refers to."""
        if not all(map(is_path_segment, api_version.split("/", 1))):
            return None, {}
        self._discovery = self._discovery or Discovery((await self.clusters.target()).client)
        group, version = split_api_version(api_version)
        document = await self._discovery.document(f"/openapi/v3{api_path(api_version)}") or {}
        named = document.get("components", {}).get("schemas", {})
        wanted = {"group": group, "version": version, "kind": kind}
        kinds = "x-kubernetes-group-version-kind"
        return next(
            (schema for schema in named.values() if wanted in schema.get(kinds, ())), None
        ), named

    async def _answer(self, function: str, *arguments: Any) -> object:
        match function:
            case "name":
                return self.component.release_name
            case "namespace":
                return self.component.target_namespace
            case "componentDigest":
                return self.status.processing_digest
            case "componentRevision":
                return self.status.revision
            case "component":
                return self._as_go_struct()
            case "capabilities":
                return await self._capabilities()
            case "kubernetesVersion":
                return _go_fields((await (await self.clusters.target()).mapper.discover()).version)
            case "hasSchema":
                return (await self.schema_of(*arguments))[0] is not None
            case "apiResources":
                return await self._api_resources()
            case _ if function in LOOKUPS:
                return await self._look_up(function, arguments)
        raise ComponentError("Holdfast does not offer this function")

    def _as_go_struct(self) -> Json:
        raw = self.component.raw
        metadata = {name: raw["metadata"].get(name) for name in _STEADY_METADATA}
        metadata |= {"annotations": self.component.annotations, "labels": metadata["labels"] or {}}
        header = {"apiVersion": raw.get("apiVersion"), "kind": raw.get("kind")}
        given = msgspec.to_builtins(self.status)
        status = {name: given.get(name, "") for name in _STEADY_STATUS}
        whole = {**header, **metadata, "spec": raw["spec"], "status": status}
        return dict(_go_fields({**whole, "objectMeta": metadata, "typeMeta": header}))

    async def _capabilities(self) -> Json | None:
        try:
            discovered = await (await self.clusters.target()).mapper.discover()
        except NoCluster:
            return None
        kinds = [
            f"{r.api_version}/{r.kind}" for listed in discovered.resources.values() for r in listed
        ]
        apis = sorted({*discovered.resources, *kinds})
        return {
            "version": discovered.version["gitVersion"],
            "apis": apis,
            "failed": sorted(discovered.failures),
        }

    async def _api_resources(self) -> list[Json]:
        discovered = await (await self.clusters.target()).mapper.discover()
        for version, error in discovered.failures.items():
            raise ComponentError(f"discovery of {version} fails: {error}")
        return [
            {
                "GroupVersion": version,
                "APIResources": [_go_resource(resource) for resource in listed],
            }
            for version, listed in sorted(discovered.resources.items())
        ]

    async def _look_up(self, function: str, arguments: tuple[Any, ...]) -> object:
        wanted = 5 if function.endswith("WithKubeConfig") else 4
        if len(arguments) != wanted or not all(isinstance(argument, str) for argument in arguments):
            raise ComponentError(f"it takes {wanted} strings")
        api_version, kind, namespace, name = arguments[:4]
        if wanted == 5:
            target = await self.clusters.remote(arguments[4].encode())
        else:
            target = await (self.clusters.local if "ocal" in function else self.clusters.target)()
        parts = api_version.split("/")
        if len(parts) > 2 or not all(map(is_path_segment, [*parts, namespace or "all"])):
            raise ComponentError(f"{api_version!r} or {namespace!r} is not a valid name")
        resource = await target.mapper.find(api_version, kind)
        if resource is None and (other := await target.mapper.locate(api_version, kind)):
            raise ComponentError(f"{kind} is served as {other.api_version}, not as {api_version}")
        if "List" in function:
            return await self._list(target, resource, namespace, name) if resource else []
        if resource and not name:  # Helm's way to list
            return {"items": await self._list(target, resource, namespace, "")}
        key = Key(namespace if resource and resource.namespaced else "", name)
        hidden = resource and Id(resource.group, resource.kind, *key) in self.hidden
        if resource and not hidden and (found := await target.client.find(resource, key)):
            in_target = wanted == 4 and not ("ocal" in function and self.component.spec.kube_config)
            if resource.group_kind == "Secret" and in_target:
                found = await self._with_dropped_values(found)
            return self._noted(resource, found)
        if function.startswith("must"):
            raise ComponentError(f"{kind} {Key(namespace, name)} does not exist")
        return {}

    async def _with_dropped_values(self, secret: Json) -> Json:
        if self.dropped_values and (dropped := await self.dropped_values(secret)):
            return {**secret, "data": (secret.get("data") or {}) | dropped}
        return secret

    async def _list(
        self, target: Target, resource: Resource, namespace: str, labels: str
    ) -> list[Json]:
        found = []
        selection = Selection(namespace or None, labels, page_size=_PAGE_SIZE)
        async for obj in target.client.items(resource, selection):
            if resource.group_kind == "Secret" and obj.get("type") == REVISION_TYPE:
                # Otherwise storing a revision would change the answer that it was made from.
                continue
            found.append(self._noted(resource, obj))
            if len(found) > _MOST_LISTED:
                raise ComponentError(f"it finds more than {_MOST_LISTED} objects")
        return found

    def _noted(self, resource: Resource, obj: Json) -> Json:
        obj["metadata"].pop("managedFields", None)
        self._bytes_found += len(msgspec.json.encode(obj))
        if self._bytes_found > _MOST_FOUND:
            raise ComponentError(f"the lookups find more than the limit of {in_words(_MOST_FOUND)}")
        if resource.group_kind == "Secret":
            self.redactor.add_encoded(obj.get("data"))
        if (owner := Owner.named_by(obj)) and owner.key == self.component.key:
            _mark_as_helm_would(obj["metadata"], self.component)
        return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}


def _mark_as_helm_would(metadata: Json, component: Component) -> None:
    """Add Helm's marks of ownership. Some charts render an existing object only if it has them."""
    metadata["labels"] = (metadata.get("labels") or {}) | {"app.kubernetes.io/managed-by": "Helm"}
    metadata["annotations"] |= {
        "meta.helm.sh/release-name": component.release_name,
        "meta.helm.sh/release-namespace": component.target_namespace,
    }


def _go_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_go_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _GO_NAMES.get(name, name[:1].upper() + name[1:]): inner
        if name in _USERS_MAPS
        else _go_fields(inner)
        for name, inner in value.items()
    }


def _go_resource(resource: Resource) -> Json:
    return {
        "Name": resource.plural,
        "SingularName": resource.singular,
        "Kind": resource.kind,
        "Namespaced": resource.namespaced,
        "Verbs": list(resource.verbs),
        "ShortNames": list(resource.short_names),
    }
