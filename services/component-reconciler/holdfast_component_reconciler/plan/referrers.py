"""Which Pods and workloads keep an object from being removed, as pure functions."""

from collections.abc import Iterable
from typing import NamedTuple

from holdfast_common.kube.objects import Json, key_of
from holdfast_common.references.activity import until_stopped
from holdfast_common.references.pod_specs import WORKLOADS, Workload
from holdfast_component_reconciler.api.inventory import Id, Inventory
from holdfast_component_reconciler.plan.data import claim_stems, stem_of
from holdfast_component_reconciler.plan.decision import is_paused

#: Pods and workloads are large, so they are listed in small pages.
PAGE_SIZE = 100
#: The kinds that are not removed while they are in use.
USABLE = tuple(
    ("", kind) for kind in ("ConfigMap", "Secret", "PersistentVolumeClaim", "ServiceAccount")
)
_REFERENCES = {
    workload: [(kind, reference) for _, kind in USABLE for reference in workload.references(kind)]
    for workload in WORKLOADS
}


class Referrer(NamedTuple):
    """A Pod or workload that runs, or may run again."""

    workload: Workload
    id: Id
    uid: str
    #: Its `ownerReferences`, each as API version, kind, name and UID.
    owners: tuple[tuple[str, str, str, str], ...]
    #: What its Pod spec names.
    uses: frozenset[Id]
    paused: bool
    #: The `claim_stems` of a StatefulSet.
    stems: tuple[str, ...] = ()
    #: Only the service may list it, so messages leave out its name.
    hidden: bool = False

    def makes(self, claim: Id) -> bool:
        """Tell whether the claim is one of those that its claim templates stand for."""
        return claim.namespace == self.id.namespace and stem_of(claim) in self.stems

    def needs(self, id_: Id) -> bool:
        return id_ in self.uses or self.makes(id_)

    @property
    def owner_references(self) -> list[Json]:
        return [dict(zip(_OWNER_FIELDS, owner, strict=True)) for owner in self.owners]

    def __str__(self) -> str:
        unnamed = f"a {self.id.kind} that the Component's account may not list"
        return unnamed if self.hidden else f"{self.id.kind} {self.id.name}"


_OWNER_FIELDS = "apiVersion", "kind", "name", "uid"


def referrer_of(workload: Workload, obj: Json) -> Referrer | None:
    resource, metadata, key = workload.resource, obj["metadata"], key_of(obj)
    if not until_stopped(resource)(obj):
        return None
    uses = frozenset(
        Id("", kind, *target)
        for kind, reference in _REFERENCES[workload]
        for target in reference.targets(obj, key.namespace)
    )
    owners = tuple(
        (owner["apiVersion"], owner["kind"], owner["name"], owner["uid"])
        for owner in metadata.get("ownerReferences") or ()
    )
    id_ = Id(resource.group, resource.kind, *key)
    stems = tuple(claim_stems(obj))
    return Referrer(workload, id_, metadata["uid"], owners, uses, is_paused(obj), stems)


def holders(id_: Id, users: Iterable[Referrer], inventory: Inventory) -> list[Referrer]:
    """Pick the object's referrers to wait for. An owner stands for all that it has made."""
    counted = {
        user.uid: user for user in users if user.makes(id_) or not _is_as_rendered(user, inventory)
    }
    tops = [user for user in counted.values() if not any(uid in counted for *_, uid in user.owners)]
    # Owner references may form a circle, which has no top.
    return sorted(
        tops or counted.values(),
        key=lambda referrer: (WORKLOADS.index(referrer.workload), referrer.id),
    )


def _is_as_rendered(user: Referrer, inventory: Inventory) -> bool:
    """Tell whether a referrer is a workload that is as the revision renders it.

    Such a workload names the object because the revision says so, which also says to prune.
    """
    item = inventory.get(user.id)
    if not item or not item.digest or user.id.kind == "Pod":
        return False
    return not user.paused and item.reconcile_policy != "Once"
