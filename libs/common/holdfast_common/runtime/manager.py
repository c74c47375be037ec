"""One controller process: client, Lease, listeners and iterations, started and stopped in order."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, overload

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.fields import DISABLED, split_address
from holdfast_common.config.load import Config, load
from holdfast_common.config.manager import ControllerManagerConfiguration
from holdfast_common.kube.client import Client
from holdfast_common.kube.credentials import find_credentials
from holdfast_common.kube.errors import CredentialsError, WriteRefused
from holdfast_common.kube.events import EventRecorder
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.objects import Key
from holdfast_common.kube.transport import Transport
from holdfast_common.runtime.apiwatch import ApiWatchLink
from holdfast_common.runtime.election import Elector
from holdfast_common.runtime.iteration import Iteration, ManagerContext
from holdfast_common.runtime.listeners import RotatingCertificate, listening, metrics_routes
from holdfast_common.runtime.logs import configure_logging
from holdfast_common.runtime.loop import IterationLoop, Setup
from holdfast_common.runtime.metrics import RuntimeMetrics
from holdfast_common.runtime.probes import Check, probe_routes
from holdfast_common.runtime.results import FatalError
from holdfast_common.runtime.self_signed import SelfSignedCertificate
from holdfast_common.runtime.supervision import first_cause, supervised

log = structlog.get_logger()

_LONGEST_EVENT_FLUSH = 0.5

WebhookHandler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def lease_name(service: str, config: ControllerManagerConfiguration) -> str:
    return config.leader_election.resource_name or "-".join(["holdfast", service, *config.scope])


class Manager(Generic[Config]):
    """Runs a service's controllers, with their client, Lease, probes and metrics."""

    def __init__(self, name: str, config: Config) -> None:
        if not structlog.is_configured():
            configure_logging(config.logging)
        self.name = name
        self.config = config
        #: Metrics registered here appear on /metrics.
        self.registry = CollectorRegistry()
        #: The Lease's key. It is known once the manager runs, whether or not it elects a leader.
        self.lease = Key("", "")
        self._setups: list[Setup] = []
        self._webhooks: list[web.RouteDef] = []
        self._listeners: list[tuple[str, str, list[web.RouteDef]]] = []
        self._stop = asyncio.Event()

    @overload
    @staticmethod
    def from_file(
        name: str, file: str | os.PathLike[str]
    ) -> "Manager[ControllerManagerConfiguration]": ...

    @overload
    @staticmethod
    def from_file(
        name: str, file: str | os.PathLike[str], config_type: type[Config]
    ) -> "Manager[Config]": ...

    @staticmethod
    def from_file(
        name: str,
        file: str | os.PathLike[str],
        config_type: type[Any] = ControllerManagerConfiguration,
    ) -> "Manager[Any]":
        """Build a manager from a file and the HOLDFAST_* variables. Raises ConfigError."""
        loaded = load(config_type, file)
        manager = Manager(name, loaded.config)
        for notice in loaded.notices:
            log.warning(notice)
        return manager

    def on_iteration(self, setup: Callable[[Iteration], None], *, partial: bool = False) -> None:
        """Call `setup` for each iteration; if `partial`, even while required APIs are missing."""
        self._setups.append(Setup(setup, partial))

    def add_webhook(self, path: str, handler: WebhookHandler) -> None:
        """Answer POSTs to `path` over TLS, on every replica."""
        self._webhooks.append(web.post(path, handler))

    def add_listener(self, purpose: str, address: str, routes: list[web.RouteDef]) -> None:
        """Serve plain HTTP on every replica, unless the address is "0"."""
        self._listeners.append((purpose, address, routes))

    def stop(self) -> None:
        """Begin a graceful shutdown, at the end of which `run` returns."""
        self._stop.set()

    async def run(self) -> None:
        """Run until `stop` is called.

        Raises ConfigError if it cannot start, and FatalError if it cannot go on.
        """
        config = self.config
        try:
            credentials = find_credentials(config.kubeconfig, config.context)
            await credentials.current()
        except CredentialsError as error:
            raise ConfigError(str(error)) from None
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=self.registry)
        agent = f"holdfast-{self.name}/{version('holdfast')}"
        transport = Transport(
            credentials, agent, KubeMetrics(self.registry), config.client.rate_limiter()
        )
        self.lease = lease = Key(
            config.leader_election.resource_namespace or credentials.namespace,
            lease_name(self.name, config),
        )
        try:
            await self._run(Client(transport, config.client.request_timeout), lease)
        except ExceptionGroup as group:
            raise first_cause(group) from None
        finally:
            await transport.close()

    async def _run(self, client: Client, lease: Key) -> None:
        metrics = RuntimeMetrics(self.registry)
        elector = None
        elected = asyncio.Event()
        if self.config.read_only:
            client = dataclasses.replace(client, write_guard=_refuse_write)
        elif self.config.leader_election.leader_elect:
            elector = Elector(client, lease, self.config.leader_election)
            client = client.guarded(elector.require_leadership)
            elected = elector.elected
            metrics.leader.labels(lease.name).set_function(lambda: elector.leading)
        if elector is None:
            elected.set()
        events = EventRecorder(client, f"holdfast-{self.name}", enabled=not self.config.read_only)
        manager_context = ManagerContext(self.config, client, events, metrics, elected)
        loop = IterationLoop(manager_context, self._setups)

        jobs = [
            loop.run,
            events.run,
            ApiWatchLink(manager_context, lease, loop.recheck, elector).run,
        ]
        if elector:
            jobs.append(elector.run)
        checks: list[Check] = [loop.problems, *([elector.problems] if elector else [])]
        if self._webhooks and self.config.self_signed.secret_name:
            certificate = SelfSignedCertificate(client, self.config, lease.namespace)
            jobs.append(certificate.run)
            checks.append(certificate.problems)

        def problems() -> list[str]:
            return [problem for check in checks for problem in check()]

        async with contextlib.AsyncExitStack() as listeners:
            health: dict[str, Check] = {"ping": tuple, "iteration": problems}
            await self._listen(listeners, health, {"ping": tuple, "informers": loop.unready})
            try:
                await self._work(jobs, loop, events)
            finally:
                if elector and self._stop.is_set():
                    await elector.release()

    async def _work(
        self,
        jobs: Sequence[Callable[[], Awaitable[None]]],
        loop: IterationLoop,
        events: EventRecorder,
    ) -> None:
        """Run the jobs until the shutdown. Any job that ends takes the process with it."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(supervised(job, FatalError)) for job in jobs]
            await self._stop.wait()
            log.info("shutting down")
            grace = self.config.graceful_shut_down
            try:
                async with asyncio.timeout(None if grace < 0 else grace):
                    await loop.drain()
                    await events.flush(_LONGEST_EVENT_FLUSH)
            except TimeoutError:
                log.warning("gracefulShutDown is over; cancelling what is left")
            for task in tasks:
                task.cancel()

    async def _listen(
        self,
        listeners: contextlib.AsyncExitStack,
        health: dict[str, Check],
        ready: dict[str, Check],
    ) -> None:
        config = self.config
        if self._webhooks:
            tls = RotatingCertificate(Path(config.cert_dir)).context
            await listeners.enter_async_context(
                listening("webhook", config.host or None, config.port, self._webhooks, tls)
            )
        probes = [
            *probe_routes(config.health.liveness_endpoint_name, health),
            *probe_routes(config.health.readiness_endpoint_name, ready),
        ]
        for purpose, address, routes in (
            ("metrics", config.metrics_bind_address, metrics_routes(self.registry)),
            ("probes", config.health.health_probe_bind_address, probes),
            *self._listeners,
        ):
            if address != DISABLED:
                await listeners.enter_async_context(
                    listening(purpose, *split_address(address), routes)
                )


def _refuse_write() -> None:
    raise WriteRefused("this is a dry run")
