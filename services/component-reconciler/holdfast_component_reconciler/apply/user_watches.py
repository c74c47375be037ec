"""Watching the Pods and workloads that an obsolete object is kept for, to prune it when they go.

Only the kinds that hold something are watched, in its namespace and as the Component's identity.
"""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from holdfast_common import ApiError, Key, KubeError
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry
from holdfast_common.refcount.pod_specs import Workload
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.apply.pod_watches import Spawn
from holdfast_component_reconciler.apply.user_counts import PAGE_SIZE
from holdfast_component_reconciler.apply.users import User, user_of
from holdfast_component_reconciler.cluster.targets import Target

#: Changes are collected for this long, so that many Pods that go cost one reconcile.
_GATHERING = 0.5


class _Scope(NamedTuple):
    cluster: str
    user: str
    namespace: str
    workload: Workload


@dataclass
class _Watch:
    informer: Informer[User | None]
    task: asyncio.Task[None]
    #: For each Component, the users of this kind that it waits for.
    waiters: dict[Key, set[User]] = field(default_factory=dict)
    timer: asyncio.TimerHandle | None = None

    def now(self, user: User) -> User | None:
        entry = self.informer.cache.get(user.id.key)
        return entry.fields if entry and entry.uid == user.uid else None

    def differs(self, component: Key) -> bool:
        synced = self.informer.synced.is_set()
        return synced and any(self.now(each) != each for each in self.waiters[component])


@dataclass
class _Wait:
    holders: Mapping[Id, Sequence[User]]
    scopes: set[_Scope]
    #: A reconcile has said so since `sweep` was last called.
    renewed: bool = True


class UserWatches:
    def __init__(
        self, own: Client, wake: Callable[[Key], None], spawn: Spawn, timeout: float
    ) -> None:
        self._own = own
        self._wake = wake
        self._spawn = spawn
        self._timeout = timeout
        self._watches: dict[_Scope, _Watch] = {}
        self._waits: dict[Key, _Wait] = {}

    def still_using(self, component: Key, target: Target, id_: Id) -> list[User]:
        """Those of the object's last holders that a healthy watch still shows. Others may exist."""
        wait, found = self._waits.get(component), []
        for holder in wait.holders.get(id_, ()) if wait else ():
            watch = self._watches.get(_scope_of(target, holder))
            user = watch.now(holder) if watch and not watch.informer.failure else None
            if user and user.needs(id_):
                found.append(user)
        return found

    def wait_for(
        self, component: Key, target: Target, holders: Mapping[Id, Sequence[User]]
    ) -> bool:
        """Wake the Component when a holder changes. False if a watch disagrees already."""
        by_scope: dict[_Scope, set[User]] = {}
        for each in (user for users in holders.values() for user in users):
            by_scope.setdefault(_scope_of(target, each), set()).add(each)
        for scope, users in by_scope.items():
            watch = self._watches.get(scope) or self._start(scope, target.client)
            watch.waiters[component] = users
        if old := self._waits.pop(component, None):
            self._leave(component, old.scopes - by_scope.keys())
        if by_scope:
            self._waits[component] = _Wait(holders, set(by_scope))
        return not any(self._watches[each].differs(component) for each in by_scope)

    def sweep(self, component: Key) -> None:
        """End the Component's wait, unless the last reconcile has renewed it."""
        if (wait := self._waits.get(component)) and wait.renewed:
            wait.renewed = False
        else:
            self.forget(component)

    def forget(self, component: Key) -> None:
        if wait := self._waits.pop(component, None):
            self._leave(component, wait.scopes)

    def close(self) -> None:
        for component in list(self._waits):
            self.forget(component)

    def _leave(self, component: Key, scopes: set[_Scope]) -> None:
        for scope in scopes:
            watch = self._watches[scope]
            del watch.waiters[component]
            if watch.waiters:
                continue
            del self._watches[scope]
            watch.task.cancel()
            if watch.timer:
                watch.timer.cancel()
            # They lead back to the cache, which would stay until a full garbage collection.
            informer = watch.informer
            for listeners in (informer.on_sync, informer.on_change, informer.on_failure):
                listeners.clear()

    def _start(self, scope: _Scope, client: Client) -> _Watch:
        informer = Informer(
            # The watch outlives this reconcile, which its write guard would retain.
            dataclasses.replace(client, write_guard=self._own.write_guard),
            scope.workload.resource,
            functools.partial(user_of, scope.workload),
            Selection(scope.namespace, page_size=PAGE_SIZE),
            watch_timeout=self._timeout,
            best_effort=True,
            monitored=False,
        )
        watch = self._watches[scope] = _Watch(informer, self._spawn(informer.run()))
        informer.on_sync.append(functools.partial(self._look_soon, watch))
        informer.on_change.append(functools.partial(self._changed, watch))
        informer.on_failure.append(functools.partial(_poll_if_refused, informer))
        return watch

    def _changed(self, watch: _Watch, *entries: Entry[User | None] | None) -> None:
        old, new = (each and each.fields for each in entries)
        if old != new:
            self._look_soon(watch)

    def _look_soon(self, watch: _Watch) -> None:
        if not watch.timer:
            watch.timer = asyncio.get_running_loop().call_later(_GATHERING, self._look, watch)

    def _look(self, watch: _Watch) -> None:
        watch.timer = None
        for component in filter(watch.differs, watch.waiters):
            self._wake(component)


def _scope_of(target: Target, user: User) -> _Scope:
    return _Scope(target.cluster, target.client.impersonated, user.id.namespace, user.workload)


def _poll_if_refused(informer: Informer[User | None], error: KubeError) -> None:
    """For an identity that may list but not watch, the retries become polls."""
    if isinstance(error, ApiError) and not error.transient:
        informer.list_again()
