"""A rule applied to one resolution: how to read its references out of real objects."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from holdfast_common.config.errors import ConfigError
from holdfast_common.kube.discovery import State
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import CRDS, NAMESPACES, Entry, Json, Key, Resource
from holdfast_common.protection.rules import Referrer, Rule
from holdfast_common.references.activity import is_live, until_stopped
from holdfast_common.references.reference import Reference
from holdfast_common.runtime.resolver import Resolution

_MOST_NAMED = 10
#: These kinds are named last, because their owners say more and there may be many of them.
_NAMED_LAST = {"ReplicaSet": 1, "Pod": 2}
#: Earlier releases put an object's UID here if it lingered after they had collected it.
COLLECTED = "holdfast.dev/collected"
#: On an object that is older than its referrers' CRD: when a referrer under that CRD was created.
USED_AT = "holdfast.dev/used-at"


class Marks(NamedTuple):
    """What a protected object's own metadata says."""

    selected: bool
    exempt: bool
    #: An earlier release has collected it, and it lingers for another owner's finalizer.
    collected: bool
    observed: Any = None
    #: Under a rule that collects, what it takes to bring the object back, as JSON.
    copy: bytes = b""
    used_at: str = ""
    #: The value of the rule's mark.
    mark: str = ""


class Grantee(NamedTuple):
    """The kind and namespace of the referrers that a ReferenceGrant allows."""

    group: str
    kind: str
    namespace: str


@dataclass(frozen=True, eq=False)
class BoundReferrer:
    """A kind of referrer, with the resource that serves it."""

    spec: Referrer
    resource: Resource
    names_namespaced_objects: bool
    #: Whether an object of this kind still counts.
    counts: Callable[[Json], bool]

    @property
    def crosses_namespaces(self) -> bool:
        explicit = any(reference.names_a_namespace for reference in self.spec.references)
        return explicit or not self.names_namespaced_objects

    def uses(self, obj: Json) -> tuple[Key, ...]:
        """Return what the object keeps in use as it is now."""
        if self.spec.only and not self.spec.only(obj):
            return ()
        references = self.spec.references
        if not self.counts(obj):
            references = [reference for reference in references if reference.until_gone]
        return self._named(obj, references)

    def targets(self, obj: Json) -> tuple[Key, ...]:
        """Return the keys to cache the object under.

        One that carries a finalizer of ours needs a key until it is gone.
        """
        if not self.spec.finalizer:
            return self.uses(obj)
        return self._named(obj, self.spec.references) or (Key(self._home(obj), ""),)

    def is_active(self, entry: Entry[object]) -> bool:
        """Tell whether a cached referrer uses its `targets`, or only awaits our finalizer."""
        return not (self.spec.finalizer and entry.terminating)

    def _named(self, obj: Json, references: Sequence[Reference]) -> tuple[Key, ...]:
        home = self._home(obj)
        return tuple(
            dict.fromkeys(key for reference in references for key in reference.targets(obj, home))
        )

    def _home(self, obj: Json) -> str:
        return str(obj["metadata"].get("namespace", "")) if self.names_namespaced_objects else ""


class BoundRule:
    """A rule, with the resources that serve it. Raises ConfigError if they cannot work.

    `vouched` names the resources that are known to be spelled right. Any other required one
    that is not found may be a typo, and is not taken for a kind without objects.
    """

    def __init__(self, rule: Rule, resolution: Resolution, vouched: Collection[str]) -> None:
        self.rule = rule
        self.resolution = resolution
        served = resolution.resources
        self.protected = served.get(rule.protected)
        self.grants = served.get(rule.grants.resource) if rule.grants else None
        namespaced = self.protected is None or self.protected.namespaced
        self.referrers = [
            BoundReferrer(
                referrer,
                resource,
                namespaced,
                until_stopped(resource) if referrer.until_stopped else is_live,
            )
            for referrer in rule.referrers
            if (resource := served.get(referrer.resource))
        ]
        #: The resources whose objects decide whether something is in use.
        self.counted = [referrer.resource for referrer in rule.referrers]
        if rule.grants and rule.grants.needed_to_keep:
            self.counted.append(rule.grants.resource)
        #: Those of them that have no objects, because they are not installed.
        self.absent: list[str] = []
        #: Why there may be referrers that cannot be seen.
        self.blind_spots: list[str] = []
        for name in self.counted:
            found = resolution.locations[name]
            if found.state is State.ABSENT and (
                name in vouched or resolution.watched[name].optional
            ):
                self.absent.append(name)
            elif found.state is not State.SERVED:
                self.blind_spots.append(found.explanation)
        self._check_resources()

    @property
    def reads_namespaces(self) -> bool:
        rule, namespaced = self.rule, self.protected is not None and self.protected.namespaced
        return namespaced and (rule.yields_to_teardown or rule.selects_namespace is not None)

    def selects_namespace(self, namespace: Json) -> bool:
        selects = self.rule.selects_namespace
        return selects is None or selects(namespace["metadata"].get("labels") or {})

    def marks(self, obj: Json) -> Marks:
        metadata, rule = obj["metadata"], self.rule
        annotations = metadata.get("annotations") or {}
        keep = annotations.get(rule.collection.exempt_annotation) if rule.collection else None
        # Any value but "false" keeps the object: a typo must not cost it.
        exempt = keep is not None and keep.lower() != "false"
        collected = annotations.get(COLLECTED, "") == metadata.get("uid")
        observed = rule.observer and rule.observer.observe(obj)
        copy = copy_for_restore(obj) if rule.collection else b""
        used_at = annotations.get(USED_AT, "")
        mark = annotations.get(rule.mark, "")
        return Marks(rule.covers(obj), exempt, collected, observed, copy, used_at, mark)

    def grantees(self, grant: Json) -> frozenset[Grantee]:
        """Return who may refer to protected objects in this ReferenceGrant's namespace."""
        spec, protected = grant.get("spec") or {}, self.protected
        wanted = protected and (protected.group, protected.kind)
        if not any(_texts(to, "group", "kind") == wanted for to in spec.get("to") or ()):
            return frozenset()
        return frozenset(
            Grantee(*_texts(source, *Grantee._fields)) for source in spec.get("from") or ()
        )

    def granted(self, holder: ObjectReference, target: Key, grantees: Iterable[Grantee]) -> bool:
        if self.rule.grants is None or holder.key.namespace in (target.namespace, ""):
            return True
        resource = holder.resource
        return Grantee(resource.group, resource.kind, holder.key.namespace) in grantees

    def holds(
        self, holder: ObjectReference, target: Key, grantees: Iterable[Grantee], *, torn_down: bool
    ) -> bool:
        """Tell whether an active referrer keeps protection that is already there.

        `torn_down` says that the target's namespace is being deleted, and the rule yields to that.
        """
        if torn_down and holder.key.namespace != target.namespace:
            return False
        strict = self.rule.grants is not None and self.rule.grants.needed_to_keep
        return not strict or self.granted(holder, target, grantees)

    def _check_resources(self) -> None:
        for resource in (self.protected, *(referrer.resource for referrer in self.referrers)):
            if resource and "watch" not in resource.verbs:
                raise ConfigError(f"rule {self.rule.name}: {resource.kind} cannot be watched")
        if self.protected is None:
            return
        has_contents = self.protected.group_kind in (NAMESPACES.group_kind, CRDS.group_kind)
        if has_contents and self.rule.holds:
            raise ConfigError(
                f"rule {self.rule.name}: a finalizer cannot protect a {self.protected.kind}, "
                "because its contents are deleted all the same; a ProtectionRule with "
                "action: Refuse can"
            )
        if self.rule.selects_namespace and not self.protected.namespaced:
            raise ConfigError(
                f"rule {self.rule.name}: {self.protected.kind} is cluster-scoped, "
                "so it takes no namespaceSelector"
            )
        for referrer in self.referrers:
            for reference in referrer.spec.references:
                if reference.namespaces and not self.protected.namespaced:
                    problem = "is cluster-scoped, so a reference to it takes no namespace path"
                elif self.protected.namespaced and not (
                    reference.names_a_namespace or referrer.resource.namespaced
                ):
                    problem = (
                        f"is namespaced and {referrer.resource.kind} is not, "
                        "so the reference needs a namespace path"
                    )
                else:
                    continue
                raise ConfigError(
                    f"rule {self.rule.name}: {reference.name.text}: {self.protected.kind} {problem}"
                )


def copy_for_restore(obj: Json) -> bytes:
    """Encode the object without its status and identity. Return b"" if it is nested too deep."""
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {name: value for name, value in obj["metadata"].items() if name in kept}
    if COLLECTED in (annotations := metadata.get("annotations") or {}):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k != COLLECTED}
    copy = {name: value for name, value in obj.items() if name != "status"}
    try:
        return msgspec.json.encode(copy | {"metadata": metadata})
    except RecursionError:
        return b""


def _texts(item: Any, *names: str) -> tuple[str, ...]:
    return tuple(str(item.get(name) or "") if isinstance(item, dict) else "" for name in names)


def name_holders(holders: Sequence[ObjectReference], target: Key, unlisted: int = 0) -> str:
    """Name the holders, as in `ComponentVersion v1, Target other/edge and 3 more`."""
    first = heapq.nsmallest(
        _MOST_NAMED,
        holders,
        key=lambda holder: (
            _NAMED_LAST.get(holder.resource.kind, 0),
            holder.resource.kind,
            holder.key,
        ),
    )
    text = ", ".join(
        f"{resource.kind} {key.name if key.namespace == target.namespace else key}"
        for resource, key, _ in first
    )
    more = len(holders) - len(first) + unlisted
    return f"{text} and {more} more" if more else text
