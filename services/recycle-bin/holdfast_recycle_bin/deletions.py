"""Grouping records by the deletion that caused them, as pure functions."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.objects import CRDS, NAMESPACES, Json, Resource, annotations_of
from holdfast_recycle_bin.names import OWN_POLICY
from holdfast_recycle_bin.records import DELETED, REQUESTED, Damaged, Record

#: How long before a deletion was seen its request may have come, and how long after.
_REQUEST_WINDOW = -120.0, 5.0
#: How far the service's clock may be behind the API server's.
_CLOCK_SKEW = 5.0


class Stored(NamedTuple):
    """A record, and a way to load its object."""

    record: Record
    load: Callable[[], Json | None]


@dataclass(eq=False)
class DeletedObject:
    """An object whose deletion has begun, with the first and the last state that were seen."""

    first: Stored
    #: None while it is terminating, or if its end was missed.
    last: Stored | None = None

    @property
    def record(self) -> Record:
        return self.first.record

    @property
    def label(self) -> str:
        return f"{self.record.kind} {self.record.key}"

    @functools.cached_property
    def state(self) -> Json:
        """Its last whole state. Raises Damaged.

        That is the last one, with any field that a finalizer's controller has removed since the
        first. Metadata and status are from before the teardown.
        """
        first = self.first.load()
        last = self.last.load() if self.last and self.last is not self.first else first
        if not first or not last:
            raise Damaged("the object was nested too deeply to be stored")
        metadata = first["metadata"]
        if own_policy := annotations_of(last).get(OWN_POLICY):  # it goes with a volume's last spec
            metadata = metadata | {"annotations": annotations_of(first) | {OWN_POLICY: own_policy}}
        late = {name: value for name, value in last.items() if name not in ("metadata", "status")}
        return dict(_refilled(late, first | {"metadata": metadata}))


def _refilled(last: Any, first: Any) -> Any:
    if last is first or not (isinstance(last, dict) and isinstance(first, dict)):
        return first if last in (None, []) else last
    return first | {name: _refilled(value, first.get(name, value)) for name, value in last.items()}


@dataclass(eq=False)
class Deletion:
    """What one request has deleted: an object, and all that it took along."""

    root: DeletedObject
    #: Who asked; empty if admission did not see it.
    user: str = ""
    #: The root comes first.
    objects: list[DeletedObject] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.root.record.uid[:8]

    @property
    def began(self) -> float:
        return self.root.record.at

    @property
    def ended(self) -> float:
        return max((obj.last or obj.first).record.at for obj in self.objects)

    def taken_along_by(self, chosen: DeletedObject) -> list[DeletedObject]:
        """Return one of its objects, with all that this one owns."""
        if chosen is self.root:
            return self.objects
        dependents = defaultdict[str, list[DeletedObject]](list)
        for obj in self.objects:
            for owner in obj.record.owners:
                dependents[owner].append(obj)
        found = {chosen: None}
        for obj in (waiting := [chosen]):
            waiting += (new := [d for d in dependents[obj.record.uid] if d not in found])
            found |= dict.fromkeys(new)
        return list(found)


def group(stored: Iterable[Stored]) -> list[Deletion]:
    """Return the deletions, the newest first. A record may come twice, and in any order."""
    requests, objects = defaultdict[str, list[Record]](list), dict[str, DeletedObject]()
    for entry in sorted(stored, key=lambda entry: _order(entry.record)):
        record = entry.record
        if record.event == REQUESTED:
            requests[record.uid].append(record)
            continue
        obj = objects.setdefault(record.uid, DeletedObject(entry))
        if record.event == DELETED and not obj.last:
            obj.last = entry
    containers = defaultdict[tuple[str, str], list[DeletedObject]](list)
    deletion_of: dict[str, Deletion] = {}
    # A container whose start was missed sorts after its contents, so it is entered first.
    for obj in objects.values():
        if (kind := obj.record.resource.qualified_name) in _CONTAINERS:
            containers[kind, obj.record.name].append(obj)
            if obj.record.emptied_since:
                deletion_of[obj.record.uid] = Deletion(obj, objects=[obj])
    for uid, obj in objects.items():
        if uid in deletion_of:
            continue
        causes = (deletion_of[cause] for cause in _causes(obj, containers) if cause in deletion_of)
        deletion = min(causes, key=lambda d: _order(d.root.record), default=None) or Deletion(obj)
        deletion.objects.append(obj)
        deletion_of[uid] = deletion
    deletions = list(dict.fromkeys(deletion_of.values()))
    for deletion in deletions:
        deletion.user = _user_of(deletion.root.record, requests[deletion.root.record.uid])
    return sorted(deletions, key=lambda deletion: _order(deletion.root.record), reverse=True)


_CONTAINERS = NAMESPACES.qualified_name, CRDS.qualified_name


def emptied_since(resource: Resource, obj: Json, *, gone: bool) -> float:
    """Return when a Namespace or CRD was deleted, if its contents may have gone since. Else 0."""
    if resource.qualified_name not in _CONTAINERS:
        return 0.0
    conditions = (obj.get("status") or {}).get("conditions") or ()
    # Kubernetes adds these conditions once it has begun to delete the contents.
    has_begun = any(
        each["type"].startswith("NamespaceDeletion")
        or (each["type"] == "Terminating" and each.get("reason") != "InstanceDeletionPending")
        for each in conditions
    )
    deleted_at = obj["metadata"].get("deletionTimestamp")
    return (
        datetime.fromisoformat(deleted_at).timestamp()
        if deleted_at and (gone or has_begun)
        else 0.0
    )


def _order(record: Record) -> tuple[int, float]:
    return record.version, record.at


def _causes(
    obj: DeletedObject, containers: dict[tuple[str, str], list[DeletedObject]]
) -> list[str]:
    """List the UIDs of the objects whose deletion would have taken this one along."""
    record = obj.record
    places = zip(_CONTAINERS, (record.namespace, record.resource.qualified_name), strict=True)
    around = (container for place in places for container in containers.get(place, ()))
    return [*record.owners, *(c.record.uid for c in around if _was_going(c, record))]


def _was_going(container: DeletedObject, record: Record) -> bool:
    start, end = container.record, container.last.record.version if container.last else math.inf
    if start.emptied_since and record.version < start.version:
        return record.at >= start.emptied_since - _CLOCK_SKEW
    # If its end was missed, a successor of the same name has only objects that are younger.
    existed = container.last or record.created <= timestamp(datetime.fromtimestamp(start.at, UTC))
    return start.version <= record.version <= end and bool(existed)


def _user_of(root: Record, requests: Sequence[Record]) -> str:
    """Name who asked last. An earlier request was refused by another webhook."""
    earliest, latest = (root.at + offset for offset in _REQUEST_WINDOW)
    fitting = (request for request in requests if earliest <= request.at <= latest)
    return max(fitting, key=lambda request: request.at, default=root).user
