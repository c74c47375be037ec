"""What the caches say about a rule's objects. They may say "keep", never "release"."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from holdfast_common.kube.cache import Index
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import NAMESPACES, Entry, Key
from holdfast_common.protection.binding import BoundReferrer, BoundRule, Grantee, Marks
from holdfast_common.runtime.iteration import Iteration

ReferrerEntry = Entry[tuple[Key, ...]]


class View:
    """One rule's watches, indexed by the protected object."""

    def __init__(self, iteration: Iteration, bound: BoundRule, namespace: str) -> None:
        self._bound = bound
        self._namespace = namespace
        self.protected: Informer[Marks] | None = None
        if bound.protected:
            slim = not bound.rule.collection
            self.protected = iteration.watch(bound.protected, bound.marks, metadata_only=slim)
        self._referrers = {
            referrer: iteration.watch(
                referrer.resource, referrer.targets, all_namespaces=referrer.crosses_namespaces
            )
            for referrer in bound.referrers
        }
        self._active = {
            referrer: self._index(referrer, active=True) for referrer in self._referrers
        }
        self._leaving = {
            referrer: self._index(referrer, active=False)
            for referrer in self._referrers
            if referrer.spec.finalizer
        }
        self.namespaces: Informer[bool] | None = None
        if bound.reads_namespaces:
            self.namespaces = iteration.watch(
                NAMESPACES, bound.selects_namespace, metadata_only=True
            )
        self._grants = iteration.watch(bound.grants, bound.grantees) if bound.grants else None
        self._grants_by_namespace = self._grants and self._grants.cache.add_index(
            lambda entry: [entry.key.namespace]
        )
        counted = [bound.resolution.resources.get(name) for name in bound.counted]
        self._counted = [informer for informer in self.others if informer.resource in counted]

    @property
    def others(self) -> list[Informer[Any]]:
        """Every informer but the protected resource's."""
        return [*self._referrers.values(), *filter(None, [self._grants, self.namespaces])]

    def subscribe(self, touched: Callable[[Key], None], use_changed: Callable[[Key], None]) -> None:
        """Follow `others`: report each key whose referrers change, then each one concerned."""

        def on_referrer(
            referrer: BoundReferrer, old: ReferrerEntry | None, new: ReferrerEntry | None
        ) -> None:
            if old and new and old.fields == new.fields and not referrer.spec.finalizer:
                return  # most changes of a Pod are to its status
            before, after = (
                set(entry.fields if entry and referrer.is_active(entry) else ())
                for entry in (old, new)
            )
            for key in {*(old.fields if old else ()), *(new.fields if new else ())}:
                if (key in before) != (key in after):
                    use_changed(key)
                if self._in_scope(key):
                    touched(key)

        def reconsider(namespace: str) -> None:
            for entry in self.protected.cache if self.protected else ():
                if entry.key.namespace == namespace:
                    use_changed(entry.key)
                    touched(entry.key)

        for referrer, informer in self._referrers.items():
            informer.on_change.append(functools.partial(on_referrer, referrer))
        if self._grants:
            self._grants.on_key.append(lambda grant: reconsider(grant.namespace))
        if self.namespaces:
            self.namespaces.on_key.append(lambda namespace: reconsider(namespace.name))

    def on_use_ended(self, listener: Callable[[Key, str], None]) -> None:
        """Report each key that a referrer stops using, and when that referrer was created."""

        def on_referrer(
            referrer: BoundReferrer, old: ReferrerEntry | None, new: ReferrerEntry | None
        ) -> None:
            if old and referrer.is_active(old):
                for key in old.fields:
                    if not (new and referrer.is_active(new) and key in new.fields):
                        listener(key, old.created_at)

        for referrer, informer in self._referrers.items():
            informer.on_change.append(functools.partial(on_referrer, referrer))

    def newest_use(self, key: Key) -> str:
        """Return when the key's newest active referrer was created, or "" if it has none."""
        entries = (entry for index in self._active.values() for entry in index.scan(key))
        return max((entry.created_at for entry in entries), default="")

    def keys(self) -> Iterator[Key]:
        """Yield each protected object, and all that referrers with a finalizer of ours name."""
        named = (
            index.terms()
            for referrer, leaving in self._leaving.items()
            for index in (self._active[referrer], leaving)
        )
        own = self.protected.cache.keys() if self.protected else ()
        return filter(self._in_scope, itertools.chain(own, *named))

    def get(self, key: Key) -> Entry[Marks] | None:
        return self.protected.cache.get(key) if self.protected else None

    def selects_namespace(self, key: Key) -> bool | None:
        """Tell whether the rule selects the key's namespace, or None until that has been seen."""
        if self.namespaces is None or self._bound.rule.selects_namespace is None:
            return True
        namespace = self.namespaces.cache.get(Key("", key.namespace))
        return namespace.fields if namespace else None

    def referrers(self, key: Key) -> Iterator[tuple[BoundReferrer, ReferrerEntry]]:
        """Yield the key's referrers of kinds with a finalizer of ours, terminating ones too."""
        for referrer, leaving in self._leaving.items():
            for entry in (*self._active[referrer].scan(key), *leaving.scan(key)):
                yield referrer, entry

    def holders(self, key: Key) -> Iterator[ObjectReference]:
        return (holder for referrer in self._active for holder in self._holders(referrer, key))

    def count_holders(self, key: Key) -> int:
        """Count the key's holders, walking only those kinds whose objects may not all count."""
        grants = self._bound.rule.grants
        sifted = bool(grants and grants.needed_to_keep) or self._is_torn_down(key)
        return sum(
            sum(1 for _ in self._holders(referrer, key))
            if sifted and referrer.crosses_namespaces
            else len(index.scan(key))
            for referrer, index in self._active.items()
        )

    def held(self, key: Key) -> bool:
        if self._bound.rule.grants is None and self.namespaces is None:  # every referrer counts
            return any(index.scan(key) for index in self._active.values())
        return next(self.holders(key), None) is not None

    def wanted(self, key: Key) -> bool:
        if self._bound.rule.grants is None:
            return self.held(key)
        grantees = self._grantees(key)
        return any(self._bound.granted(holder, key, grantees) for holder in self.holders(key))

    def blind_spots(self) -> list[str]:
        return self._bound.blind_spots + [
            f"{informer.resource.qualified_name} cannot be listed: {informer.failure}"
            for informer in self._counted
            if not informer.synced.is_set()
        ]

    def _index(self, referrer: BoundReferrer, *, active: bool) -> Index[Key, tuple[Key, ...]]:
        return self._referrers[referrer].cache.add_index(
            lambda entry: entry.fields if referrer.is_active(entry) == active else ()
        )

    def _holders(self, referrer: BoundReferrer, key: Key) -> Iterator[ObjectReference]:
        if not (entries := self._active[referrer].scan(key)):
            return
        grantees, torn_down = self._grantees(key), self._is_torn_down(key)
        for entry in entries:
            holder = ObjectReference(referrer.resource, entry.key, entry.uid)
            if self._bound.holds(holder, key, grantees, torn_down=torn_down):
                yield holder

    def _is_torn_down(self, key: Key) -> bool:
        if self.namespaces is None or not self._bound.rule.yields_to_teardown:
            return False
        namespace = self.namespaces.cache.get(Key("", key.namespace))
        return namespace is not None and namespace.terminating

    def _grantees(self, key: Key) -> set[Grantee]:
        index = self._grants_by_namespace
        return {
            grantee
            for grant in (index.find(key.namespace) if index else ())
            for grantee in grant.fields
        }

    def _in_scope(self, key: Key) -> bool:
        return not self._namespace or key.namespace in (self._namespace, "")
