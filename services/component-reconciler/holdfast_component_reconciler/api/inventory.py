"""`status.inventory`: what a Component has deployed or is about to, in upstream's format."""

import base64
import functools
import hashlib
from collections.abc import Iterable, Iterator
from sys import intern
from typing import NamedTuple

import msgspec

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of, split_api_version
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.names import GROUP, LEFT_BEHIND, OWNER_ID, RESOURCE_POLICY
from holdfast_component_reconciler.errors import ComponentError

SCHEDULED = "ScheduledForApplication"
#: The phases of an object that is deleted once it has done its work.
PURGING = ("ScheduledForCompletion", "Completing")
COMPLETED = "Completed"
READY = "Ready"
SCHEDULED_FOR_DELETION = "ScheduledForDeletion"
DELETING = "Deleting"
LEAVING = (SCHEDULED_FOR_DELETION, DELETING)
# The status of an obsolete object that has passed the prune limits, and waits only for its users.
IN_USE = "InUse"
#: The status of an object that would have been deleted, but is kept since it is data.
RETAINED = "Retained"
#: The delete policy of a claim that a StatefulSet has made. It has no owner label.
SET_CLAIM = "Retain"
ON_COMPONENT_CHANGE = "OnObjectOrComponentChange"

CRD = "apiextensions.k8s.io", "CustomResourceDefinition"
API_SERVICE = "apiregistration.k8s.io", "APIService"
NAMESPACE = "", "Namespace"
CLAIM = "", "PersistentVolumeClaim"
SECRET = "", "Secret"
STATEFUL_SET = "apps", "StatefulSet"
COMPONENT = GROUP, "Component"
COMPONENT_SET = "holdfast.dev", "ComponentSet"
#: Their trouble is their own, and not that of the Component which deploys them.
CHILDREN = COMPONENT, COMPONENT_SET
JOB = "batch", "Job"
#: They hold data, so no rollback deletes one.
DATA_HOLDERS = (CLAIM, CRD, NAMESPACE)
#: The kinds that run to an end.
RUNS = (JOB, ("", "Pod"))


class Id(NamedTuple):
    """An object's identity, which is never its API version."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def type(self) -> tuple[str, str]:
        return self.group, self.kind

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def is_custom(self) -> bool:
        """Whether its kind is not one of Kubernetes's own."""
        return "." in self.group and not self.group.endswith(".k8s.io")

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Owner(NamedTuple):
    """A Component, as the annotation and the label on its dependents name it."""

    id: str
    label: str

    @classmethod
    @functools.lru_cache(128)  # each reconcile asks several times
    def of(cls, cluster_uid: str, component: Key) -> "Owner":
        owner_id = f"{cluster_uid}/{component}"
        digest = hashlib.sha256(owner_id.encode()).digest()
        return cls(owner_id, base64.b32encode(digest).decode().rstrip("=").lower())

    @classmethod
    def named_by(cls, live: Json) -> "Owner | None":
        """Return the owner of a live object, or None unless its annotation and label agree."""
        cluster, _, key = str(annotations_of(live).get(OWNER_ID, "")).partition("/")
        namespace, _, name = key.partition("/")
        owner = cls.of(cluster, Key(namespace, name))
        return owner if owner.label == owner_label(live) else None

    @property
    def cluster(self) -> str:
        """The UID of `kube-system` where the Component is."""
        return self.id.partition("/")[0]

    @property
    def key(self) -> Key:
        namespace, _, name = self.id.partition("/")[2].partition("/")
        return Key(namespace, name)


def type_of(obj: Json) -> tuple[str, str]:
    return split_api_version(obj["apiVersion"])[0], obj["kind"]


def id_of(manifest: Json, default_namespace: str = "") -> Id:
    """Return a manifest's identity as written; only the cluster knows if its kind is namespaced."""
    metadata = manifest["metadata"]
    namespace = metadata.get("namespace") or default_namespace
    return Id(*type_of(manifest), str(namespace), str(metadata.get("name")))


def has_keep_policy(obj: Json) -> bool:
    """Tell whether the object has Helm's annotation that it must not be deleted."""
    return str(annotations_of(obj).get(RESOURCE_POLICY)).strip().lower() == "keep"


def owner_label(obj: Json) -> str:
    return str((obj["metadata"].get("labels") or {}).get(OWNER_ID, ""))


def is_left_behind(obj: Json) -> bool:
    """Tell whether a Component that was deleted has labelled the object as retained."""
    return (obj["metadata"].get("labels") or {}).get(LEFT_BEHIND) == "true"


class ManagedType(msgspec.Struct, frozen=True):
    """A type that a CRD or APIService adds to the cluster."""

    group: str
    version: str
    kind: str


class Item(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """One object in the inventory, with its policies and its progress."""

    group: str
    version: str
    kind: str
    name: str
    adoption_policy: str
    reconcile_policy: str
    update_policy: str
    delete_policy: str
    apply_order: int
    delete_order: int
    #: Empty once the object is no longer rendered.
    digest: str
    namespace: str = ""
    managed_types: tuple[ManagedType, ...] = ()
    phase: str = ""
    status: str = ""
    last_applied_at: str | None = None

    @property
    def id(self) -> Id:
        """The object's identity. Its texts are interned, since ids are remembered for long."""
        return Id(intern(self.group), intern(self.kind), intern(self.namespace), intern(self.name))

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def purged(self) -> bool:
        """Whether it has done its work, and has been deleted for that or is about to be."""
        return self.phase in (*PURGING, COMPLETED)

    @property
    def done(self) -> bool:
        return self.phase == COMPLETED or (self.phase, self.status) == (READY, "Current")

    @property
    def kept_in_use(self) -> bool:
        return not self.digest and self.status == IN_USE

    @property
    def retained(self) -> bool:
        return self.status == RETAINED

    @property
    def kept(self) -> bool:
        """Whether an earlier prune has decided to keep it, so that it counts for no later one."""
        return self.kept_in_use or self.retained

    def is_orphaned(self, *, deleting: bool) -> bool:
        """Tell whether it stays when it is pruned or, with `deleting`, when its Component goes."""
        return self.delete_policy in ("Orphan", "OrphanOnDelete" if deleting else "OrphanOnApply")

    @classmethod
    def found(cls, id_: Id, version: str, **fields: object) -> "Item":
        """Make an item for an object that was found in the cluster, and has no manifest."""
        policies = "IfUnowned", "OnObjectChange", "SsaMerge", "Delete"
        item = cls(id_.group, version, id_.kind, id_.name, *policies, 0, 0, "", id_.namespace)
        return item.changed(**fields)

    def changed(self, **fields: object) -> "Item":
        return msgspec.structs.replace(self, **fields)


class Inventory:
    """An immutable list of items, each of which can be found by its identity."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._items = {item.id: item for item in items}

    @classmethod
    def parse(cls, listed: object) -> "Inventory":
        try:
            return cls(msgspec.convert(listed or [], list[Item]))
        except msgspec.ValidationError as error:
            raise ComponentError(f"status.inventory cannot be read: {error}") from None

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items.values())

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, id_: object) -> bool:
        return id_ in self._items

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Inventory) and self._items == other._items

    def get(self, id_: Id) -> Item | None:
        return self._items.get(id_)

    def candidates(self, manifest: Json, default_namespace: str) -> list[Item]:
        """Find the items that a manifest may stand for: first with a namespace, then without."""
        id_ = id_of(manifest, default_namespace)
        return [
            item for candidate in (id_, id_._replace(namespace="")) if (item := self.get(candidate))
        ]

    @property
    def obsolete(self) -> list[Item]:
        return [item for item in self if not item.digest]

    def updated(self, items: Iterable[Item]) -> "Inventory":
        """Return a copy with these items in place of those that have the same identity."""
        updated = Inventory(items)
        updated._items = self._items | updated._items
        return updated

    def superseded(self) -> "Inventory":
        """Schedule upstream's objects again for a new revision, since they may be out of date."""
        return self.updated(
            item.changed(phase=SCHEDULED)
            for item in self
            if is_upstreams(item.digest)
            and (not item.purged or item.reconcile_policy == ON_COMPONENT_CHANGE)
        )
