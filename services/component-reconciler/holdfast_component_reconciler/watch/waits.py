"""Waking a Component when something has changed that it waits for, but does not own."""

import asyncio
import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from holdfast_common import ApiError, Key, KubeError
from holdfast_common.kube.client import Client
from holdfast_common.kube.informer_pool import InformerPool, Scope, SharedInformer
from holdfast_common.kube.objects import Entry, Fields, Json

#: Changes are collected for this long, so that many Pods cost one reconcile.
_GATHERING = 0.5


@dataclass(eq=False)
class Wait:
    """One thing that a Component waits for, and the watches that would show it."""

    component: Key
    #: Whether the watches show something other than what the Component was last told.
    has_news: Callable[[], bool]
    watches: dict[Scope, SharedInformer[Any]] = field(default_factory=dict)
    #: Starts the watches later. It is cancelled when the wait ends.
    timer: asyncio.TimerHandle | None = None
    #: A reconcile has asked for it since the last sweep.
    renewed: bool = True


class Waits:
    """The waits of all Components. Each lasts for as long as every reconcile renews it."""

    def __init__(self, pool: InformerPool, wake: Callable[[Key], None]) -> None:
        self.pool = pool
        self._wake = wake
        self._waits: dict[Key, dict[Hashable, Wait]] = {}
        self._gathering: set[SharedInformer[Any]] = set()

    def find(self, component: Key, subject: Hashable) -> Wait | None:
        return self._waits.get(component, {}).get(subject)

    def renew(self, component: Key, subject: Hashable, has_news: Callable[[], bool]) -> Wait:
        wait = self._waits.setdefault(component, {}).setdefault(subject, Wait(component, has_news))
        wait.has_news, wait.renewed = has_news, True
        return wait

    def watch(
        self,
        wait: Wait,
        scope: Scope,
        client: Client,
        fields_of: Callable[[Json], Fields],
        terms_of: Callable[[Entry[Fields]], Iterable[Hashable]] | None = None,
    ) -> None:
        """Let the wait depend on a scope, unless that has been refused."""
        if self.pool.is_refused(scope):
            return
        if not (shared := self.pool.find(scope)):
            shared = self.pool.start(scope, client, fields_of, terms_of)
            shared.informer.on_sync.append(functools.partial(self._look_soon, shared))
            shared.informer.on_change.append(functools.partial(self._changed, shared))
            shared.informer.on_failure.append(functools.partial(self._failed, shared))
        if wait.watches.get(scope) is not shared:
            self.pool.acquire(shared, wait)
            wait.watches[scope] = shared
            self._look_soon(shared)

    def sweep(self, component: Key, *, everything: bool = False) -> None:
        """End the Component's waits that its last reconcile has not renewed."""
        waits = self._waits.pop(component, {})
        for subject, wait in waits.items():
            if wait.renewed and not everything:
                wait.renewed = False
                self._waits.setdefault(component, {})[subject] = wait
                continue
            if wait.timer:
                wait.timer.cancel()
            for shared in wait.watches.values():
                self.pool.release(shared, wait)

    def close(self) -> None:
        for component in list(self._waits):
            self.sweep(component, everything=True)

    def _changed(self, shared: SharedInformer[Any], *entries: Entry[Any] | None) -> None:
        old, new = (entry and entry.fields for entry in entries)
        if old != new:
            self._look_soon(shared)

    def _look_soon(self, shared: SharedInformer[Any]) -> None:
        if shared not in self._gathering:
            self._gathering.add(shared)
            asyncio.get_running_loop().call_later(_GATHERING, self._look, shared)

    def _look(self, shared: SharedInformer[Any]) -> None:
        self._gathering.discard(shared)
        for wait in shared.holders:
            if wait.has_news():
                self._wake(wait.component)

    def _failed(self, shared: SharedInformer[Any], error: KubeError) -> None:
        if error.transient or not isinstance(error, ApiError):
            return
        if shared.informer.synced.is_set():  # it may list but not watch, so retries become polls
            shared.informer.list_again()
        else:
            self.pool.refuse(shared)
            self._look_soon(shared)
