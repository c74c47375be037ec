"""How resources and objects are named, and the little that a cache keeps of an object."""

import functools
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

Json = dict[str, Any]
Fields_co = TypeVar("Fields_co", covariant=True)
Fields = TypeVar("Fields")

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_USUAL_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")


class Key(NamedTuple):
    """An object's place. The namespace of a cluster-scoped object is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(obj: Json) -> Key:
    metadata = obj["metadata"]
    return Key(sys.intern(metadata.get("namespace", "")), sys.intern(metadata["name"]))


def annotations_of(obj: Json) -> Json:
    return obj["metadata"].get("annotations") or {}


def labels_of(obj: Json) -> Json:
    return obj["metadata"].get("labels") or {}


def controller_of(obj: Json) -> Json | None:
    """Return the owner reference that names the object's controller."""
    owners = obj["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)


def managed_metadata(obj: Json) -> Json:
    """Return the metadata that field managers own, and an `Entry` does not keep."""
    names = "labels", "annotations", "ownerReferences", "generateName"
    return {name: obj["metadata"][name] for name in names if name in obj["metadata"]}


def is_path_segment(text: str) -> bool:
    """Tell whether any object could have this name, by the API server's loosest rule."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text


def split_api_version(api_version: str) -> tuple[str, str]:
    group, _, version = api_version.rpartition("/")
    return group, version


@functools.lru_cache(256)
def api_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


@dataclass(frozen=True)
class Resource:
    """One served version of a kind."""

    api_version: str
    plural: str
    kind: str
    namespaced: bool = True
    short_names: tuple[str, ...] = field(default=(), compare=False)
    singular: str = field(default="", compare=False)
    verbs: tuple[str, ...] = field(default=(), compare=False)

    @property
    def group(self) -> str:
        return split_api_version(self.api_version)[0]

    @property
    def qualified_name(self) -> str:
        """The name `plural.group`, which is also the name of the kind's CRD."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def group_kind(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def collection_path(self, namespace: str | None = None) -> str:
        scope = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        return f"{api_path(self.api_version)}{scope}/{_segment(self.plural)}"

    def object_path(self, key: Key) -> str:
        return f"{self.collection_path(key.namespace)}/{_segment(key.name)}"


def _segment(text: str) -> str:
    if _USUAL_NAME.fullmatch(text):
        return text
    if not is_path_segment(text):
        raise ValueError(f"{text!r} cannot be the name of an object")
    return quote(text, safe="")


CRDS = Resource(
    "apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", False
)
#: A CRD's metadata can hold a copy of its whole schema, in last-applied-configuration.
CRDS_PER_PAGE = 20
API_SERVICES = Resource("apiregistration.k8s.io/v1", "apiservices", "APIService", False)
API_WATCHES = Resource("holdfast.dev/v1alpha1", "apiwatches", "APIWatch")
CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap")
EVENTS = Resource("v1", "events", "Event")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
NAMESPACES = Resource("v1", "namespaces", "Namespace", False)
PODS = Resource("v1", "pods", "Pod")
PROTECTION_RULES = Resource("holdfast.dev/v1alpha1", "protectionrules", "ProtectionRule", False)
SECRETS = Resource("v1", "secrets", "Secret")
WEBHOOK_CONFIGURATIONS = Resource(
    "admissionregistration.k8s.io/v1",
    "validatingwebhookconfigurations",
    "ValidatingWebhookConfiguration",
    namespaced=False,
)
VOLUMES = Resource("v1", "persistentvolumes", "PersistentVolume", False)


class Entry(msgspec.Struct, Generic[Fields_co], frozen=True, gc=False):
    """An object's identity and life cycle, plus the fields that its controller declared."""

    key: Key
    uid: str
    resource_version: str
    generation: int
    deleted_at: str | None
    finalizers: tuple[str, ...]
    fields: Fields_co
    #: The API server writes all timestamps in one form, so they can be compared as text.
    created_at: str = ""

    @property
    def terminating(self) -> bool:
        return self.deleted_at is not None


def longest_terminating(entries: Iterable[Entry[object]]) -> float:
    """Return the seconds since the oldest of the entries was deleted, or 0 if none was."""
    oldest = min(filter(None, (entry.deleted_at for entry in entries)), default=None)
    age = datetime.now(UTC) - datetime.fromisoformat(oldest) if oldest else None
    return max(age.total_seconds(), 0.0) if age else 0.0


def entry_of(obj: Json, fields: Fields) -> Entry[Fields]:
    metadata = obj["metadata"]
    return Entry(
        key_of(obj),
        # Kinds that are computed, not stored, have neither a UID nor a resourceVersion.
        metadata.get("uid", ""),
        metadata.get("resourceVersion", ""),
        metadata.get("generation", 0),
        metadata.get("deletionTimestamp"),
        tuple(map(sys.intern, metadata.get("finalizers") or ())),
        fields,
        sys.intern(metadata.get("creationTimestamp") or ""),
    )
