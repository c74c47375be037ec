"""The service's side: a few reused worker processes, which namespaces share fairly."""

import asyncio
import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar, TypeVarTuple, cast

import structlog

from holdfast_common.kube import stall
from holdfast_common.kube.fair_slots import FairSlots
from holdfast_component_reconciler.errors import ComponentError, OverBudget
from holdfast_component_reconciler.workers import channel
from holdfast_component_reconciler.workers.budget import Budget, TimeLimit
from holdfast_component_reconciler.workers.programs import Programs

log = structlog.get_logger()

_LONGEST_IDLE = 30.0
#: Python keeps much of the memory that a large job has freed.
_HEAVIEST_REUSED = 128 << 20
#: How long a job may keep its worker from others while it waits for an answer.
_PATIENCE = 0.5

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
#: Gets the arguments of a job's `ask`. It must remember its answers, since a job may start again.
Answerer = Callable[..., Awaitable[object]]


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.reusable = False
        self._input = cast(asyncio.StreamWriter, process.stdin)
        self._output = cast(asyncio.StreamReader, process.stdout)

    def send(self, *message: object) -> None:
        self._input.write(channel.encode(*message))

    async def receive(self) -> tuple[Any, ...]:
        try:
            header = await self._output.readexactly(channel.HEADER.size)
            return channel.decode(await self._output.readexactly(*channel.HEADER.unpack(header)))
        except asyncio.IncompleteReadError:
            status = await self.process.wait()
            raise ComponentError(f"a worker process ended with status {status}") from None

    async def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        self._input.close()
        await self._output.read()
        await self.process.wait()


class Workers:
    """A pool of worker processes, which runs each job within a budget."""

    def __init__(self, programs: Programs, preload: Sequence[str] = ()) -> None:
        """Set up the pool. Loading the modules in `preload` counts for no job's time."""
        self.limits = programs.limits
        self.programs = programs
        self._preload = preload
        # The last worker is kept for a namespace that has none.
        reserve = self.limits.max_processes > 2
        self._slots = FairSlots(self.limits.max_processes - reserve, reserve=reserve)
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Task[None]] = set()

    async def run(
        self,
        activity: str,
        job: Callable[[*Arguments], T],
        *arguments: *Arguments,
        answer: Answerer | None = None,
        limit: TimeLimit | None = None,
    ) -> T:
        """Run `job` in a worker, and return or raise what it does. OverBudget names `activity`."""
        while True:
            budget = Budget(self.limits, activity, limit)  # repeated work must not count twice
            async with contextlib.AsyncExitStack() as waiting:
                with contextlib.suppress(channel.Abandoned), stall.working_locally():
                    async with self._worker() as worker:
                        with budget.weighing(worker.process.pid):
                            worker.send(job, arguments, budget.time.seconds)
                            return cast(T, await self._follow(worker, budget, answer, waiting))

    async def close(self) -> None:
        """End the idle workers. The pool can be used again afterwards."""
        for worker in list(self._idle):
            self._retire(worker)
        await asyncio.gather(*self._ending)

    async def _follow(
        self,
        worker: _Worker,
        budget: Budget,
        answer: Answerer | None,
        waiting: contextlib.AsyncExitStack,
    ) -> object:
        while True:
            async with budget.spending():
                kind, *content = await worker.receive()
                if kind == "run":
                    worker.send(*await _reply(self.programs.run(budget, *content[0])))
            if kind == "doing":
                budget.activity = content[0]
            elif kind == "ask" and answer:
                worker.send(*await self._unless_needed(answer(*content[0]), waiting))
            elif kind == "out of memory":
                raise budget.too_much_memory()
            elif kind != "run":
                worker.reusable = budget.resident_bytes() < _HEAVIEST_REUSED
                if isinstance(content[0], RuntimeError):  # the log leaves out exceptions' texts
                    log.error("a job crashed", place=str(content[0]))
                if kind == "error":
                    raise content[0]
                return content[0]

    async def _unless_needed(
        self, answering: Awaitable[object], waiting: contextlib.AsyncExitStack
    ) -> tuple[str, object]:
        """Wait for an answer. If others need the worker first, end the job to restart it later."""
        reply = asyncio.ensure_future(_reply(answering))
        try:
            with stall.working_locally(pause=True):
                while not (await asyncio.wait([reply], timeout=_PATIENCE))[0]:
                    if self._slots.contended:
                        waiting.push_async_exit(functools.partial(_await_unless_failed, reply))
                        return "error", channel.Abandoned()
        except asyncio.CancelledError:
            reply.cancel()
            raise
        return reply.result()

    @contextlib.asynccontextmanager
    async def _worker(self) -> AsyncIterator[_Worker]:
        turn = stall.current.get()
        await self._slots.acquire(tenant := turn and turn.tenant)
        worker = None
        try:
            if not (worker := self._take_idle()):
                worker = await self._start()
                await worker.receive()
            worker.reusable = False
            yield worker
        finally:
            if worker and worker.reusable:
                later = asyncio.get_running_loop().call_later
                self._idle[worker] = later(_LONGEST_IDLE, self._retire, worker)
            elif worker:
                self._retire(worker)
            self._slots.release(tenant)

    def _take_idle(self) -> _Worker | None:
        """Take the idle worker that was used last, so that the others can retire."""
        for worker in reversed(list(self._idle)):
            if worker.process.returncode is None:
                self._idle.pop(worker).cancel()
                return worker
        return None

    async def _start(self) -> _Worker:
        memory = str(self.limits.max_memory)
        # Without -P, a file in the current folder could stand in for one of our modules.
        command = sys.executable, "-P", "-m", str(__package__), memory, *self._preload
        pipe = asyncio.subprocess.PIPE
        try:
            return _Worker(
                await asyncio.create_subprocess_exec(
                    *command, stdin=pipe, stdout=pipe, limit=1 << 20, start_new_session=True
                )
            )
        except OSError as error:
            raise ComponentError(f"cannot start a worker process: {error.strerror}") from None

    def _retire(self, worker: _Worker) -> None:
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        self._ending.add(ending := asyncio.create_task(worker.end()))
        ending.add_done_callback(self._ending.discard)


async def _reply(work: Awaitable[object]) -> tuple[str, object]:
    try:
        return "result", await work
    except OverBudget:
        raise
    except channel.OUR_ERRORS as error:
        return "error", error


async def _await_unless_failed(
    reply: asyncio.Future[Any], failure: type[BaseException] | None, *_: object
) -> None:
    if failure:
        reply.cancel()
    else:
        await reply
