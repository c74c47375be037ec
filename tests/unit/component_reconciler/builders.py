"""Inputs for the pure stages."""

from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import Inventory, Owner
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.revision import Content, Rendered
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.plan.manifests import manifests_of

OWNER = Owner.of("cluster", "home/app")
UPSTREAMS_DIGEST = "0" * 64
_API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    **dict.fromkeys(("Role", "RoleBinding"), "rbac.authorization.k8s.io/v1"),
    "APIService": "apiregistration.k8s.io/v1",
    "Component": "core.cs.sap.com/v1alpha1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "ValidatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
    "Widget": "example.com/v1",
    "Metric": "metrics.example.com/v1",
}
_CLUSTER_SCOPED = (
    "APIService",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "ValidatingWebhookConfiguration",
)


def component(annotations=None, **spec):
    metadata = {"name": "app", "namespace": "home", "annotations": annotations}
    return read_component(
        {"metadata": metadata, "spec": {"sourceRef": {"blueprint": {"name": "app"}}, **spec}}
    )


def obj(kind, name, namespace=None, body=None, **options):
    """An option such as `apply_order=1` becomes the annotation of that name."""
    annotations = {f"{OPERATOR}/{k.replace('_', '-')}": str(v) for k, v in options.items()}
    metadata = {"name": name, "annotations": annotations}
    if namespace:
        metadata["namespace"] = namespace
    header = {"apiVersion": _API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata}
    return header | (body or {})


def config_map(name, value="1", namespace=None, **options):
    return obj("ConfigMap", name, namespace, {"data": {"key": value}}, **options)


def crd(**options):
    """It defines Widget."""
    spec = {"group": "example.com", "names": {"kind": "Widget"}}
    spec["versions"] = [{"name": "v1", "served": True}]
    return obj("CustomResourceDefinition", "crd", body={"spec": spec}, **options)


def api_service():
    """It serves Metric."""
    return obj(
        "APIService", "api", body={"spec": {"group": "metrics.example.com", "version": "v1"}}
    )


def rendered(objects):
    return tuple(Rendered(each, "all.yaml") for each in objects)


def manifests(*objects, inputs="first", **spec):
    content = Content("inputs", "home", None, (), (), rendered(objects))
    namespaced = {(e["apiVersion"], e["kind"]): e["kind"] not in _CLUSTER_SCOPED for e in objects}
    return manifests_of(content, namespaced, component(**spec).spec, digest_of(inputs), OWNER)


def deployed(*objects, **fields):
    """The inventory once the objects are ready, with `fields` in each item."""
    fields = {"phase": "Ready", "status": "Current", **fields}
    return Inventory(each.item.changed(**fields) for each in manifests(*objects))
