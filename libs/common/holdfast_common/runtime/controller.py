"""Workers that take keys from a queue and turn each outcome into the next action."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Generic

import structlog

from holdfast_common.kube.errors import Conflict, KubeError
from holdfast_common.kube.stall import Preempted
from holdfast_common.runtime.metrics import ControllerMetrics
from holdfast_common.runtime.queue import K, WorkQueue
from holdfast_common.runtime.results import (
    FatalError,
    Parked,
    ReconcileError,
    Result,
    RetryLater,
    TerminalError,
)
from holdfast_common.runtime.supervision import supervised

log = structlog.get_logger()

_LONGEST_TURN = 0.005


class Controller(Generic[K]):
    """A queue of keys, and the workers that reconcile them. Made by `Iteration.controller`."""

    def __init__(
        self,
        name: str,
        reconcile: Callable[[K], Awaitable[Result]],
        all_keys: Callable[[], Iterable[K]],
        metrics: ControllerMetrics,
        *,
        workers: int,
        sync_period: float = 0.0,
        timeout: float | None = None,
        recover_panic: bool = True,
        unfinished: Callable[[], Collection[K]] = tuple,
        queue: WorkQueue[K] | None = None,
    ) -> None:
        self.name = name
        self._reconcile = reconcile
        self._all_keys = all_keys
        self._metrics = metrics
        self._workers = workers
        self._sync_period = sync_period
        self._timeout = timeout
        self._recover_panic = recover_panic
        self._unfinished = unfinished
        self._queue: WorkQueue[K] = WorkQueue(metrics.queue, workers) if queue is None else queue
        self._running = False
        self._must_finish: Callable[[], Collection[K]] | None = None
        self._progress = asyncio.Event()
        self._turn_ends = 0.0
        metrics.workers.set(workers)
        metrics.active_workers.set_function(lambda: self._queue.active)

    def enqueue(self, key: K, *, backlog: bool = False) -> None:
        # A standby queues nothing, or it would gather every key that ever existed.
        if self._running:
            self._queue.add(key, backlog=backlog)

    def start_afresh(self, key: K) -> None:
        """Enqueue a key whose inputs have changed. It no longer counts as a slow key."""
        if self._running:
            self._queue.start_afresh(key)

    def enqueue_after(self, key: K, delay: float) -> None:
        """Reconcile the key by then at the latest. Its next reconcile cancels this."""
        if self._running:
            self._queue.add_after(key, delay)

    def resync(self) -> None:
        """Reconcile every key, behind whatever fresh events bring."""
        if self._running:
            for key in self._all_keys():
                self._queue.add(key, backlog=True)

    async def run(self) -> None:
        self._running = True
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._queue.most_active):
                    tasks.create_task(supervised(self._work, RuntimeError))
                self.resync()
                while self._sync_period:
                    await asyncio.sleep(self._sync_period * random.uniform(0.9, 1.1))
                    self.resync()
        finally:
            self._running = False
            self._queue.close()
            self._progress.set()

    async def drain(self, *, for_good: bool) -> None:
        """Start nothing new. Wait for running reconciles and, if `for_good`, unfinished keys."""
        self._must_finish = must_finish = self._unfinished if for_good else tuple
        if self._running:
            for key in must_finish():
                self._queue.add(key)
        while self._running and (self._queue.active or must_finish()):
            self._progress.clear()
            await self._progress.wait()

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            key = await self._queue.get()
            try:
                if self._must_finish is None or key in self._must_finish():
                    await self._process(key)
            finally:
                self._queue.done(key)
                self._progress.set()
            # Reconciles that need no I/O never yield, and a backlog of them would starve the Lease.
            if loop.time() >= self._turn_ends:
                await asyncio.sleep(0)
                self._turn_ends = loop.time() + _LONGEST_TURN / self._workers

    async def _process(self, key: K) -> None:
        structlog.contextvars.bind_contextvars(
            controller=self.name, key=str(key), reconcileID=f"{random.getrandbits(64):016x}"
        )
        loop = asyncio.get_running_loop()
        started = loop.time()
        deadline = asyncio.timeout(self._timeout)
        try:
            async with deadline:
                outcome = self._schedule(key, await self._reconcile(key))
        except FatalError:
            raise
        except Exception as error:
            if deadline.expired():
                self._metrics.timeouts.inc()
                late = ReconcileError(f"the reconcile took longer than {self._timeout:g}s")
                outcome = self._schedule_retry(key, late)
            else:
                outcome = self._schedule_retry(key, error)
        self._metrics.results[outcome].inc()
        self._metrics.seconds.observe(loop.time() - started)

    def _schedule(self, key: K, result: Result) -> str:
        if isinstance(result, Parked):
            return "requeue"
        self._queue.reset_backoff(key)
        if result is None:
            return "success"
        self._queue.add_after(key, result.after)
        return "requeue_after"

    def _schedule_retry(self, key: K, error: Exception) -> str:
        if isinstance(error, Preempted):
            self._queue.add(key)
            return "requeue"
        if isinstance(error, Conflict):  # a guard did its job
            log.debug("object changed meanwhile", retryIn=self._queue.back_off(key))
            return "requeue"
        self._metrics.errors.inc()
        if isinstance(error, TerminalError):
            self._metrics.terminal_errors.inc()
            self._queue.reset_backoff(key)
            log.error("reconcile failed for good", error=str(error))
        elif isinstance(error, RetryLater):
            self._queue.add_after(key, error.after)
            log.warning("reconcile failed", error=str(error), retryIn=error.after)
        elif isinstance(error, KubeError | ReconcileError):
            delay = self._queue.back_off(key, getattr(error, "retry_after", 0.0))
            log.warning("reconcile failed", error=str(error), retryIn=delay)
        else:
            self._metrics.panics.inc()
            log.error("reconcile crashed", exc_info=error, retryIn=self._queue.back_off(key))
            if not self._recover_panic:
                raise FatalError(f"a reconcile of {key} crashed, and recoverPanic is false")
        return "error"
