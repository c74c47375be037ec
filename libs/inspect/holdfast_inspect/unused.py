"""Finding the objects of a kind that nothing uses."""

from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import SECRETS, Json, Resource, annotations_of, key_of
from holdfast_component_reconciler.facade import REVISION_TYPE, SET_REVISION_TYPE
from holdfast_inspect.errors import BadQuestion
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.kinds import candidates
from holdfast_inspect.origins import origin_of
from holdfast_inspect.session import Session
from holdfast_inspect.usage import NO_USERS_KNOWN, Usage
from holdfast_recycle_bin.facade import RECORDS_TYPE

_RECORDS = REVISION_TYPE, SET_REVISION_TYPE, RECORDS_TYPE, "helm.sh/release.v1"
_NO_RECORDS = ",".join(f"type!={each}" for each in _RECORDS)
#: Kubernetes makes or needs these, though nothing names them.
_KUBERNETES_OWN = {("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")}
#: The control plane reads these through the API.
_CONTROL_PLANE_MAPS = {
    Key("kube-public", "cluster-info"),
    Key("kube-system", "extension-apiserver-authentication"),
    Key("kube-system", "kube-apiserver-legacy-service-account-token-tracking"),
    Key("kube-system", "kubeadm-config"),
    Key("kube-system", "kubelet-config"),
}


class Unused(NamedTuple):
    """The objects of one kind that nothing was seen to use."""

    resource: Resource
    #: The metadata of each unused object.
    objects: list[Json]
    #: How many objects of the kind were looked at.
    total: int
    #: What could not be looked at, and so may use them.
    unseen: list[str]


async def find_unused(session: Session, typed: str, *, everywhere: bool) -> Unused:
    """Find the unused objects of the kind `typed`, which is spelled as a user would write it."""
    usage = Usage(await with_cluster_config(session))
    resource = await _resource(session, usage, typed)
    namespace = "" if everywhere or not resource.namespaced else session.default_namespace
    # The referrers are listed after the objects, so one that was made along with them is seen.
    fields = _NO_RECORDS if resource == SECRETS else ""
    selection = Selection(namespace or None, fields=fields, metadata_only=True)
    listed = session.client.items(resource, selection)
    objects = [obj async for obj in listed if not _is_left_out(resource, obj)]
    unused = [o for o in objects if not await usage.users(resource, key_of(o), within=namespace)]
    return Unused(resource, unused, len(objects), list(usage.unseen))


async def _resource(session: Session, usage: Usage, typed: str) -> Resource:
    meant = await candidates(session, typed)
    known = [resource for resource in meant if await usage.rules_for(resource)]
    if len(meant) > 1 and known:
        meanings = " or ".join(resource.qualified_name for resource in meant)
        raise BadQuestion(f"{typed!r} is ambiguous: write {meanings}")
    if not known:
        raise BadQuestion(NO_USERS_KNOWN.format(meant[0].qualified_name))
    return known[0]


def _is_left_out(resource: Resource, obj: Json) -> bool:
    labels, name = obj["metadata"].get("labels") or {}, key_of(obj).name
    # Helm can keep its release records in ConfigMaps too.
    record = labels.get("owner") == "helm" and name.startswith("sh.helm.")
    built_in = resource.kind == "PriorityClass" and name.startswith("system-")
    built_in |= resource.kind == "ConfigMap" and key_of(obj) in _CONTROL_PLANE_MAPS
    return record or built_in or (resource.kind, name) in _KUBERNETES_OWN


def caveat_of(obj: Json) -> str:
    """Return a reason to think twice before deleting the object, or "" if there is none."""
    origin, annotations = origin_of(obj), annotations_of(obj)
    if any(key.endswith("/is-default-class") and v == "true" for key, v in annotations.items()):
        return "the default class"
    if origin.controller:
        return f"made by {origin.controller.kind} {origin.controller.name}"
    if certificate := annotations.get("cert-manager.io/certificate-name"):
        return f"made by Certificate {certificate}"
    if origin.component:
        return f"deployed by Component {origin.component}"
    if release := annotations.get("meta.helm.sh/release-name"):
        return f"part of the Helm release {release}"
    if account := annotations.get("kubernetes.io/service-account.name"):
        return f"a token of ServiceAccount {account}"
    return ""
