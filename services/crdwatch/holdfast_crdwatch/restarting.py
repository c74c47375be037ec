"""The controller that rolls annotated workloads when their APIWatch's resolution changes."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import structlog

from holdfast_common import Conflict, Iteration, Key, KubeError, NotFound, Requeue
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import PODS, Entry, Json, Resource, entry_of, split_api_version
from holdfast_common.runtime.results import Result, RetryLater
from holdfast_crdwatch import workloads
from holdfast_crdwatch.apiwatch import ApiWatch, is_observed, is_ready, read_api_watch
from holdfast_crdwatch.config import CRDWatchConfiguration
from holdfast_crdwatch.metrics import Metrics
from holdfast_crdwatch.triggers import Triggers
from holdfast_crdwatch.workloads import Step, Subscription

log = structlog.get_logger()

#: Rights may be granted at any time, and nothing tells us.
_RETRY_FORBIDDEN = 10.0

Workload = Entry[Subscription | None]
#: A condition's status, reason and message.
Said = tuple[str, str, str]


def _api_watch_of(workload: Workload | None) -> list[Key]:
    if workload is None or workload.fields is None:
        return []
    return [Key(workload.key.namespace, workload.fields.api_watch)]


class Restarter:
    """Rolls the workloads that follow an APIWatch, and reports how that went."""

    def __init__(
        self,
        iteration: Iteration,
        watches: Informer[ApiWatch],
        triggers: Triggers,
        config: CRDWatchConfiguration,
        metrics: Metrics,
    ) -> None:
        self.on_condition: list[Callable[[Key], None]] = []
        self.informers = [
            iteration.watch(
                resource, workloads.read_subscription, metadata_only=True, best_effort=True
            )
            for resource in workloads.KINDS
            if config.restart_workloads
        ]
        self._iteration = iteration
        self._watches = watches
        self._triggers = triggers
        self._cooldown = config.restart_cooldown
        self._metrics = metrics
        self._said: dict[Key, Said | None] = {}
        #: By UID, the last mark that we saw to be current.
        self._followed: dict[str, str] = {}
        self._indexes = {
            informer.resource: informer.cache.add_index(_api_watch_of)
            for informer in self.informers
        }
        controller = iteration.controller(
            "restart",
            self._reconcile,
            watches,
            after=[triggers.crds],
            after_trying=self.informers,
            all_keys=lambda: [
                *watches.cache.keys(),
                *(key for index in self._indexes.values() for key in index.terms()),
            ],
        )

        def on_workload(old: Workload | None, new: Workload | None) -> None:
            if old and not (new and new.fields):
                self._followed.pop(old.uid, None)
            if not (old and new and old.fields == new.fields):
                for key in (*_api_watch_of(old), *_api_watch_of(new)):
                    controller.enqueue(key)

        for informer in self.informers:
            informer.on_change.append(on_workload)
            informer.on_sync.append(controller.resync)

    def has_looked(self, key: Key) -> bool:
        return key in self._said

    def condition(self, key: Key) -> Said | None:
        return self._said.get(key)

    async def _reconcile(self, key: Key) -> Result:
        entry, subscribed = self._watches.cache.get(key), list(self._subscribed(key))
        if entry is None:
            self._said.pop(key, None)
            for resource, workload in subscribed:
                message = f"There is no APIWatch {key}, so nothing restarts this {resource.kind}"
                subject = ObjectReference(resource, workload.key, workload.uid)
                self._iteration.events.warning(subject, "APIWatchMissing", message)
            return None
        waits, failures = [], []
        for resource, workload in subscribed if _trustworthy(entry) else ():
            try:
                waits.append(await self._follow(entry, resource, workload))
            except NotFound:
                continue
            except KubeError as error:
                failures.append((f"{resource.kind} {workload.key.name}", error))
        self._say(key, self._summary(len(subscribed), failures))
        errors = [error for _, error in failures]
        wait = min(filter(None, waits), default=None)
        if errors and (wait or all(isinstance(error, Forbidden) for error in errors)):
            raise RetryLater(str(errors[0]), min(wait or _RETRY_FORBIDDEN, _RETRY_FORBIDDEN))
        if errors:
            raise errors[0]
        return Requeue(wait) if wait else None

    def _subscribed(self, key: Key) -> Iterator[tuple[Resource, Workload]]:
        for resource, index in self._indexes.items():
            yield from ((resource, entry) for entry in index.find(key) if not entry.terminating)

    async def _follow(
        self, cached: Entry[ApiWatch], resource: Resource, workload: Workload
    ) -> float:
        """Restart or mark the workload if that is due. Return the cooldown that is left, or 0."""
        subscription, now = workload.fields, datetime.now(UTC)
        if not subscription:
            return 0.0
        followed = self._followed.get(workload.uid, "")
        step = workloads.next_step(subscription, cached.fields.status["digest"], followed)
        if step is Step.NOTHING:
            self._followed[workload.uid] = subscription.seen
            return 0.0
        wait = workloads.cooldown_left(subscription, self._cooldown, now)
        if wait and step is not Step.REMARK:
            return wait
        # After a failover the cache may be behind the workload, which would roll it back and forth.
        client = self._iteration.client
        obj = await client.get(self._watches.resource, cached.key)
        entry = entry_of(obj, read_api_watch(obj))
        digest = entry.fields.status.get("digest", "")
        if not _trustworthy(entry) or digest != cached.fields.status["digest"]:
            return 0.0
        why = "" if step is Step.REMARK else f"the resolution of APIWatch {entry.key.name} changed"
        if step is Step.FIRST:
            why = await self._why_outdated(entry.fields, resource, workload.key)
        annotations = {workloads.SEEN: workloads.mark(entry.key.name, digest)}
        patch: Json = {
            "metadata": {"resourceVersion": workload.resource_version, "annotations": annotations}
        }
        if why:
            self._followed.pop(workload.uid, None)  # the patch may succeed without our knowing
            annotations[workloads.RESTARTED_AT] = moment = now.isoformat(timespec="milliseconds")
            patch["spec"] = {
                "template": {"metadata": {"annotations": {workloads.RESTARTED_AT: moment}}}
            }
        await client.merge_patch(resource, workload.key, patch, metadata_only=True)
        self._followed[workload.uid] = annotations[workloads.SEEN]
        if why:
            self._metrics.restarts.labels(resource.kind).inc()
            log.info("restarted", workload=f"{resource.kind} {workload.key}", why=why)
            subject = ObjectReference(resource, workload.key, workload.uid)
            self._iteration.events.normal(subject, "Restarted", f"Rolled because {why}")
        return 0.0

    async def _why_outdated(self, watch: ApiWatch, resource: Resource, key: Key) -> str:
        """Name a Pod of the workload that is older than a resolved CRD, or return "" for none."""
        names = (
            f"{watch.watched[name].resources}.{split_api_version(version)[0]}"
            for name, version in watch.status["resolved"].items()
        )
        created = [(at, name) for name in names if (at := self._triggers.crd_created(name))]
        if not created:
            return ""
        newest, crd = max(created)
        client = self._iteration.client
        selector = workloads.selector_text((await client.get(resource, key))["spec"]["selector"])
        async for pod in client.items(PODS, Selection(key.namespace, selector, metadata_only=True)):
            metadata = pod["metadata"]
            if metadata["creationTimestamp"] < newest and "deletionTimestamp" not in metadata:
                return f"its Pod {metadata['name']} is older than the CRD {crd}"
        return ""

    def _summary(self, subscribed: int, failures: list[tuple[str, KubeError]]) -> Said | None:
        for workload, error in failures:
            if not (error.transient or isinstance(error, Conflict)):
                reason = "Forbidden" if isinstance(error, Forbidden) else "RestartFailed"
                return "False", reason, f"cannot restart {workload}: {error}"
        if unseen := [
            informer.resource.plural for informer in self.informers if not informer.synced.is_set()
        ]:
            message = f"crdwatch may not list {', '.join(unseen)}, so it restarts none"
            return "False", "CannotWatchWorkloads", message
        return (
            ("True", "Following", f"workloads that follow it: {subscribed}") if subscribed else None
        )

    def _say(self, key: Key, said: Said | None) -> None:
        if key not in self._said or self._said[key] != said:
            self._said[key] = said
            for listener in self.on_condition:
                listener(key)


def _trustworthy(entry: Entry[ApiWatch]) -> bool:
    return is_observed(entry) and is_ready(entry.fields.status)
