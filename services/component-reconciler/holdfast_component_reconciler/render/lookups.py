"""Telling whether what the templates asked still has the same answers.

A Component's own writes are never news to it, so its own objects and APIs count as absent.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from holdfast_common.kube.objects import Json, annotations_of, split_api_version
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import API_SERVICE, CRD, NAMESPACE, id_of, type_of
from holdfast_component_reconciler.api.names import GROUP, OWNER_ID
from holdfast_component_reconciler.api.revision import Content, Lookup, Rendered
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.gotemplate.engine import Call
from holdfast_component_reconciler.render.gotemplate.rewriting import LOOKUPS
from holdfast_component_reconciler.render.helm import capabilities

# These are part of the render's inputs, so they need no record of their own.
_FIXED = ("name", "namespace")
#: Each rollout of a workload makes new ones.
_MADE_BY_WORKLOADS = ("Pod", "Job", "ReplicaSet", "ControllerRevision", "EndpointSlice")


def record(functions: TemplateFunctions, objects: Iterable[Rendered]) -> tuple[Lookup, ...]:
    """Record what a render has asked, for `still_hold`."""
    if not functions.asked:
        return ()
    own = _Own(functions.component, objects)
    return tuple(
        Lookup(list(call), digest_of(_essence(call, answer, own, functions)))
        for call, answer in functions.asked
        if call[0] not in _FIXED and not own.is_named_by(call, answer)
    )


async def still_hold(content: Content, functions: TemplateFunctions) -> bool:
    """Tell whether the lookups give the same answers when asked as the present identity.

    Raises if an answer cannot be had.

    A failure is no change: a new render would replace the random values for a passing fault.
    """
    if not content.lookups:
        return True
    own = _Own(functions.component, content.objects)
    for call, digest in ((lookup.call, lookup.digest) for lookup in content.lookups):
        if digest_of(_essence(call, await functions.answer(call), own, functions)) != digest:
            return False
    return True


def without_bindings(
    objects: Sequence[Rendered], functions: TemplateFunctions
) -> tuple[Rendered, ...]:
    """Remove the volume name that a chart copies from its own live claim for helm's sake.

    The claim keeps it anyway, and if it is deleted, one that names the old volume is never bound.
    """
    bound = [
        (answer["metadata"]["name"], answer["spec"].get("volumeName"))
        for _, answer in functions.asked
        if isinstance(answer, dict) and answer.get("kind") == "PersistentVolumeClaim"
        if "pv.kubernetes.io/bound-by-controller" in annotations_of(answer)
    ]

    def unbound(rendered: Rendered) -> Rendered:
        match rendered.body:
            case {"kind": "PersistentVolumeClaim", "spec": {"volumeName": volume, **spec}}:
                if (rendered.body["metadata"].get("name"), volume) in bound:
                    return Rendered({**rendered.body, "spec": spec}, rendered.origin)
        return rendered

    return tuple(map(unbound, objects))


def finds_objects(lookups: Iterable[Lookup]) -> bool:
    """Tell whether the render depends on an object that is not the Component's."""
    return any(lookup.call[0] in LOOKUPS and lookup.digest != digest_of([]) for lookup in lookups)


def _essence(call: Call, answer: Any, own: "_Own", functions: TemplateFunctions) -> object:
    function, *arguments = call
    if function in LOOKUPS:
        found = answer if "List" in function else [answer] if arguments[3] else answer.get("items")
        here = own.is_in_target(call)
        return [_steady(obj) for obj in found or () if obj and not own.has(obj, in_target=here)]
    if function == "capabilities" and answer:
        asked, asks_version = arguments
        if failed := capabilities.among(
            own.without_apis(answer["failed"]), [*asked, *_groups(asked)]
        ):
            raise ComponentError(f"the chart may ask for {failed[0]}, whose discovery fails")
        minor = answer["version"].split(".")[:2] if asks_version else None
        return minor, capabilities.among(own.without_apis(answer["apis"]), asked)
    if function == "apiResources":
        return own.without_apis(
            f"{listed['GroupVersion']}/{resource['Kind']}"
            for listed in answer
            for resource in listed["APIResources"]
        )
    if function == "component":  # its status and some annotations change without a new revision
        return functions.status.processing_digest, functions.status.revision, answer["Labels"]
    return answer


def _groups(apis: Iterable[str]) -> list[str]:
    return [api.partition("/")[0] for api in apis]


def _steady(obj: Json) -> Json:
    """Return the object without the fields that change although nothing has happened to it."""
    metadata = {k: v for k, v in obj["metadata"].items() if k != "resourceVersion"}
    match obj:
        case {"kind": "Node", "status": {"conditions": [*conditions]}}:
            beats = [{**condition, "lastHeartbeatTime": None} for condition in conditions]
            obj = {**obj, "status": {**obj["status"], "conditions": beats}}
    return {**obj, "metadata": metadata}


class _Own:
    """The objects and APIs that exist because of the Component."""

    def __init__(self, component: Component, objects: Iterable[Rendered]) -> None:
        self._component = component
        # The namespaces by group, kind and name. The render does not know which kinds have one.
        self._namespaces: dict[tuple[str, str, str], set[str]] = {}
        # The claims of StatefulSets, each as its namespace and its name without the ordinal.
        self._claims: set[tuple[str, str]] = set()
        self._crd_apis: set[str] = set()
        self._aggregated: set[str] = set()
        for body in (rendered.body for rendered in objects):
            id_ = id_of(body, component.target_namespace)
            kind, namespace, name = id_.type, id_.namespace, id_.name
            self._namespaces.setdefault((*kind, name), {""}).add(namespace)
            match body:
                case {"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [*claims]}}:
                    named = (
                        claim.get("metadata") or {} for claim in claims if isinstance(claim, dict)
                    )
                    self._claims |= {
                        (namespace, f"{metadata.get('name')}-{name}") for metadata in named
                    }
            if kind == CRD:
                self._crd_apis.update(capabilities.served_by(body))
            elif kind == API_SERVICE and isinstance(spec := body.get("spec"), dict):
                self._aggregated.add(f"{spec.get('group')}/{spec.get('version')}")

    def is_in_target(self, call: Call) -> bool:
        """Tell whether a lookup surely goes to the cluster that the objects are deployed to."""
        local = "ocal" in call[0] and self._component.spec.kube_config
        return not local and "WithKubeConfig" not in call[0]

    def is_named_by(self, call: Call, answer: object) -> bool:
        """Tell whether the call asks for just one object that the Component creates or changes."""
        function = call[0]
        if function not in LOOKUPS or "List" in function or not self.is_in_target(call):
            return False
        group, kind, namespace, name = split_api_version(call[1])[0], *call[2:5]
        # A Namespace that is missing is created for the objects in it.
        if (group, kind) == NAMESPACE and not answer and name:
            return (*NAMESPACE, name) in self._namespaces or any(
                name in namespaces for namespaces in self._namespaces.values()
            )
        return namespace in self._namespaces.get((group, kind, name), ())

    def has(self, obj: Json, *, in_target: bool) -> bool:
        (group, kind), metadata = type_of(obj), obj["metadata"]
        namespace, name, key = metadata.get("namespace", ""), metadata["name"], self._component.key
        return (
            annotations_of(obj).get(OWNER_ID, "").partition("/")[2] == str(key)
            or (in_target and namespace in self._namespaces.get((group, kind, name), ()))
            or (group, kind, namespace, name) == (GROUP, "Component", *key)
            or (kind in _MADE_BY_WORKLOADS and self._controls(metadata))
            or self._is_named_after_ours(kind, namespace, name)
        )

    def without_apis(self, apis: Iterable[str]) -> list[str]:
        return [
            api
            for api in apis
            if api not in self._crd_apis and "/".join(api.split("/")[:2]) not in self._aggregated
        ]

    def _is_named_after_ours(self, kind: str, namespace: str, name: str) -> bool:
        """Recognise a Service's Endpoints and a StatefulSet's claims, which have no owner."""
        if kind == "Endpoints":
            return namespace in self._namespaces.get(("", "Service", name), ())
        stem, _, ordinal = name.rpartition("-")
        return (
            kind == "PersistentVolumeClaim"
            and ordinal.isdecimal()
            and (namespace, stem) in self._claims
        )

    def _controls(self, metadata: Json) -> bool:
        """Tell whether one of our workloads owns the object, directly or through another.

        A Deployment's ReplicaSet and a CronJob's Job have its name with one more word.
        """
        for owner in metadata.get("ownerReferences") or ():
            (group, kind), name = type_of(owner), owner["name"]
            parent = {"ReplicaSet": "Deployment", "Job": "CronJob"}.get(kind, "")
            for found in ((group, kind, name), (group, parent, name.rpartition("-")[0])):
                if metadata.get("namespace") in self._namespaces.get(found, ()):
                    return True
        return False
