"""Watching the Pods and workloads that an obsolete object is kept for, to prune it when they go.

Only the kinds that hold something are watched, in its namespace and as the Component's identity.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence

from holdfast_common import Key
from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer_pool import Scope, SharedInformer
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.plan.referrers import PAGE_SIZE, Referrer, referrer_of
from holdfast_component_reconciler.watch.waits import Waits


class ReferrerWatches:
    """Wakes a Component when a referrer changes that one of its obsolete objects waits for."""

    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._pool = waits.pool
        #: For each Component, who was last found to use each of its objects.
        self._last: dict[Key, Mapping[Id, Sequence[Referrer]]] = {}

    def still_using(self, component: Key, target: Target, id_: Id) -> list[Referrer]:
        """List the object's last referrers that a healthy watch still shows. Others may exist."""
        last = self._last.get(component, {}).get(id_, ())
        watched = ((self._pool.find(_scope_of(target, user)), user) for user in last)
        now = (_as_cached(shared, user) for shared, user in watched if shared and shared.healthy)
        return [user for user in now if user and user.needs(id_)]

    def wait_for(
        self, component: Key, target: Target, users: Mapping[Id, Sequence[Referrer]]
    ) -> bool:
        """Wake the Component when one of the users changes. False if a watch disagrees already."""
        by_scope: dict[Scope, set[Referrer]] = {}
        for user in itertools.chain(*users.values()):
            by_scope.setdefault(_scope_of(target, user), set()).add(user)
        for scope, expected in by_scope.items():
            differs = functools.partial(self._differs, scope, expected)
            fields_of = functools.partial(referrer_of, next(iter(expected)).workload)
            wait = self._waits.renew(component, scope, differs)
            self._waits.watch(wait, scope, target.client, fields_of)
        self.forget(component)
        if by_scope:
            self._last[component] = users
        return not any(itertools.starmap(self._differs, by_scope.items()))

    def forget(self, component: Key) -> None:
        self._last.pop(component, None)

    def _differs(self, scope: Scope, expected: set[Referrer]) -> bool:
        if not (shared := self._pool.find(scope)):
            return True  # it was refused, so only another count can tell
        synced = shared.informer.synced.is_set()
        return synced and any(_as_cached(shared, user) != user for user in expected)


def _as_cached(shared: SharedInformer[Referrer | None], user: Referrer) -> Referrer | None:
    entry = shared.informer.cache.get(user.id.key)
    return entry.fields if entry and entry.uid == user.uid else None


def _scope_of(target: Target, user: Referrer) -> Scope:
    selection = Selection(user.id.namespace, page_size=PAGE_SIZE)
    return Scope(target.cluster, target.client.impersonated, user.workload.resource, selection)
