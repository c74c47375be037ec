"""What is not worth recording, since a controller makes it again or it only reports."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from holdfast_common.kube.objects import Json, Resource, annotations_of, controller_of, labels_of
from holdfast_common.references.claims import is_ephemeral
from holdfast_recycle_bin.names import COPY_TYPE

#: The resources that are not even watched. The chart's webhook leaves out the busiest of them.
_UNWATCHED = (
    *("events", "events.events.k8s.io", "leases.coordination.k8s.io", "nodes"),
    *("leasecandidates.coordination.k8s.io", "controllerrevisions.apps"),
    *("certificatesigningrequests.certificates.k8s.io", "ipaddresses.networking.k8s.io"),
    *("csinodes.storage.k8s.io", "csistoragecapacities.storage.k8s.io"),
    *("volumeattachments.storage.k8s.io", "resourceslices.resource.k8s.io"),
    *("apiwatches.holdfast.dev", "ciliumendpoints.cilium.io", "ciliumidentities.cilium.io"),
    *("*.wgpolicyk8s.io", "*.reports.kyverno.io", "*.acme.cert-manager.io"),
    "certificaterequests.cert-manager.io",
)
_MADE_BY_THEIR_CONTROLLER = (
    *("Pod", "ReplicaSet.apps", "EndpointSlice.discovery.k8s.io"),
    "ResourceClaim.resource.k8s.io",
)
_OF_THE_ENDPOINTS_CONTROLLER = {
    "endpoints.kubernetes.io/managed-by",
    "endpoints.kubernetes.io/last-change-trigger-time",
}


def is_watched(resource: Resource, ignored: Iterable[str]) -> bool:
    name = resource.qualified_name
    return not any(fnmatchcase(name, pattern) for pattern in (*_UNWATCHED, *ignored))


def is_noise(resource: Resource, obj: Json) -> bool:
    """Tell whether to skip an object of a watched kind.

    Having a controller is not enough: an operator cannot make the same password twice.
    """
    metadata, controller = obj["metadata"], controller_of(obj)
    match resource.group_kind:
        case kind if kind in _MADE_BY_THEIR_CONTROLLER:
            return controller is not None
        case "Job.batch":
            return controller is not None and controller["kind"] == "CronJob"
        case "PersistentVolumeClaim":
            return is_ephemeral(obj)
        case "ConfigMap":
            return bool(metadata["name"] == "kube-root-ca.crt")
        case "Secret":
            return obj.get("type") == COPY_TYPE
        case "ServiceAccount":
            return metadata["name"] == "default" and is_pristine(obj)
        case "Endpoints":
            marks = {*labels_of(obj), *annotations_of(obj)}
            return bool(marks & _OF_THE_ENDPOINTS_CONTROLLER) or not obj.get("subsets")
        case "APIService.apiregistration.k8s.io":
            return "kube-aggregator.kubernetes.io/automanaged" in labels_of(obj)
    return False


def is_pristine(account: Json) -> bool:
    """Tell whether a ServiceAccount is as Kubernetes makes it."""
    own_fields = account.keys() - {"apiVersion", "kind", "metadata"}
    return not (own_fields or labels_of(account) or annotations_of(account))
