"""What a rule says. Resources go by their names in `watchedResources`."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from holdfast_common.kube.objects import Json, Key
from holdfast_common.refcount.observer import Observer
from holdfast_common.refcount.paths import FieldPath

#: A ProtectionRule's finalizer is this and its name.
FINALIZER_PREFIX = "protection.holdfast.dev/"
#: With the value "true", this annotation takes an object out of every ProtectionRule.
UNPROTECTED = "holdfast.dev/unprotected"


class Reference:
    """One place where a referrer names a protected object.

    The first of the `namespaces` paths that has a value gives the namespace; without one it is
    `default_namespace`, or else the referrer's own. `when` maps sibling paths to the values that
    they may have, with "" for an unset field. One that is needed `until_gone` still counts while
    its referrer is terminating. Raises ValueError for a path that cannot work.
    """

    def __init__(
        self,
        name: str,
        *,
        namespaces: Sequence[str] = (),
        when: Mapping[str, Sequence[str]] | None = None,
        default_namespace: str = "",
        until_gone: bool = False,
    ) -> None:
        self.default_namespace = default_namespace
        self.until_gone = until_gone
        self.name = FieldPath.parse(name)
        self.namespaces = [FieldPath.parse(each) for each in namespaces]
        self._when = [(FieldPath.parse(path), set(ok)) for path, ok in (when or {}).items()]
        self.conditions = [path for path, _ in self._when]
        for sibling in (*self.namespaces, *self.conditions):
            if not sibling.shares_lists_with(self.name):
                raise ValueError(f"{sibling.text} passes through a list that {name} does not")

    @property
    def names_a_namespace(self) -> bool:
        return bool(self.namespaces or self.default_namespace)

    def targets(self, referrer: Json, default_namespace: str) -> Iterator[Key]:
        default_namespace = self.default_namespace or default_namespace
        for name, at in self.name.find(referrer):
            if all(path.beside(referrer, at) in ok for path, ok in self._when):
                given = (path.beside(referrer, at) for path in self.namespaces)
                yield Key(sys.intern(next(filter(None, given), default_namespace)), name)


@dataclass(frozen=True)
class Referrer:
    resource: str
    references: Sequence[Reference]
    #: If set, each referrer carries it until the object that it names has been dealt with.
    finalizer: str | None = None
    #: A Pod counts until it has stopped, a Job until it has ended, a ReplicaSet unless it is empty.
    until_stopped: bool = False


@dataclass(frozen=True)
class Grants:
    """A reference from another namespace adds protection only if a ReferenceGrant allows it."""

    resource: str
    #: Whether it also takes a grant to keep protection that is already there.
    needed_to_keep: bool = False


@dataclass(frozen=True)
class Collection:
    """Delete a protected object once nothing refers to it any more."""

    exempt_annotation: str
    grace_period: float = 0.0
    #: 0 for no limit.
    per_minute: int = 0
    observer: Observer | None = None
    #: How long to wait for the referrers of an object that was found unused.
    sweep_delay: float = 30.0


@dataclass(frozen=True)
class Rule:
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

    def covers(self, obj: Json) -> bool:
        """Whether its own metadata puts an object of the protected kind under the rule."""
        labels = obj["metadata"].get("labels") or {}
        return not (self.skips and self.skips(obj)) and (not self.selects or self.selects(labels))

    @property
    def observer(self) -> Observer | None:
        return self.collection.observer if self.collection else None

    @property
    def resources(self) -> list[str]:
        grants = [self.grants.resource] if self.grants else []
        return [self.protected, *(each.resource for each in self.referrers), *grants]
