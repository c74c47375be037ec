"""Watching a namespace's Pods while a workload there is late, to tell why it is.

Each watch runs as the Component's own identity, so nobody learns of Pods that they may not list.
"""

import asyncio
import contextlib
import contextvars
import functools
from typing import Any

from holdfast_common import Key
from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer_pool import Scope
from holdfast_common.kube.objects import EVENTS, PODS, Entry, Json, Resource
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.health.pods import trouble_in
from holdfast_component_reconciler.health.workloads import Warned, Workload, pod_of, reason_of
from holdfast_component_reconciler.watch.waits import Waits

#: A workload that is ready within this time causes no request.
_GRACE = 3.0
#: How long a reconcile waits for the first lists.
_PATIENCE = 2.0
_PAGE_SIZE = 100


class PodWatches:
    """Explains late workloads from watches of their Pods and Events."""

    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._pool = waits.pool

    async def reason(
        self, component: Key, target: Target, id_: Id, workload: Workload, *, overdue: bool
    ) -> str:
        """Say why the workload is late, and wake the Component when that changes.

        The text is not masked, and empty if no reason is known.
        """
        pods, events = _scopes(target, id_.namespace)
        if self._pool.is_refused(pods):
            return ""
        told, client = "", target.client
        current = functools.partial(self._reason, pods, events, workload)
        wait = self._waits.renew(component, (id_, pods), lambda: current() != told)

        def start() -> None:
            self._waits.watch(wait, pods, client, pod_of, lambda pod: pod.fields.owners)
            self._waits.watch(
                wait, events, client, _event_of, lambda entry: (entry.fields or ())[:1]
            )

        if overdue or self._pool.find(pods):
            start()
        elif not wait.timer:
            wait.timer = asyncio.get_running_loop().call_later(
                _GRACE, start, context=contextvars.Context()
            )
        for shared in list(wait.watches.values()) if overdue else ():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(shared.started_at + _PATIENCE):
                    await shared.informer.tried.wait()
        told = current()
        return told

    def waits_for(self, component: Key, target: Target, id_: Id) -> bool:
        return bool(self._waits.find(component, (id_, _scopes(target, id_.namespace)[0])))

    def _reason(self, pods: Scope, events: Scope, workload: Workload) -> str:
        def found(scope: Scope, uid: str) -> list[Entry[Any]]:
            return shared.index.find(uid) if (shared := self._pool.find(scope)) else []

        owned = {pod.uid: pod.fields for pod in found(pods, workload.owner)}
        return reason_of(
            workload, owned, lambda uid: [entry.fields[1] for entry in found(events, uid)]
        )


def _scopes(target: Target, namespace: str) -> tuple[Scope, Scope]:
    """Return the scopes of the namespace's Pods and of its warnings."""

    def scope(resource: Resource, fields: str) -> Scope:
        selection = Selection(namespace, fields=fields, page_size=_PAGE_SIZE)
        return Scope(target.cluster, target.client.impersonated, resource, selection)

    return scope(PODS, "status.phase!=Succeeded"), scope(EVENTS, "type=Warning")


def _event_of(event: Json) -> tuple[str, Warned] | None:
    """Return the UID of the Event's object, and what the Event says of that."""
    if not (trouble := trouble_in(event)):
        return None
    at = event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
    return event["involvedObject"].get("uid", ""), Warned(at, trouble)
