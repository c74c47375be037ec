"""From a deleted object's state to the body that creates it again, as pure functions."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from holdfast_common.kube.crds import is_built_in
from holdfast_common.kube.objects import (
    CLAIMS,
    Json,
    Key,
    Resource,
    annotations_of,
    key_of,
    labels_of,
)
from holdfast_common.protection.rules import ALLOW_DELETE, FINALIZER_PREFIX, MARK_PREFIX
from holdfast_common.references.pod_specs import WORKLOADS
from holdfast_recycle_bin.names import KEEP_VOLUME, KEPT_UNTIL, RESTORED_FROM

_OF_THE_DELETION = (
    *("foregroundDeletion", "orphan", "customresourcecleanup.apiextensions.k8s.io", KEEP_VOLUME),
    "batch.kubernetes.io/job-tracking",
)
_OF_THE_BINDING = (
    *("pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", KEPT_UNTIL),
    *("volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner"),
    "volume.beta.kubernetes.io/storage-provisioner",
)
_OF_THE_OLD_JOB = "controller-uid", "batch.kubernetes.io/controller-uid"

#: The kinds in the order of their creation. Other built-in ones come at "", custom ones at "*".
_ORDER = (
    ("CustomResourceDefinition.apiextensions.k8s.io",),
    ("Namespace",),
    ("PersistentVolume", "StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io"),
    ("ServiceAccount", "Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io"),
    ("PersistentVolumeClaim", "Secret", "ConfigMap", "Endpoints"),
    ("",),
    (
        *("Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps"),
        *("ReplicationController", "Pod", "Job.batch", "CronJob.batch"),
    ),
    ("*",),
    # These deploy, so they must find their objects there.
    (
        *("Component.core.cs.sap.com", "Application.argoproj.io"),
        *("Kustomization.kustomize.toolkit.fluxcd.io", "HelmRelease.helm.toolkit.fluxcd.io"),
    ),
    # These could refuse what comes after them.
    (
        *("ResourceQuota", "APIService.apiregistration.k8s.io"),
        "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
        "MutatingWebhookConfiguration.admissionregistration.k8s.io",
        "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
    ),
)
_RANKS = {kind: rank for rank, kinds in enumerate(_ORDER) for kind in kinds}
_WORKLOADS = {workload.resource.group_kind: workload for workload in WORKLOADS}
_MOST_REPLICAS = 10_000
#: From this rank on, objects start something that may make a missing claim or Secret anew.
FIRST_ACTIVE_RANK = _RANKS["Pod"]


def is_custom(resource: Resource) -> bool:
    return not is_built_in(resource.group)


def rank_of(resource: Resource) -> int:
    return _RANKS.get(resource.group_kind, _RANKS["*" if is_custom(resource) else ""])


def used_by(resource: Resource, state: Json) -> Iterator[tuple[str, Key]]:
    """Yield the kinds and keys of the claims and configuration that a workload needs."""
    if not state or not (workload := _WORKLOADS.get(resource.group_kind)):
        return
    namespace, name = key_of(state)
    for kind in (CLAIMS.kind, "Secret", "ConfigMap", "ServiceAccount"):
        for reference in workload.references(kind):
            yield from ((kind, key) for key in reference.targets(state, namespace))
    spec = state.get("spec") or {}
    first = (spec.get("ordinals") or {}).get("start", 0)
    for template in spec.get("volumeClaimTemplates") or ():
        for ordinal in range(first, first + min(spec.get("replicas", 1), _MOST_REPLICAS)):
            yield CLAIMS.kind, Key(namespace, f"{template['metadata']['name']}-{name}-{ordinal}")


def has_finished(resource: Resource, state: Json) -> bool:
    status = state.get("status") or {}
    if resource.group_kind == "Pod":
        return status.get("phase") in ("Succeeded", "Failed")
    ends = "Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"
    return resource.group_kind == "Job.batch" and any(
        condition["type"] in ends and condition["status"] == "True"
        for condition in status.get("conditions") or ()
    )


def body_of(resource: Resource, state: Json, dropped_finalizers: Collection[str] = ()) -> Json:
    """Return the object without its identity, its owners, and what held only for the old one."""
    old = state["metadata"]
    annotations = {
        name: value
        for name, value in annotations_of(state).items()
        if name != ALLOW_DELETE and not name.startswith(MARK_PREFIX)
    }
    metadata = {name: old[name] for name in ("name", "namespace", "generateName") if name in old}
    metadata["labels"] = dict(labels_of(state))
    metadata["annotations"] = annotations | {RESTORED_FROM: old["uid"]}
    metadata["finalizers"] = [
        name
        for name in old.get("finalizers") or ()
        if name not in (*_OF_THE_DELETION, *dropped_finalizers)
        if not name.startswith(FINALIZER_PREFIX)
    ]
    # A custom kind without the status subresource has it as a field like any other.
    left_out = ("metadata",) if is_custom(resource) else ("metadata", "status")
    body = {name: value for name, value in state.items() if name not in left_out}
    body |= {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    if adapt := _ADAPTATIONS.get(resource.group_kind):
        adapt(body := copy.deepcopy(body))
    return body


def without_taken_addresses(service: Json, refused: Collection[str]) -> tuple[Json, list[str]]:
    """Remove the addresses that the API server has refused, and name them."""
    service, given_up = copy.deepcopy(service), list[str]()
    spec = service["spec"]
    if any(field.startswith("spec.clusterIP") for field in refused) and spec.get("clusterIP"):
        given_up.append(f"the address {spec.pop('clusterIP')}")
        spec.pop("clusterIPs", None)
    for at, port in enumerate(spec.get("ports") or ()):
        if f"spec.ports[{at}].nodePort" in refused and "nodePort" in port:
            given_up.append(f"the node port {port.pop('nodePort')}")
    if "spec.healthCheckNodePort" in refused and "healthCheckNodePort" in spec:
        given_up.append(f"the health check's node port {spec.pop('healthCheckNodePort')}")
    return service, given_up


def dropped_fields(sent: Any, stored: Any, path: str = "") -> Iterator[str]:
    """Yield the paths of the fields that the API server has not stored."""
    if isinstance(sent, list) and isinstance(stored, list):
        for at, pair in enumerate(zip(sent, stored, strict=False)):
            yield from dropped_fields(*pair, f"{path}[{at}]")
    elif isinstance(sent, dict) and isinstance(stored, dict):
        for name in sorted(sent.keys() - ({"metadata", "status"} if not path else set())):
            here = f"{path}.{name}" if path else name
            if name in stored:
                yield from dropped_fields(sent[name], stored[name], here)
            elif sent[name] is not None:
                yield here


def _drop(mapping: Json | None, *names: str) -> None:
    for name in names:
        (mapping or {}).pop(name, None)


def _adapt_job(job: Json) -> None:
    spec = job["spec"]
    if not spec.get("manualSelector"):
        _drop(spec, "selector")
        for metadata in (job["metadata"], spec["template"].get("metadata") or {}):
            _drop(metadata.get("labels"), *_OF_THE_OLD_JOB)


def _adapt_secret(secret: Json) -> None:
    if secret.get("type") == "kubernetes.io/service-account-token":
        _drop(secret.get("data"), "token", "ca.crt")
        _drop(secret["metadata"]["annotations"], "kubernetes.io/service-account.uid")


def _adapt_volume(volume: Json) -> None:
    _drop(volume["metadata"]["annotations"], *_OF_THE_BINDING)
    _drop(volume["spec"].get("claimRef"), "uid", "resourceVersion")


_ADAPTATIONS = {
    "Namespace": lambda namespace: _drop(namespace, "spec"),
    "Pod": lambda pod: _drop(pod["spec"], "nodeName", "priority", "ephemeralContainers"),
    "PersistentVolumeClaim": lambda claim: _drop(
        claim["metadata"]["annotations"], *_OF_THE_BINDING
    ),
    "PersistentVolume": _adapt_volume,
    "Job.batch": _adapt_job,
    "Secret": _adapt_secret,
}
