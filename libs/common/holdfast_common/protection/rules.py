"""What a rule says. Resources go by their names in `watchedResources`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from holdfast_common.kube.objects import Json
from holdfast_common.protection.observer import Observer
from holdfast_common.references.reference import Reference

#: A ProtectionRule's finalizer is this and its name.
FINALIZER_PREFIX = "protection.holdfast.dev/"
#: With the value "true", this annotation takes an object out of every ProtectionRule.
UNPROTECTED = "holdfast.dev/unprotected"
#: With the value "true", this annotation lets a deletion pass that would be refused.
ALLOW_DELETE = "holdfast.dev/allow-delete"
#: This and a ProtectionRule's name is the annotation on each object whose deletion it refuses.
MARK_PREFIX = "guard.holdfast.dev/"

#: The presets that refuse a deletion for what would be lost with the object.
Guard = Literal["namespaces", "crds", "claims"]


def mark_suffix(uid: str) -> str:
    """Return how a mark ends. It names its object, so a copy on another one is void."""
    return f" [{uid}]"


@dataclass(frozen=True)
class Referrer:
    """A kind whose objects refer to protected ones, and where they do so."""

    resource: str
    references: Sequence[Reference]
    #: If set, each referrer carries it until the object that it names has been dealt with.
    finalizer: str | None = None
    #: A Pod counts until it has stopped, a Job until it has ended, a ReplicaSet unless it is empty.
    until_stopped: bool = False
    #: Only the objects for which this is true count.
    only: Callable[[Json], bool] | None = None


@dataclass(frozen=True)
class Grants:
    """A rule's use of ReferenceGrants: only a grant lets another namespace add protection."""

    resource: str
    #: Whether it also takes a grant to keep protection that is already there.
    needed_to_keep: bool = False


@dataclass(frozen=True)
class Collection:
    """The policy of deleting a protected object once nothing refers to it any more."""

    exempt_annotation: str
    grace_period: float = 0.0
    #: The most collections in a minute; 0 for no limit.
    per_minute: int = 0
    observer: Observer | None = None
    #: How long to wait for the referrers of an object that was found unused.
    sweep_delay: float = 30.0


@dataclass(frozen=True)
class Rule:
    """A rule that keeps a finalizer on objects of one kind while its referrers name them."""

    name: str
    protected: str
    finalizer: str
    referrers: Sequence[Referrer]
    #: Picks the objects to protect by their labels; None for all.
    selects: Callable[[Mapping[str, str]], bool] | None = None
    grants: Grants | None = None
    collection: Collection | None = None
    #: Whether a reference to a missing object can be intended, as for an optional Secret.
    may_dangle: bool = False
    #: Picks the namespaces to work in by their labels; None for all.
    selects_namespace: Callable[[Mapping[str, str]], bool] | None = None
    #: Leaves an object out, by its metadata.
    skips: Callable[[Json], bool] | None = None
    #: Holders elsewhere do not keep a deleted namespace, and the webhook refuses no uninstall.
    yields_to_teardown: bool = False
    #: For a rule that came from a cache: raises KubeError unless the API server still has it so.
    confirm: Callable[[], Awaitable[None]] | None = None
    #: Whether it sets its finalizer. None can save a Namespace's or a CRD's contents.
    holds: bool = True
    #: Whether it refuses deletions, whatever the webhook's mode is and whoever asks.
    refuses: bool = False
    guard: Guard | None = None

    @property
    def mark(self) -> str:
        """The annotation by which a ProtectionRule tells the admission policy what it refuses."""
        return MARK_PREFIX + self.finalizer.removeprefix(FINALIZER_PREFIX)

    def covers(self, obj: Json) -> bool:
        """Tell whether its own metadata puts an object of the protected kind under the rule."""
        labels = obj["metadata"].get("labels") or {}
        return not (self.skips and self.skips(obj)) and (not self.selects or self.selects(labels))

    @property
    def observer(self) -> Observer | None:
        return self.collection.observer if self.collection else None

    @property
    def resources(self) -> list[str]:
        grants = [self.grants.resource] if self.grants else []
        return [self.protected, *(referrer.resource for referrer in self.referrers), *grants]
