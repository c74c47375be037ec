"""A worker's side: it runs one job after another, and a job may ask the service for things."""

import contextlib
import contextvars
import importlib
import os
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

from holdfast_component_reconciler.workers import channel

#: Each job has a context of its own.
in_job = contextvars.ContextVar("in_job", default=False)


def ask(*question: object) -> Any:
    """Ask the service, and return or raise what its `answer` for this job does."""
    return _exchange("ask", question)


def run_program(*arguments: object) -> Any:
    """Have the service run a program as `Programs.run` does, within this job's budget."""
    return _exchange("run", arguments)


def doing(activity: str) -> None:
    """Name the work that follows, for the message in case it passes a limit."""
    if in_job.get():
        _send("doing", activity)


def serve() -> None:
    """Run jobs until the service goes.

    The command line has the memory limit and modules to load.
    """
    memory, *modules = sys.argv[1:]
    for module in modules:
        importlib.import_module(module)
    if sys.platform == "linux":
        with contextlib.suppress(ValueError):  # it is confined more tightly already
            resource.setrlimit(resource.RLIMIT_DATA, (int(memory),) * 2)
    parent = os.getppid()
    # This ends a runaway after the service was killed. It ticks only while there is work.
    signal.signal(signal.SIGPROF, lambda *_: os.getppid() == parent or os._exit(0))
    signal.setitimer(signal.ITIMER_PROF, 1, 1)
    _send("ready")
    while True:
        function, arguments, seconds = _receive()
        # The handler above cannot interrupt a library's native code. This signal needs none.
        signal.setitimer(signal.ITIMER_VIRTUAL, 2 * seconds + 1)
        _write(contextvars.Context().run(_outcome_of, function, arguments))
        del arguments


def _outcome_of(function: Callable[..., object], arguments: tuple[object, ...]) -> bytes:
    in_job.set(True)
    try:
        return channel.encode("result", function(*arguments))
    except (*channel.OUR_ERRORS, OSError, channel.Abandoned) as error:
        return channel.encode("error", error)
    except MemoryError:
        pass  # the job's memory is free only after this block
    except Exception as error:  # its text may quote a Secret, so only its place is passed on
        place = "".join(traceback.format_tb(error.__traceback__, -20))
        return channel.encode("error", RuntimeError(f"{type(error).__name__} at\n{place}"))
    return channel.encode("out of memory")


def _exchange(*message: object) -> Any:
    _send(*message)
    kind, value = _receive()
    if kind == "error":
        raise value
    return value


def _send(*message: object) -> None:
    _write(channel.encode(*message))


def _write(encoded: bytes) -> None:
    try:
        sys.stdout.buffer.write(encoded)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(0)  # the service has gone


def _receive() -> tuple[Any, ...]:
    if not (header := sys.stdin.buffer.read(channel.HEADER.size)):
        os._exit(0)
    return channel.decode(sys.stdin.buffer.read(*channel.HEADER.unpack(header)))
