"""Informers that are started on demand, shared by their holders, and stopped after the last."""

import asyncio
import contextvars
import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from cachetools import TTLCache

from holdfast_common.kube.cache import Index
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry, Fields, Json, Resource

#: How long a watch that was refused is not tried again.
REFUSAL_LIFE = 300.0


class Scope(NamedTuple):
    """What is watched, and as whom. All holders of a scope must pick the same fields."""

    cluster: str
    user: str
    resource: Resource
    selection: Selection


@dataclass(eq=False)
class SharedInformer(Generic[Fields]):
    """A running informer, and the holders that share it."""

    scope: Scope
    informer: Informer[Fields]
    #: Empty unless the first holder has said how to index the cache.
    index: Index[Any, Fields]
    task: asyncio.Task[None]
    #: When it was started, on the event loop's clock.
    started_at: float
    #: How many times each holder has acquired it.
    holders: Counter[Any] = field(default_factory=Counter)

    @property
    def healthy(self) -> bool:
        return self.informer.synced.is_set() and not self.informer.failure


class InformerPool:
    """The shared informers of a process, one for each scope."""

    def __init__(self, own: Client, watch_timeout: float) -> None:
        self._own = own
        self._watch_timeout = watch_timeout
        self._running: dict[Scope, SharedInformer[Any]] = {}
        self._refused_until: TTLCache[Scope, float] = TTLCache(math.inf, REFUSAL_LIFE)
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Raise what an informer crashes with. Cancelling this stops all of them."""
        try:
            await self._crash
        finally:
            for shared in list(self._running.values()):
                self._stop(shared)

    def find(self, scope: Scope) -> SharedInformer[Any] | None:
        return self._running.get(scope)

    def start(
        self,
        scope: Scope,
        client: Client,
        fields_of: Callable[[Json], Fields],
        terms_of: Callable[[Entry[Fields]], Iterable[Hashable]] | None = None,
    ) -> SharedInformer[Fields]:
        """Start an informer that `find` does not have. The caller adds listeners and a holder."""
        informer = Informer(
            # The watch outlives the reconcile that starts it, which the write guard would retain.
            dataclasses.replace(client, write_guard=self._own.write_guard),
            scope.resource,
            fields_of,
            scope.selection,
            watch_timeout=self._watch_timeout,
            best_effort=True,
            monitored=False,
        )
        # Use a new context, or its logs would name the reconcile that happened to start it.
        task = asyncio.create_task(informer.run(), context=contextvars.Context())
        task.add_done_callback(self._ended)
        index = informer.cache.add_index(terms_of) if terms_of else Index[Any, Fields](lambda _: ())
        shared = SharedInformer(scope, informer, index, task, task.get_loop().time())
        self._running[scope] = shared
        return shared

    def acquire(self, shared: SharedInformer[Any], holder: Hashable) -> None:
        shared.holders[holder] += 1

    def release(self, shared: SharedInformer[Any], holder: Hashable) -> None:
        shared.holders[holder] -= 1
        if not shared.holders[holder]:
            del shared.holders[holder]
        if not shared.holders:
            self._stop(shared)

    def refuse(self, shared: SharedInformer[Any], seconds: float = REFUSAL_LIFE) -> None:
        """Stop an informer that the API server has refused, and remember that for a while."""
        self._refused_until[shared.scope] = time.monotonic() + seconds
        self._stop(shared)

    def is_refused(self, scope: Scope) -> bool:
        return self._refused_until.get(scope, 0) > time.monotonic()

    def _stop(self, shared: SharedInformer[Any]) -> None:
        if self._running.get(shared.scope) is shared:
            del self._running[shared.scope]
        shared.task.cancel()
        # Listeners lead back to the cache, which would stay until a full garbage collection.
        informer = shared.informer
        informer.on_sync, informer.on_change, informer.on_failure = [], [], []

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and not self._crash.done():
            self._crash.set_exception(task.exception() or RuntimeError("a watch ended"))
