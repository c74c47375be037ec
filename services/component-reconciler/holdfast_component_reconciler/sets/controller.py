"""The controller of ComponentSets: what wakes a set, and its metrics."""

import asyncio
import functools
import math
from typing import Any

import msgspec

from holdfast_common import Iteration, Key, NotFound, Requeue
from holdfast_common.kube.client import Client
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Entry, Json, annotations_of, labels_of
from holdfast_component_reconciler.api.names import REQUESTED_AT
from holdfast_component_reconciler.api.sets import read_set_status
from holdfast_component_reconciler.controllers.pushes import IsPushed
from holdfast_component_reconciler.controllers.triggers import Cached, Triggers
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.sets.members import Members, set_of
from holdfast_component_reconciler.sets.reconciler import Memory, SetReconciler
from holdfast_component_reconciler.sets.store import is_stored_content
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.status.metrics import Metrics

#: News of members is gathered for this many seconds, and for this many more for each member.
_GATHER, _GATHER_EACH = 0.05, 0.0005


class SetSummary(msgspec.Struct, frozen=True, gc=False):
    """The few fields of a set that the cache keeps."""

    in_shard: bool
    request: str
    state: str
    removals: int


def _summarize(obj: Json, shard: Selector) -> SetSummary:
    status, request = read_set_status(obj), annotations_of(obj).get(REQUESTED_AT, "")
    return SetSummary(shard.matches(labels_of(obj)), request, status.state, len(status.removals))


class SetController:
    """Reconciles the sets of this shard. Their members may be in any shard."""

    def __init__(
        self,
        iteration: Iteration,
        client: Client,
        triggers: Triggers,
        upstream: Upstream,
        sources: Sources,
        read: Read,
    ) -> None:
        resource = iteration.resources["componentsets"]
        summarize = functools.partial(_summarize, shard=triggers.shard)
        # Whoever grants the service's rights by hand needs none for sets until there are some.
        self._sets = iteration.watch(resource, summarize, page_size=20, best_effort=True)
        self._in_namespace = self._sets.cache.add_index(lambda entry: [entry.key.namespace])
        self._client, self._upstream = client, upstream
        self._reconciler = SetReconciler(
            client, resource, Members(client, triggers), sources, read, iteration.events
        )
        self._memories: dict[Key, Memory] = {}
        optional: list[Informer[Any]] = [triggers.secrets, *filter(None, [upstream.leases])]
        self._controller = iteration.controller(
            "componentset",
            self._reconcile,
            self._sets,
            after=[triggers.components],
            after_trying=optional,
            follow_primary=False,
            server_of=lambda key: key,
        )
        self._sets.on_change.append(self._set_changed)
        triggers.components.on_change.append(self._component_changed)
        triggers.secrets.on_change.append(self._secret_changed)
        upstream.on_free.append(self._controller.resync)

    def count_in(self, metrics: Metrics) -> None:
        def own() -> list[SetSummary]:
            return [entry.fields for entry in self._sets.cache if entry.fields.in_shard]

        for state, gauge in metrics.sets.items():
            gauge.set_function(
                functools.partial(lambda state: sum(s.state == state for s in own()), state)
            )
        metrics.by_name.sets = lambda: (
            (*entry.key, entry.fields.state) for entry in self._sets.cache if entry.fields.in_shard
        )
        metrics.set_removals.set_function(lambda: sum(summary.removals for summary in own()))

    def poll_now(self, is_pushed: IsPushed, now: float) -> None:
        for key, memory in self._memories.items():
            # A set whose generators have failed has no known sources, and may be mended by this.
            generated = memory.generated
            if not generated or any(is_pushed(key, s) for s in generated.sources.values()):
                memory.due, memory.not_before = -math.inf, now
                self._controller.enqueue(key)

    def _set_changed(self, old: Entry[SetSummary] | None, new: Entry[SetSummary] | None) -> None:
        def asks_for(entry: Entry[SetSummary] | None) -> object:
            return entry and (entry.generation, entry.fields.in_shard, entry.fields.request)

        # After a resume or an edit, an earlier answer could pass an old commit off as the latest.
        if old and new and asks_for(old) != asks_for(new):
            memory = self._memories.setdefault(new.key, Memory(new.uid))
            memory.due, memory.not_before = -math.inf, asyncio.get_running_loop().time()
        # Our own writes never empty the state, so that is a lost status.
        if (entry := new or old) and (asks_for(old) != asks_for(new) or not entry.fields.state):
            self._controller.start_afresh(entry.key)

    def _component_changed(self, old: Cached | None, new: Cached | None) -> None:
        if (old and old.fields.membership) == (new and new.fields.membership):
            return
        for key in {set_of(old), set_of(new)}:
            if key and (memory := self._memories.get(key)):
                size = len(memory.generated.expansion.members) if memory.generated else 0
                self._controller.enqueue_after(key, _GATHER + _GATHER_EACH * size)

    def _secret_changed(self, old: Entry[str] | None, new: Entry[str] | None) -> None:
        """Run the generators again: the Secret may be a cluster, or a source's login."""
        if not (secret := new or old) or secret.fields or is_stored_content(secret.key):
            return
        for entry in self._in_namespace.scan(secret.key.namespace):
            if memory := self._memories.get(entry.key):
                memory.due = -math.inf
                self._controller.enqueue_after(entry.key, 1.0)

    async def _reconcile(self, key: Key) -> Requeue | None:
        entry = self._sets.cache.get(key)
        is_ours = entry and entry.fields.in_shard and not self._upstream.why_wait()
        # The status is read anew, since one from the cache could be from before a wave's pass.
        obj = await self._client.find(self._sets.resource, key) if is_ours else None
        if not obj or "deletionTimestamp" in obj["metadata"]:
            self._memories.pop(key, None)
            return None
        if key not in self._memories or self._memories[key].uid != obj["metadata"]["uid"]:
            self._memories[key] = Memory(obj["metadata"]["uid"])
        try:
            delay = await self._reconciler.reconcile(obj, self._memories[key])
        except NotFound:
            return None
        return None if delay == math.inf else Requeue(max(delay, 0.01))
