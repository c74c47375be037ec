"""Child processes that never outlive their parent."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from holdfast_common.children import die_with_parent
from holdfast_sandbox.errors import SandboxError

T = TypeVar("T")

_POLL = 0.05
#: These are below the ports that the system hands out, so no connection takes one first.
_UNASSIGNED_PORTS = range(11_000, 30_000)
_SPARE_PORTS = 100


class Process:
    """A child process that writes to a log file.

    Start it on the main thread: on Linux it is killed when the thread that started it ends.
    """

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(command[0]).name
        self.log = log
        try:
            with log.open("ab") as output:
                self._popen = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=env,
                    start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
                    preexec_fn=die_with_parent(),
                )
        except OSError as error:
            raise SandboxError(f"cannot start {command[0]}: {error.strerror}") from None

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def exit_status(self) -> int | None:
        return self._popen.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def send(self, number: signal.Signals) -> None:
        self._popen.send_signal(number)

    def stop(self, grace: float = 10.0) -> int:
        """Send SIGTERM, and SIGKILL after `grace` seconds. Return the exit status."""
        try:
            self._popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(grace)
        finally:
            self.kill()
        return self._popen.wait()

    def kill(self) -> None:
        if self.exit_status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()

    def require_running(self) -> None:
        if self.exit_status is not None:
            raise self._failure(f"exited with status {self.exit_status}")

    def wait_for(self, what: str, probe: Callable[[], T | None], timeout: float = 90.0) -> T:
        """Poll until `probe` gives something true. Fails early if the process ends."""
        deadline = time.monotonic() + timeout
        while not (found := probe()):
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure(f"was not {what} within {timeout:g}s")
            time.sleep(_POLL)
        return found

    def _failure(self, what: str) -> SandboxError:
        tail = "\n".join(self.output().splitlines()[-15:])
        return SandboxError(f"{self.name} {what}. Its last output:\n{tail}")


def free_ports(count: int) -> list[int]:
    found: list[int] = []
    for port in random.SystemRandom().sample(_UNASSIGNED_PORTS, count + _SPARE_PORTS):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == count:
            return found
    raise SandboxError(f"cannot find {count} free ports on 127.0.0.1")
