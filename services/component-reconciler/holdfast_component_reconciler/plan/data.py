"""Which objects are data: what the source cannot make again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_common.references.claims import holds_data
from holdfast_common.references.pod_specs import WORKLOADS
from holdfast_component_reconciler.api.inventory import CHILDREN, CLAIM, STATEFUL_SET, Id, id_of
from holdfast_component_reconciler.api.names import OPERATOR, STORES
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import TypePattern

VOLUME = "", "PersistentVolume"
SNAPSHOT_GROUP = "snapshot.storage.k8s.io"
SNAPSHOTS = (SNAPSHOT_GROUP, "VolumeSnapshot"), (SNAPSHOT_GROUP, "VolumeSnapshotContent")
#: Kubernetes and leader election make these wherever something runs.
NOISE = (
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("", "Endpoints"),
    ("coordination.k8s.io", "Lease"),
)
_IN_EVERY_NAMESPACE = ("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")
_MOUNTS = {
    (workload.resource.group, workload.resource.kind): workload.references(CLAIM[1])
    for workload in WORKLOADS
}


def is_data_kind(id_: Id, data_kinds: Iterable[TypePattern]) -> bool:
    built_in = id_.type in (CLAIM, VOLUME, *SNAPSHOTS)
    return built_in or any(pattern.matches(*id_.type) for pattern in data_kinds)


def is_data(id_: Id, live: Json, data_kinds: Iterable[TypePattern]) -> bool:
    """Tell whether the object itself is data.

    A claim must be whole; of others, metadata will do.
    """
    return holds_data(live) if id_.type == CLAIM else is_data_kind(id_, data_kinds)


def is_incidental(id_: Id, live: Json) -> bool:
    """Tell whether it is in its Namespace only because of other objects, or of that Namespace."""
    metadata = live["metadata"]
    labels = metadata.get("labels") or {}
    return bool(
        metadata.get("ownerReferences")
        or (id_.kind, id_.name) in _IN_EVERY_NAMESPACE
        or "kubernetes.io/service-account.name" in annotations_of(live)
        or STORES in labels
        or labels.get("owner") == "holdfast"  # the record of a Helm release that was taken over
    )


def is_filled_in(secret: Json) -> bool:
    """Tell from its metadata whether someone other than a deployer has set a Secret's value."""
    return any(
        {"f:data", "f:stringData"} & (entry.get("fieldsV1") or {}).keys()
        for entry in secret["metadata"].get("managedFields") or ()
        if entry.get("manager") not in (OPERATOR, "helm", "Helm")
    )


def claim_stems(workload: Json) -> list[str]:
    """List the names of the claims that a StatefulSet makes, without their ordinals."""
    match workload:
        case {"metadata": {"name": name}, "spec": {"volumeClaimTemplates": [*templates]}}:
            return [f"{stem}-{name}" for stem in _names(templates)]
    return []


def _names(templates: Sequence[object]) -> Iterator[object]:
    for template in templates:
        match template:
            case {"metadata": {"name": name}}:
                yield name


def stem_of(claim: Id) -> str:
    """Return a claim's name without its ordinal, or "" if no StatefulSet can have made it."""
    stem, _, ordinal = claim.name.rpartition("-")
    return stem if claim.type == CLAIM and ordinal.isdecimal() else ""


class ClaimUse(NamedTuple):
    """The claims in one namespace that a revision's workloads use."""

    names: frozenset[str]
    stems: frozenset[str]
    #: It has a custom resource there, whose operator may make claims of any name.
    open_ended: bool
    #: It has a nested Component, whose workloads may use any claim.
    nested: bool

    @classmethod
    def of(cls, objects: Iterable[Rendered], default_namespace: str, namespace: str) -> "ClaimUse":
        names, stems, open_ended, nested = set[str](), set[str](), False, False
        for body in (rendered.body for rendered in objects):
            id_ = id_of(body, default_namespace)
            nested |= id_.type in CHILDREN
            if id_.namespace != namespace:
                continue
            open_ended |= id_.is_custom and id_.type not in CHILDREN
            names.update([id_.name] if id_.type == CLAIM else [])
            stems.update(claim_stems(body) if id_.type == STATEFUL_SET else [])
            for mount in _MOUNTS.get(id_.type, ()):
                names.update(key.name for key in mount.targets(body, namespace))
        return cls(frozenset(names), frozenset(stems), open_ended, nested)

    def has(self, claim: Id) -> bool:
        return claim.type == CLAIM and (claim.name in self.names or stem_of(claim) in self.stems)
