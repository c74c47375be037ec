"""Telling whether what the templates asked still has the same answers.

A Component's own writes are never news to it, so its own objects and APIs count as absent.
"""

from collections.abc import Iterable
from typing import Any

from holdfast_common.kube.objects import Json, annotations_of, split_api_version
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inventory import API_SERVICE, CRD, NAMESPACE
from holdfast_component_reconciler.api.names import GROUP, OWNER_ID
from holdfast_component_reconciler.api.revision import Content, Lookup, Rendered
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.render import capabilities
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.gotemplate.engine import Call
from holdfast_component_reconciler.render.gotemplate.rewriting import LOOKUPS

#: Part of the render's inputs, so they need no record of their own.
_FIXED = ("name", "namespace")
#: Each rollout of a workload makes new ones.
_MADE_BY_WORKLOADS = ("Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice")


def record(functions: TemplateFunctions, objects: Iterable[Rendered]) -> tuple[Lookup, ...]:
    """What a render has asked, for `still_hold`."""
    if not functions.asked:
        return ()
    own = _Own(functions.component, objects)
    return tuple(
        Lookup(list(call), digest_of(_essence(call, answer, own, functions)))
        for call, answer in functions.asked
        if call[0] not in _FIXED and not own.is_named_by(call, answer)
    )


async def still_hold(content: Content, functions: TemplateFunctions) -> bool:
    """Asks again, as the Component's present identity. Raises if an answer cannot be had.

    A failure is no change: a new render would replace the random values for a passing fault.
    """
    if not content.lookups:
        return True
    own = _Own(functions.component, content.objects)
    for call, digest in ((each.call, each.digest) for each in content.lookups):
        if digest_of(_essence(call, await functions.answer(call), own, functions)) != digest:
            return False
    return True


def finds_objects(lookups: Iterable[Lookup]) -> bool:
    """Whether the render depends on an object that is not the Component's."""
    return any(each.call[0] in LOOKUPS and each.digest != digest_of([]) for each in lookups)


def _essence(call: Call, answer: Any, own: "_Own", functions: TemplateFunctions) -> object:
    function, *arguments = call
    if function in LOOKUPS:
        found = answer if "List" in function else [answer] if arguments[3] else answer.get("items")
        return [_steady(each) for each in found or () if each and not own.has(each)]
    if function == "capabilities" and answer:
        asked, asks_version = arguments
        if failed := capabilities.among(
            own.without_apis(answer["failed"]), [*asked, *_groups(asked)]
        ):
            raise ComponentError(f"the chart may ask for {failed[0]}, whose discovery fails")
        minor = answer["version"].split(".")[:2] if asks_version else None
        return minor, capabilities.among(own.without_apis(answer["apis"]), asked)
    if function == "apiResources":
        return [each for each in answer if own.without_apis([each["GroupVersion"]])]
    if function == "component":  # its status and some annotations change without a new revision
        return functions.status.processing_digest, functions.status.revision, answer["Labels"]
    return answer


def _groups(apis: Iterable[str]) -> list[str]:
    return [each.partition("/")[0] for each in apis]


def _steady(obj: Json) -> Json:
    """Without what changes although nothing has happened to the object."""
    metadata = {k: v for k, v in obj["metadata"].items() if k != "resourceVersion"}
    match obj:
        case {"kind": "Node", "status": {"conditions": [*conditions]}}:
            beats = [{**each, "lastHeartbeatTime": None} for each in conditions]
            obj = {**obj, "status": {**obj["status"], "conditions": beats}}
    return {**obj, "metadata": metadata}


class _Own:
    """The objects and API groups that exist because of the Component."""

    def __init__(self, component: Component, objects: Iterable[Rendered]) -> None:
        self._component = component
        #: By group, kind and name. The render does not know which kinds have a namespace.
        self._namespaces: dict[tuple[str, str, str], set[str]] = {}
        self._groups: set[str] = set()
        for body in (each.body for each in objects):
            kind = split_api_version(body["apiVersion"])[0], body["kind"]
            namespace = str(body["metadata"].get("namespace") or component.target_namespace)
            name = str(body["metadata"].get("name"))
            self._namespaces.setdefault((*kind, name), {""}).add(namespace)
            if kind in (CRD, API_SERVICE) and isinstance(body.get("spec"), dict):
                self._groups.add(str(body["spec"].get("group")))

    def is_named_by(self, call: Call, answer: object) -> bool:
        """Whether the call asks for just one object, which the Component will create or change."""
        function = call[0]
        if function not in LOOKUPS or "List" in function or "WithKubeConfig" in function:
            return False
        if "ocal" in function and self._component.spec.kube_config:
            return False
        group, kind, namespace, name = split_api_version(call[1])[0], *call[2:5]
        if (
            (group, kind) == NAMESPACE and not answer and name
        ):  # it is created for the objects in it
            return (*NAMESPACE, name) in self._namespaces or any(
                name in each for each in self._namespaces.values()
            )
        return namespace in self._namespaces.get((group, kind, name), ())

    def has(self, obj: Json) -> bool:
        group, kind, metadata = (
            split_api_version(obj["apiVersion"])[0],
            obj["kind"],
            obj["metadata"],
        )
        namespace, name, key = metadata.get("namespace", ""), metadata["name"], self._component.key
        return (
            annotations_of(obj).get(OWNER_ID, "").partition("/")[2] == str(key)
            or namespace in self._namespaces.get((group, kind, name), ())
            or (group, kind, namespace, name) == (GROUP, "Component", *key)
            or (kind in _MADE_BY_WORKLOADS and self._controls(metadata))
        )

    def without_apis(self, apis: Iterable[str]) -> list[str]:
        return [each for each in apis if each.partition("/")[0] not in self._groups]

    def _controls(self, metadata: Json) -> bool:
        """A Deployment's ReplicaSet and a CronJob's Job have its name with one more word."""
        for owner in metadata.get("ownerReferences") or ():
            group, kind, name = (
                split_api_version(owner["apiVersion"])[0],
                owner["kind"],
                owner["name"],
            )
            parent = {"ReplicaSet": "Deployment", "Job": "CronJob"}.get(kind, "")
            for found in ((group, kind, name), (group, parent, name.rpartition("-")[0])):
                if metadata.get("namespace") in self._namespaces.get(found, ()):
                    return True
        return False
