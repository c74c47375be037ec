"""What the caches say about a rule's objects. They may say "keep", never "release"."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry, Key
from holdfast_common.refcount.binding import BoundReferrer, BoundRule, Grantee, Marks
from holdfast_common.runtime.iteration import Iteration

ReferrerEntry = Entry[tuple[Key, ...]]


class View:
    def __init__(self, iteration: Iteration, bound: BoundRule, namespace: str) -> None:
        self._bound = bound
        self._namespace = namespace
        self.protected: Informer[Marks] | None = None
        if bound.protected:
            self.protected = iteration.watch(bound.protected, bound.marks, metadata_only=True)
        self._referrers = {
            each: iteration.watch(
                each.resource, each.targets, all_namespaces=each.crosses_namespaces
            )
            for each in bound.referrers
        }
        self._by_target = {
            each: informer.cache.add_index(lambda entry: entry.fields)
            for each, informer in self._referrers.items()
        }
        self._grants = iteration.watch(bound.grants, bound.grantees) if bound.grants else None
        self._grants_by_namespace = self._grants and self._grants.cache.add_index(
            lambda entry: [entry.key.namespace]
        )

    @property
    def others(self) -> list[Informer[Any]]:
        """Every informer but the protected resource's."""
        return [*self._referrers.values(), *filter(None, [self._grants])]

    def subscribe(self, touched: Callable[[Key], None], use_changed: Callable[[Key], None]) -> None:
        """Report each key that an event concerns, and before that, each whose users it changes."""

        def on_referrer(old: ReferrerEntry | None, new: ReferrerEntry | None) -> None:
            before, after = (set(e.fields if e and not e.terminating else ()) for e in (old, new))
            for key in {*(old.fields if old else ()), *(new.fields if new else ())}:
                if (key in before) != (key in after):
                    use_changed(key)
                if self._in_scope(key):
                    touched(key)

        def on_grant(grant: Key) -> None:
            for entry in self.protected.cache if self.protected else ():
                if entry.key.namespace == grant.namespace:
                    use_changed(entry.key)
                    touched(entry.key)

        for informer in self._referrers.values():
            informer.on_change.append(on_referrer)
        if self._grants:
            self._grants.on_key.append(on_grant)
        if self.protected:
            self.protected.on_key.append(touched)

    def keys(self) -> Iterator[Key]:
        """Every protected object, and whatever the referrers with a finalizer of ours name."""
        named = (index.terms() for each, index in self._by_target.items() if each.spec.finalizer)
        own = self.protected.cache.keys() if self.protected else ()
        return filter(self._in_scope, itertools.chain(own, *named))

    def get(self, key: Key) -> Entry[Marks] | None:
        return self.protected.cache.get(key) if self.protected else None

    def referrers(self, key: Key) -> Iterator[tuple[BoundReferrer, ReferrerEntry]]:
        """Terminating ones too."""
        for referrer, index in self._by_target.items():
            for entry in index.find(key):
                yield referrer, entry

    def holders(self, key: Key) -> Iterator[ObjectReference]:
        grantees = self._grantees(key)
        return (each for each in self._active(key) if self._bound.holds(each, key, grantees))

    def held(self, key: Key) -> bool:
        return next(self.holders(key), None) is not None

    def wanted(self, key: Key) -> bool:
        grantees = self._grantees(key)
        return any(self._bound.granted(each, key, grantees) for each in self._active(key))

    def blind_spots(self) -> list[str]:
        counted = [self._bound.resolution.resources.get(name) for name in self._bound.counted]
        return self._bound.blind_spots + [
            f"{each.resource.qualified_name} cannot be listed: {each.failure}"
            for each in self.others
            if not each.synced.is_set() and each.resource in counted
        ]

    def _active(self, key: Key) -> Iterator[ObjectReference]:
        for referrer, entry in self.referrers(key):
            if not entry.terminating:
                yield ObjectReference(referrer.resource, entry.key, entry.uid)

    def _grantees(self, key: Key) -> set[Grantee]:
        index = self._grants_by_namespace
        return {
            each for grant in (index.find(key.namespace) if index else ()) for each in grant.fields
        }

    def _in_scope(self, key: Key) -> bool:
        return not self._namespace or key.namespace in (self._namespace, "")
