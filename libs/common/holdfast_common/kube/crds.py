"""What a CustomResourceDefinition says about its kind."""

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json, Resource

#: Kubernetes's own API groups, without the `.k8s.io` at their end. Others end in it too.
_OWN_GROUPS = (
    *("admissionregistration", "apiextensions", "apiregistration", "authentication"),
    *("authorization", "certificates", "coordination", "discovery", "events", "networking"),
    *("flowcontrol.apiserver", "internal.apiserver", "node", "rbac.authorization", "resource"),
    *("scheduling", "storage", "storagemigration"),
)


def is_built_in(group: str) -> bool:
    return "." not in group or group.removesuffix(".k8s.io") in _OWN_GROUPS


def is_established(crd: Json) -> bool:
    return (find_condition(crd.get("status") or {}, "Established") or {}).get("status") == "True"


def served_resource(crd: Json) -> Resource | None:
    """Return a version in which the kind can be read, or None if there is none.

    The stored version comes first, since it needs no conversion webhook, which may be gone.
    """
    spec = crd["spec"]
    served = [version for version in spec["versions"] if version["served"]]
    if not served or not is_established(crd):
        return None
    version = max(served, key=lambda version: version["storage"])["name"]
    names = spec["names"]
    return Resource(
        f"{spec['group']}/{version}", names["plural"], names["kind"], spec["scope"] == "Namespaced"
    )
