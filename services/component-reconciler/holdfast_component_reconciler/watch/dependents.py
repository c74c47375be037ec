"""Watching dependents, as metadata and by owner label, so that nothing has to be polled.

A watch only says whether an object is still as it was last read. All else is read live.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from holdfast_common import ApiError, Key, KubeError
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import NotServed
from holdfast_common.kube.informer_pool import REFUSAL_LIFE, InformerPool, Scope, SharedInformer
from holdfast_common.kube.objects import Entry, Resource
from holdfast_component_reconciler.api.inventory import Id, owner_label
from holdfast_component_reconciler.api.names import OWNER_ID
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.health.kstatus import Health
from holdfast_component_reconciler.watch.drift_backoff import DriftBackoff
from holdfast_component_reconciler.watch.pods import PodWatches
from holdfast_component_reconciler.watch.referrers import ReferrerWatches
from holdfast_component_reconciler.watch.waits import Waits

_ALL_WATCHED = frozenset[str]()


class Seen(NamedTuple):
    """An object as it was last read or written."""

    #: None if the object was not there.
    resource_version: str | None
    #: Set if there was nothing to do: the digest for which that held, and the object's health.
    settled: tuple[str, Health] | None = None


class Tracker:
    """What is remembered about one Component's dependents from one reconcile to the next."""

    __slots__ = ("_touched", "_wake", "backoffs", "key", "label", "seen", "unwatched", "watches")

    def __init__(self, key: Key, wake: Callable[[Key], None]) -> None:
        self.key = key
        #: Its owner label, once `Watches.route` has been told.
        self.label = ""
        self.seen: dict[Id, Seen] = {}
        self.backoffs: dict[Id, DriftBackoff] = {}
        self.watches: dict[Id, SharedInformer[str]] = {}
        #: The resources that the last reconcile needed, but may not watch.
        self.unwatched: frozenset[str] = _ALL_WATCHED
        self._wake = wake
        #: During a reconcile, the objects for which events came.
        self._touched: set[Id] | None = None

    def settled(self, id_: Id, digest: str) -> Health | None:
        """Return the object's last health, if a healthy watch shows no change since."""
        seen, watch = self.seen.get(id_), self.watches.get(id_)
        if not seen or not seen.settled or seen.settled[0] != digest or not watch:
            return None
        return seen.settled[1] if watch.healthy and not self._outdated(id_) else None

    def all_settled(self) -> bool:
        """Tell whether healthy watches show each object to be still settled, or still gone."""
        return all(
            (seen.settled or seen.resource_version is None)
            and id_ in self.watches
            and self.watches[id_].healthy
            and not self._outdated(id_)
            for id_, seen in self.seen.items()
        )

    def shows_no_owner(self, id_: Id) -> bool:
        """Tell whether a healthy watch has seen no object of that name with any owner label."""
        watch = self.watches.get(id_)
        return bool(watch and watch.healthy and not watch.informer.cache.get(id_.key))

    @contextlib.contextmanager
    def reconciling(self) -> Iterator[None]:
        """Put off events until the end, when those that our own writes caused can be told."""
        self._touched = touched = set[Id]()
        self.unwatched = _ALL_WATCHED
        try:
            yield
        finally:
            self._touched = None
            for id_ in touched:
                self.notice(id_)

    def notice(self, id_: Id) -> None:
        """Wake the Component, unless the object is as it was last read or written."""
        if self._touched is not None:
            self._touched.add(id_)
        elif id_ in self.seen and id_ in self.watches and self._outdated(id_):
            self._wake(self.key)

    def _outdated(self, id_: Id) -> bool:
        entry = self.watches[id_].informer.cache.get(id_.key)
        return (entry and entry.resource_version) != self.seen[id_].resource_version


class Watches:
    """Shares watches among Components, and routes each event to the owner's tracker."""

    def __init__(
        self, own: Client, wake: Callable[[Key], None], *, timeout: float, share: bool
    ) -> None:
        """Set up the watches. With `share`, our own identity's is tried for all who impersonate."""
        self._own = own
        self._wake = wake
        self._share = share
        self._trackers: dict[str, Tracker] = {}
        self._pool = InformerPool(own, timeout)
        self._waits = Waits(self._pool, wake)
        self.pods = PodWatches(self._waits)
        self.users = ReferrerWatches(self._waits)

    async def run(self) -> None:
        try:
            await self._pool.run()
        finally:
            self._waits.close()

    def tracker(self, key: Key) -> Tracker:
        return Tracker(key, self._wake)

    def route(self, label: str, tracker: Tracker) -> None:
        """Tell the tracker of the events for objects with this owner label."""
        tracker.label = label
        self._trackers[label] = tracker

    def follow(self, tracker: Tracker, target: Target, resource: Resource, id_: Id) -> None:
        """Watch one object. If that is not allowed, its resource joins `tracker.unwatched`."""
        client = target.client
        choices = [(client, id_.namespace)]
        if not client.impersonated or self._share:
            choices.insert(0, (client if target.cluster else self._own, ""))
        for client, namespace in choices:
            scope = Scope(target.cluster, client.impersonated, resource, _owned_in(namespace))
            if not self._pool.is_refused(scope):
                self._assign(tracker, id_, self._pool.find(scope) or self._start(scope, client))
                return
        self._assign(tracker, id_, None)
        tracker.unwatched |= {resource.qualified_name}

    def keep_only(self, tracker: Tracker, ids: Container[Id]) -> None:
        """Forget the other objects, and what the last reconcile has not waited for."""
        self._waits.sweep(tracker.key)
        for id_ in [id_ for id_ in tracker.watches if id_ not in ids]:
            self._assign(tracker, id_, None)
        for memory in (tracker.seen, tracker.backoffs):
            for id_ in [id_ for id_ in memory if id_ not in ids]:
                del memory[id_]

    def forget(self, tracker: Tracker) -> None:
        self.keep_only(tracker, ())
        self._waits.sweep(tracker.key, everything=True)
        self.users.forget(tracker.key)
        self._trackers.pop(tracker.label, None)

    def _assign(self, tracker: Tracker, id_: Id, watch: SharedInformer[str] | None) -> None:
        if (old := tracker.watches.get(id_)) is watch:
            return
        if watch:
            tracker.watches[id_] = watch
            self._pool.acquire(watch, tracker)
        else:
            del tracker.watches[id_]
        if old:
            self._pool.release(old, tracker)

    def _start(self, scope: Scope, client: Client) -> SharedInformer[str]:
        watch = self._pool.start(scope, client, lambda obj: sys.intern(owner_label(obj)))
        watch.informer.on_change.append(functools.partial(self._changed, scope.resource))
        watch.informer.on_sync.append(functools.partial(self._synced, watch))
        watch.informer.on_failure.append(functools.partial(self._failed, watch))
        return watch

    def _changed(self, resource: Resource, *entries: Entry[str] | None) -> None:
        for entry in filter(None, entries):
            if tracker := self._trackers.get(entry.fields):
                tracker.notice(Id(resource.group, resource.kind, *entry.key))

    def _synced(self, watch: SharedInformer[str]) -> None:
        for tracker in watch.holders:
            for id_ in [id_ for id_, its in tracker.watches.items() if its is watch]:
                tracker.notice(id_)

    def _failed(self, watch: SharedInformer[str], error: KubeError) -> None:
        if error.transient or not isinstance(error, ApiError):
            return
        # Forbidden, or a kind that cannot be watched or has gone: the next reconcile picks another.
        self._pool.refuse(watch, 1.0 if isinstance(error, NotServed) else REFUSAL_LIFE)
        for tracker in watch.holders:
            self._wake(tracker.key)


@functools.lru_cache(1024)
def _owned_in(namespace: str) -> Selection:
    return Selection(namespace or None, OWNER_ID, metadata_only=True)
