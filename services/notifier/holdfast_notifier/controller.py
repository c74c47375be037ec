"""The controller of Notifiers: when each sends, and what its status says."""

import asyncio
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common import Iteration, Key, NotFound, Requeue
from holdfast_common.config.selector import selector_of
from holdfast_common.kube.conditions import condition, find_condition, timestamp
from holdfast_common.kube.objects import NAMESPACES, SECRETS, Entry, Json
from holdfast_notifier.config import NotifierConfiguration
from holdfast_notifier.delivery import Delivery, backoff
from holdfast_notifier.estate import Estate
from holdfast_notifier.ledger import Ledger
from holdfast_notifier.listener import Listener
from holdfast_notifier.metrics import Metrics
from holdfast_notifier.news import DEFAULT_EVENTS
from holdfast_notifier.sending import Credentials, NotDelivered, Sender


@dataclass
class _Running:
    """A Notifier as the leader runs it. Times are on the event loop's clock."""

    obj: Json
    delivery: Delivery
    #: The first and the last change that has not been sent yet.
    first_change: float = math.inf
    last_change: float = -math.inf
    #: When the pause after the last request ends.
    free_at: float = -math.inf
    failures: int = 0


def _is_ready(obj: Json) -> str:
    return str((find_condition(obj.get("status") or {}, "Ready") or {}).get("status", ""))


class NotifierController:
    """Each reconcile sends at most one request, and then stores that it has."""

    def __init__(
        self, iteration: Iteration, config: NotifierConfiguration, estate: Estate, metrics: Metrics
    ) -> None:
        self._client, self._config, self._estate = iteration.client, config, estate
        self._metrics, self._cluster = metrics, config.cluster_name
        self._sender = Sender(config.send_timeout, guarded=not config.allow_link_local)
        self._notifiers = iteration.watch(iteration.resources["notifiers"], _is_ready, page_size=20)
        self._running: dict[Key, _Running] = {}
        self._controller = iteration.controller(
            "notifier",
            self._reconcile,
            self._notifiers,
            after=estate.informers,
            after_trying=[estate.drifts],
            follow_primary=False,
            server_of=lambda key: key,
        )
        self._notifiers.on_change.append(self._notifier_changed)
        estate.on_change.append(self._subject_changed)
        metrics.count_notifiers(lambda: [entry.fields for entry in self._notifiers.cache])
        iteration.background(self._close_at_the_end)

    async def _close_at_the_end(self) -> None:
        try:
            await asyncio.Future()
        finally:
            await self._sender.close()

    def _notifier_changed(self, old: Entry[str] | None, new: Entry[str] | None) -> None:
        if (entry := new or old) and (old and old.generation) != (new and new.generation):
            self._controller.enqueue(entry.key)

    def _subject_changed(self, subject: Key) -> None:
        now = asyncio.get_running_loop().time()
        for key, running in self._running.items():
            listener = running.delivery.listener
            if listener.namespace in ("", subject.namespace) and (
                running.delivery.is_forge or listener.look_at(subject)
            ):
                running.first_change, running.last_change = min(running.first_change, now), now
                self._controller.enqueue_after(key, self._config.quiet_period)

    async def _reconcile(self, key: Key) -> Requeue | None:
        try:
            running = await self._current(key)
            return await self._send_when_due(key, running) if running else None
        except NotFound:
            self._running.pop(key, None)
            return None

    async def _current(self, key: Key) -> _Running | None:
        """Return the Notifier as it runs, and start it if it is new or has changed."""
        entry, running = self._notifiers.cache.get(key), self._running.get(key)
        if running and (not entry or running.obj["metadata"]["uid"] != entry.uid):
            running = None
            del self._running[key]
        if not entry or (running and running.obj["metadata"]["generation"] >= entry.generation):
            return running
        obj = await self._client.get(self._notifiers.resource, key)
        if not self._cluster:
            system = await self._client.get(NAMESPACES, Key("", "kube-system"), metadata_only=True)
            self._cluster = f"cluster-{system['metadata']['uid'][:8]}"
        spec, metadata = obj["spec"], obj["metadata"]
        ledger = running.delivery.listener.ledger if running else _ledger_of(obj)
        if ledger.generation != metadata["generation"]:  # what it now hears too has no past
            ledger.generation, ledger.since = metadata["generation"], timestamp(datetime.now(UTC))
        try:
            selector = selector_of(spec.get("selector") or {})
        except ValueError as error:
            self._running.pop(key, None)
            await self._store(
                key, obj, ledger, NotDelivered("InvalidSpec", f"spec.selector.{error}")
            )
            return None
        namespace = "" if str(key) in self._config.global_notifiers else key.namespace
        events = frozenset(spec.get("events") or DEFAULT_EVENTS)
        listener = Listener(self._estate, ledger, namespace, selector, events, self._cluster)
        suffix = "".join(
            f"/{part}" for part in (namespace, selector.requirements and key.name) if part
        )
        running = self._running[key] = _Running(obj, Delivery(spec["type"], listener, suffix))
        if not running.delivery.is_forge:
            listener.look_at_all()
        return running

    async def _send_when_due(self, key: Key, running: _Running) -> Requeue | None:
        clock, quiet = asyncio.get_running_loop().time, self._config.quiet_period
        delivery, ledger = running.delivery, running.delivery.listener.ledger
        settled_at = min(running.last_change + quiet, running.first_change + 10 * quiet)
        wait = max(settled_at - clock(), running.free_at - clock(), ledger.not_before - time.time())
        if wait > 0:
            if running.failures:  # it may be long, and what waits must outlast a restart
                running.obj = await self._store(key, running.obj, ledger, None, as_before=True)
            return Requeue(wait)
        running.first_change, running.last_change = math.inf, -math.inf
        refused = set(delivery.refused.values())
        try:
            credentials = await self._credentials(key, running)
            self._client.write_guard()  # only the leader sends
            has_sent = await delivery.send_next(self._sender, credentials)
        except NotDelivered as error:
            self._metrics.deliveries.labels("failed").inc()
            running.failures += 1
            pause = error.wait or backoff(running.failures)
            running.free_at, ledger.not_before = clock() + pause, error.wait and time.time() + pause
            running.obj = await self._store(key, running.obj, ledger, error)
            return Requeue(pause)
        running.failures, problem = 0, delivery.problem
        if has_sent:
            was_refused = any(r not in refused for r in delivery.refused.values())
            self._metrics.deliveries.labels("failed" if was_refused else "sent").inc()
            running.free_at = clock() + delivery.pause
        running.obj = await self._store(key, running.obj, ledger, problem)
        if has_sent:
            return Requeue(delivery.pause)
        return Requeue(problem.wait) if problem else None

    async def _credentials(self, key: Key, running: _Running) -> Credentials:
        place = key._replace(name=running.obj["spec"]["secretRef"]["name"])
        if not (secret := await self._client.find(SECRETS, place)):
            raise NotDelivered("InvalidSecret", f"Secret {place} does not exist")
        return Credentials.of(secret, needs_token=running.delivery.is_forge)

    async def _store(
        self,
        key: Key,
        obj: Json,
        ledger: Ledger,
        failure: NotDelivered | None,
        *,
        as_before: bool = False,
    ) -> Json:
        """Write the ledger and the condition if they have changed, and return the Notifier."""
        before, generation = obj.get("status") or {}, obj["metadata"]["generation"]
        verdict = (
            ("False", failure.reason, str(failure))
            if failure
            else ("True", "Ready", "nothing has failed")
        )
        ready = condition(before, "Ready", *verdict, datetime.now(UTC))
        status = {
            "observedGeneration": generation,
            "conditions": before["conditions"] if as_before and "conditions" in before else [ready],
            "waiting": len(ledger.waiting) + sum(ledger.overflow.values()),
            "ledger": ledger.encode(),
        }
        if status != before:
            patch = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": status}
            await self._client.merge_patch(
                self._notifiers.resource, key, patch, subresource="status", metadata_only=True
            )
        return obj | {"status": status}


def _ledger_of(obj: Json) -> Ledger:
    stored = Ledger.decode((obj.get("status") or {}).get("ledger", ""))
    return stored or Ledger(obj["metadata"]["generation"], obj["metadata"]["creationTimestamp"])
