"""Running one iteration after another, for as long as the process lives."""

import asyncio
import contextlib
import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import structlog

from holdfast_common.config.errors import ConfigError
from holdfast_common.debounce import Debouncer
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import KubeError
from holdfast_common.runtime.iteration import Iteration, ManagerContext
from holdfast_common.runtime.resolver import Resolution, resolve
from holdfast_common.runtime.results import FatalError
from holdfast_common.runtime.supervision import first_cause

log = structlog.get_logger()

RETRY_PERIOD = 5.0
#: Discovery lags behind the change that prompted a look, so an equal result is checked again.
RECHECKS = (0.5, 1.0, 2.0, 4.0)
_LONGEST_RELOAD_DRAIN = 5.0


@dataclass(frozen=True)
class Setup:
    """A service's setup function, and when to call it."""

    declare: Callable[[Iteration], None]
    #: Also call it while required resources are missing.
    partial: bool


class IterationLoop:
    """Runs an iteration, and starts another when it fails or the served APIs change."""

    def __init__(self, manager_context: ManagerContext, setups: Sequence[Setup]) -> None:
        self._manager_context = manager_context
        self._setups = setups
        self._current: Iteration | None = None
        self._latest: Resolution | None = None
        self._crash: str | None = None
        self._prompted = Debouncer(quiet=0.05, limit=0.5)
        self._stopping = False
        manager_context.metrics.iteration_failing.set_function(lambda: any(self.problems()))

    def problems(self) -> Iterator[str]:
        if self._crash:
            yield self._crash
        if self._latest:
            yield from self._latest.problems
        if self._current:
            yield from self._current.problems()

    def unready(self) -> Iterator[str]:
        if self._current is None:
            yield self._crash or "no iteration is running yet"
            return
        yield from (f"{name} is not served" for name in self._current.resolution.missing)
        yield from (f"{name} has not synced" for name in self._current.unsynced)

    def recheck(self) -> None:
        """Look at discovery again soon, and reload if the result differs."""
        self._prompted.signal()

    async def run(self) -> None:
        resolution = await self._resolve()
        first = True
        while True:
            try:
                resolution = await self._iterate(resolution)
                self._crash = None
            except Exception as raised:
                error = first_cause(raised)
                if isinstance(error, FatalError) or (first and isinstance(error, ConfigError)):
                    raise error from None
                # Only our own errors' texts are known to quote no secret.
                why = str(error) if isinstance(error, ConfigError | KubeError) else "a bug"
                self._crash = f"the iteration failed: {type(error).__name__}: {why}"
                log.error(
                    "iteration failed", exc_info=error, error=self._crash, retryIn=RETRY_PERIOD
                )
                await asyncio.sleep(RETRY_PERIOD)
                resolution = (await self._resolve()).filled_from(resolution)
            first = False
            if self._stopping:
                await asyncio.Future()

    async def drain(self) -> None:
        """Let the work in progress end, and start no more."""
        self._stopping = True
        if self._current:
            await self._current.drain(for_good=True)

    async def _iterate(self, resolution: Resolution) -> Resolution:
        """Run until the resolution changes, and return the new one."""
        self._manager_context.metrics.iterations.inc()
        log.info(
            "starting iteration",
            resolved={
                name: resource.api_version for name, resource in resolution.resources.items()
            },
            features=resolution.active_features,
        )
        if resolution.idle:
            log.info("idle until an API is installed", awaited=sorted(resolution.awaited))
        for name, active in resolution.features.items():
            self._manager_context.metrics.feature.labels(name).set(bool(active))
        iteration = Iteration(self._manager_context, resolution, self.recheck)
        for setup in self._setups:
            if setup.partial or not resolution.missing:
                setup.declare(iteration)
        self._current = iteration
        # The old caches lie in cycles, and the gauges have only now let go of them.
        gc.collect()
        try:
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(iteration.run())
                changed = await self._next_change(resolution)
                if self._stopping:
                    await asyncio.Future()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_RELOAD_DRAIN):
                        await iteration.drain(for_good=False)
                running.cancel()
            return changed
        finally:
            self._current = None

    async def _next_change(self, running: Resolution) -> Resolution:
        rechecks: list[float] = []
        while True:
            pause = self._manager_context.config.client.discovery_period
            if running.idle or any(self.problems()):
                pause = min(pause, RETRY_PERIOD)
            if await self._prompted.wait(rechecks.pop(0) if rechecks else pause):
                rechecks = list(RECHECKS)
            elif not rechecks:
                self._crash = None  # this iteration has outlived the failure before it
            latest = await self._resolve()
            if latest.differs_from(running):
                return latest.filled_from(running)

    async def _resolve(self) -> Resolution:
        config = self._manager_context.config
        latest = await resolve(
            Discovery(self._manager_context.client), config.watched, config.features, config.awaited
        )
        known = self._latest.problems if self._latest else []
        for problem in latest.problems:
            if problem not in known:
                log.warning("waiting for an API", problem=problem)
        self._latest = latest
        return latest
