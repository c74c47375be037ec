"""`status.inventory`: what a Component has deployed or is about to, in upstream's format."""

import base64
import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from holdfast_common import Key
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.names import OWNER_ID

SCHEDULED = "ScheduledForApplication"
#: The phases of an object that is deleted once it has done its work.
PURGING = ("ScheduledForCompletion", "Completing")
COMPLETED = "Completed"
LEAVING = ("ScheduledForDeletion", "Deleting")
ON_COMPONENT_CHANGE = "OnObjectOrComponentChange"

CRD = "apiextensions.k8s.io", "CustomResourceDefinition"
API_SERVICE = "apiregistration.k8s.io", "APIService"
NAMESPACE = "", "Namespace"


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

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Owner(NamedTuple):
    id: str
    label: str

    @classmethod
    def of(cls, cluster_uid: str, component: Key) -> "Owner":
        owner_id = f"{cluster_uid}/{component}"
        digest = hashlib.sha256(owner_id.encode()).digest()
        return cls(owner_id, base64.b32encode(digest).decode().rstrip("=").lower())


def owner_label(obj: Json) -> str:
    return str((obj["metadata"].get("labels") or {}).get(OWNER_ID, ""))


class ManagedType(msgspec.Struct, frozen=True):
    group: str
    version: str
    kind: str


class Item(msgspec.Struct, rename="camel", omit_defaults=True):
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
        return Id(self.group, self.kind, self.namespace, self.name)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def manages(self, other: "Item") -> bool:
        return any(
            t.group == other.group and t.kind in ("*", other.kind) for t in self.managed_types
        )


class Inventory:
    def __init__(self, status: Json) -> None:
        try:
            items = msgspec.convert(status.get("inventory") or [], list[Item])
        except msgspec.ValidationError as error:
            raise ComponentError(f"status.inventory cannot be read: {error}") from None
        self.items = {each.id: each for each in items}

    def __iter__(self) -> Iterator[Item]:
        return iter(list(self.items.values()))

    def __len__(self) -> int:
        return len(self.items)

    def stored_in(self, status: Json) -> Json:
        rest = {name: value for name, value in status.items() if name != "inventory"}
        # Through JSON, so that it compares equal to what the API server returns.
        listed = msgspec.json.decode(msgspec.json.encode(list(self.items.values())))
        return {**rest, "inventory": listed} if listed else rest

    @property
    def obsolete(self) -> list[Item]:
        return [each for each in self if not each.digest]

    def take(self, rendered: list[Item]) -> bool:
        """Make it list these items, and mark all others obsolete. True if that changed any."""
        changed = False
        wanted = {each.id: each for each in rendered}
        for new in rendered:
            if old := self.items.get(new.id):
                new.last_applied_at = old.last_applied_at
                # Upstream's digest stands for this same object, unless `supersede` said otherwise.
                if old.digest == new.digest or is_upstreams(old.digest):
                    new.phase, new.status = old.phase or SCHEDULED, old.status
            changed |= new.phase == SCHEDULED and new != old
        left = {id_: old for id_, old in self.items.items() if id_ not in wanted}
        for old in left.values():
            if old.digest:
                old.digest, old.phase, changed = "", LEAVING[0], True
        self.items = wanted | left
        return changed

    def supersede(self) -> None:
        """A new revision has begun: what upstream applied for an older one may be out of date."""
        for item in self:
            done_with = item.phase in (*PURGING, COMPLETED)
            if is_upstreams(item.digest) and (
                not done_with or item.reconcile_policy == ON_COMPONENT_CHANGE
            ):
                item.phase = SCHEDULED
