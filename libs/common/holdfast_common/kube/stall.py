"""A reconcile's time on a worker, and noticing that it only waits for a server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextvars import Context, ContextVar, copy_context

#: Counted in ticks, so that a busy event loop makes no reconcile look stalled.
_TICK = 0.125
_QUIET_TICKS = 4
_SILENT_TICKS = 16


class Preempted(Exception):
    """A stalled reconcile was interrupted, since others needed its worker. It is queued again."""


class ReconcileSlot:
    """One reconcile's place on a worker, with a timer that notices when it stalls."""

    def __init__(self, tenant: str, *, slow: bool, on_stall: Callable[[], None]) -> None:
        """Start the timer. `on_stall` is called on each tick for as long as nothing answers."""
        self.tenant = tenant
        #: It runs on one of the workers for reconciles that stall.
        self.slow = slow
        self.stalled = False
        self.preempted = False
        self.quiet_ticks = 0
        #: How much work is under way on this machine. Waiting for that is no stall.
        self.local_work = 0
        #: Another reconcile whose work this one waits for.
        self.helper: ReconcileSlot | None = None
        self.interruption: asyncio.Timeout | None = None
        #: Called when nothing has answered for two seconds.
        self.on_silence: Callable[[], None] | None = None
        self._on_stall = on_stall
        # The worker's context still has the slot before, so each would keep all earlier ones alive.
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick, context=Context())

    def interrupt(self) -> None:
        if self.interruption and not self.interruption.expired():
            self.preempted = True
            self.interruption.reschedule(0)

    def end(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
        working = self.local_work or (self.helper and self.helper.local_work)
        self.quiet_ticks = 0 if working else self.quiet_ticks + 1
        if self.quiet_ticks == _SILENT_TICKS and self.on_silence:
            self.on_silence()
        if self.quiet_ticks > _QUIET_TICKS:
            self.stalled = True
            self._on_stall()


#: The running reconcile's slot. None outside a controller that shares its workers fairly.
current: ContextVar[ReconcileSlot | None] = ContextVar("slot", default=None)


@contextlib.contextmanager
def working_locally(*, pause: bool = False) -> Iterator[None]:
    """Mark the block as work on this machine, which does not count as a stall.

    With `pause`, the block is instead a wait for a server in the midst of such work.
    """
    slot, step = current.get(), -1 if pause else 1
    if slot:
        slot.local_work += step
    try:
        yield
    finally:
        if slot:
            slot.local_work -= step


@contextlib.contextmanager
def waiting_for(helper: ReconcileSlot | None) -> Iterator[None]:
    slot = current.get()
    if slot:
        slot.helper = helper
    try:
        yield
    finally:
        if slot:
            slot.helper = None


@contextlib.asynccontextmanager
async def after_silence(work: Callable[[], Coroutine[None, None, None]]) -> AsyncIterator[None]:
    """Run `work` beside the block, once, if nothing answers for a while, and wait for it."""
    slot, started = current.get(), list[asyncio.Task[None]]()
    context = copy_context()

    async def aside(tenant: str) -> None:
        # A slot of its own gets it a connection, and keeps its replies from ending the silence.
        current.set(own := ReconcileSlot(tenant, slow=True, on_stall=lambda: None))
        own.end()
        await work()

    def start_once() -> None:
        if slot and not started:
            started.append(asyncio.create_task(aside(slot.tenant), context=context))

    if slot:
        slot.on_silence = start_once
    try:
        yield
    finally:
        if slot:
            slot.on_silence = None
        for task in started:
            await task


@contextlib.asynccontextmanager
async def interruptible() -> AsyncIterator[None]:
    """Interrupt the block with Preempted if it stalls while others need the worker."""
    slot, timeout = current.get(), asyncio.timeout(None)
    try:
        async with timeout:
            if slot:
                slot.interruption = timeout
            yield
    except TimeoutError:
        if timeout.expired():
            raise Preempted from None
        raise
    finally:
        if slot:
            slot.interruption = None
