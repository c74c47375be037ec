"""The watches and controllers that run for one resolution of `watchedResources`."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import structlog

from holdfast_common.config.manager import ControllerManagerConfiguration
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.events import EventRecorder
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Fields, Json, Key, Resource
from holdfast_common.runtime.controller import Controller
from holdfast_common.runtime.fair_queue import FairQueue
from holdfast_common.runtime.metrics import RuntimeMetrics
from holdfast_common.runtime.resolver import Resolution
from holdfast_common.runtime.results import Result
from holdfast_common.runtime.supervision import supervised

log = structlog.get_logger()

#: How long the lists and watches of a resource may fail before the health check says so.
_TOLERATED_FAILURE = 5.0


@dataclass(frozen=True)
class ManagerContext:
    """The parts of a manager that outlive its iterations."""

    config: ControllerManagerConfiguration
    client: Client
    events: EventRecorder
    metrics: RuntimeMetrics
    elected: asyncio.Event


class Iteration:
    """One run of a service, on which its setup function declares watches and controllers."""

    def __init__(
        self,
        manager_context: ManagerContext,
        resolution: Resolution,
        recheck: Callable[[], None],
    ) -> None:
        self.client = manager_context.client
        self.events = manager_context.events
        self.resolution = resolution
        #: The served resources, by their names in `watchedResources`.
        self.resources = resolution.resources
        #: The names of the active features.
        self.features = frozenset(resolution.active_features)
        #: Asks for a new look at discovery, and a reload if the result differs.
        self.recheck = recheck
        self._config = manager_context.config
        self.manager_context = manager_context
        self._informers: list[Informer[Any]] = []
        self._controllers: list[Controller[Key]] = []
        self._tasks: list[Callable[[], Awaitable[None]]] = []
        self._checks: list[Callable[[], Iterable[str]]] = []
        self._kinds: set[str] = set()
        self._started = asyncio.get_running_loop().time()

    def watch(
        self,
        resource: Resource,
        fields_of: Callable[[Json], Fields],
        *,
        labels: str = "",
        metadata_only: bool = False,
        all_namespaces: bool = False,
        best_effort: bool = False,
        page_size: int | None = None,
        fields: str = "",
        once: asyncio.Event | None = None,
    ) -> Informer[Fields]:
        """Cache what `fields_of` picks from each object, on standbys too.

        A `best_effort` watch counts for neither health nor readiness. It may be put off, and
        then begins `once` that event is set.
        """
        namespace = None if all_namespaces else self._config.namespace or None
        informer = Informer(
            self.client,
            resource,
            fields_of,
            Selection(namespace, labels, fields, metadata_only, page_size),
            best_effort=best_effort,
            watch_timeout=self._config.client.watch_timeout,
        )
        informer.on_not_served.append(self.recheck)
        if not best_effort:
            self._informers.append(informer)

        async def run() -> None:
            if once:
                await once.wait()
            await informer.run()

        self._tasks.append(run)
        return informer

    def controller(
        self,
        name: str,
        reconcile: Callable[[Key], Awaitable[Result]],
        primary: Informer[Any],
        *,
        after: Sequence[Informer[Any]] = (),
        after_trying: Sequence[Informer[Any]] = (),
        all_keys: Callable[[], Iterable[Key]] | None = None,
        unfinished: Callable[[], Collection[Key]] = tuple,
        timeout: float | None = None,
        follow_primary: bool = True,
        server_of: Callable[[Key], Hashable] | None = None,
    ) -> Controller[Key]:
        """Reconcile `primary`'s keys, on the leader, once it and `after` have synced.

        The first lists of `after_trying` are waited for too, but they may fail.
        A graceful shutdown goes on reconciling the keys in `unfinished` until none is left.
        With `server_of`, which tells what a key's reconcile may have to wait for, namespaces and
        servers take turns, and reconciles that stall get a second set of workers.
        """
        config, kind = self._config, primary.resource.group_kind
        self._kinds.add(kind)
        metrics = self.manager_context.metrics.for_controller(name)
        workers = config.controller.group_kind_concurrency.get(kind, config.concurrency)
        controller = Controller(
            name,
            reconcile,
            all_keys or primary.cache.keys,
            metrics,
            workers=workers,
            sync_period=config.sync_period,
            timeout=timeout,
            recover_panic=config.controller.recover_panic,
            unfinished=unfinished,
            queue=FairQueue(metrics.queue, workers, server_of) if server_of else None,
        )
        if follow_primary:
            primary.on_key.append(controller.enqueue)
        self._controllers.append(controller)
        needed = [informer.synced for informer in (primary, *after)] + [
            informer.tried for informer in after_trying
        ]
        self._tasks.append(functools.partial(self._lead, controller, needed))
        return controller

    def background(self, task: Callable[[], Awaitable[None]]) -> None:
        """Run `task` on every replica. If it ends, the iteration fails and starts again."""
        self._tasks.append(task)

    def add_check(self, problems: Callable[[], Iterable[str]]) -> None:
        """Fail the `iteration` health check for as long as `problems` yields any."""
        self._checks.append(problems)

    @property
    def unsynced(self) -> list[str]:
        return [
            informer.resource.qualified_name
            for informer in self._informers
            if not informer.synced.is_set()
        ]

    def problems(self) -> Iterator[str]:
        now = asyncio.get_running_loop().time()
        limit = self._config.controller.cache_sync_timeout
        for informer in self._informers:
            name = informer.resource.qualified_name
            if informer.failure and now - informer.failing_since >= _TOLERATED_FAILURE:
                yield f"cannot list or watch {name}: {informer.failure}"
            elif not informer.synced.is_set() and 0 < limit <= now - self._started:
                yield f"{name} has not synced within cacheSyncTimeout"
        for check in self._checks:
            yield from check()

    async def run(self) -> None:
        """Run until cancelled, or until one of the tasks raises."""
        unused = self._config.controller.group_kind_concurrency.keys() - self._kinds
        if unused and self._kinds:
            log.warning(
                "groupKindConcurrency names kinds that are not reconciled here",
                unused=sorted(unused),
                reconciled=sorted(self._kinds),
            )
        async with asyncio.TaskGroup() as tasks:
            for task in self._tasks:
                tasks.create_task(supervised(task, RuntimeError))
            await asyncio.Future()

    async def drain(self, *, for_good: bool) -> None:
        await asyncio.gather(
            *(controller.drain(for_good=for_good) for controller in self._controllers)
        )

    async def _lead(self, controller: Controller[Key], needed: Sequence[asyncio.Event]) -> None:
        for event in (*needed, self.manager_context.elected):
            await event.wait()
        log.info("starting workers", controller=controller.name)
        await controller.run()
