"""Running helm, kustomize and sops on input that nobody vouches for."""

import asyncio
import contextlib
import math
import os
import resource
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from holdfast_common.config.sizes import in_words
from holdfast_common.runtime.supervision import first_cause
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.settings import Rendering

# Nothing can listen on port 0, so whatever honours a proxy gets no network.
_NO_NETWORK = "http://127.0.0.1:0"
_WEIGH_EVERY = 0.025


class ProgramFailed(ComponentError):
    def __init__(self, program: str, complaint: str) -> None:
        super().__init__(f"{program}: {complaint}")
        self.complaint = complaint


class Programs:
    def __init__(self, limits: Rendering, find: Callable[[str], str | None] = shutil.which) -> None:
        self.limits = limits
        self.on_start: list[Callable[[str], None]] = []
        self.slots = asyncio.Semaphore(limits.max_processes)
        #: What each program has said of its version.
        self.versions: dict[str, str] = {}
        self._find = find

    def path_of(self, name: str) -> str:
        if not (path := self._find(wanted := getattr(self.limits, name))):
            raise ComponentError(f"the program {wanted} is not installed; see rendering.{name}")
        return str(Path(path).absolute())


class Runner:
    """Runs the programs of one render, in one folder and within one allowance of time."""

    def __init__(self, programs: Programs, folder: Path) -> None:
        self.folder = folder
        self.limits = programs.limits
        #: The names of the programs that have been started.
        self.ran: set[str] = set()
        #: What the last program wrote to its standard error.
        self.log = ""
        self._programs = programs
        self._seconds_left = self.limits.timeout

    async def run(
        self, name: str, arguments: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> bytes:
        command = [self._programs.path_of(name), *arguments]
        environment = {
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "PATH": str(self.folder / "no-programs"),  # so no git, gpg or plugin
            "HTTP_PROXY": _NO_NETWORK,
            "HTTPS_PROXY": _NO_NETWORK,
            **(variables or {}),
        }
        loop = asyncio.get_running_loop()
        async with self._programs.slots:  # waiting for a turn does not count
            began = loop.time()
            try:
                async with asyncio.timeout(self._seconds_left):
                    return await self._execute(name, command, environment)
            except TimeoutError:
                limit = f"{self.limits.timeout:g}s (rendering.timeout)"
                raise ComponentError(f"{name} did not finish the render within {limit}") from None
            finally:
                self._seconds_left -= loop.time() - began

    async def version_of(self, name: str, arguments: Sequence[str]) -> str:
        versions = self._programs.versions
        if name not in versions:
            versions[name] = (await self.run(name, arguments)).decode(errors="replace").strip()
        return versions[name]

    async def _execute(self, name: str, command: list[str], environment: dict[str, str]) -> bytes:
        self.ran.add(name)
        for listener in self._programs.on_start:
            listener(name)
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise ComponentError(f"cannot start {name}: {error.strerror}") from None
        try:
            self._confine(process.pid)
            async with asyncio.TaskGroup() as tasks:
                output = tasks.create_task(self._read(name, process.stdout))
                errors = tasks.create_task(self._read(name, process.stderr))
                weighing = tasks.create_task(self._weigh(name, process.pid))
                output.add_done_callback(lambda _: weighing.cancel())
            await process.wait()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.shield(process.communicate())
        self.log = complaint = errors.result().decode(errors="replace").strip()
        if not process.returncode:
            return output.result()
        if "out of memory" in complaint[:200] or "cannot allocate memory" in complaint[:200]:
            raise self._too_much_memory(name)
        raise ProgramFailed(name, complaint or f"ended with status {process.returncode}")

    def _confine(self, pid: int) -> None:
        if sys.platform == "linux":
            # The limit on CPU time ends a runaway even after this process was killed.
            seconds = math.ceil(self.limits.timeout) * (os.cpu_count() or 1) + 1
            with contextlib.suppress(OSError, ValueError):  # gone already, or confined more tightly
                resource.prlimit(pid, resource.RLIMIT_DATA, (self.limits.max_memory,) * 2)
                resource.prlimit(pid, resource.RLIMIT_CPU, (seconds, seconds))

    async def _weigh(self, name: str, pid: int) -> None:
        """RLIMIT_DATA misses what Go maps over its own reservations, so look as well."""
        while True:
            await asyncio.sleep(_WEIGH_EVERY)
            if _resident_bytes(pid) > self.limits.max_memory:
                raise self._too_much_memory(name)

    def _too_much_memory(self, name: str) -> ComponentError:
        limit = in_words(self.limits.max_memory)
        return ComponentError(f"{name} needs more than {limit} (rendering.maxMemory)")

    async def _read(self, name: str, stream: asyncio.StreamReader | None) -> bytes:
        collected = bytearray()
        while stream and (chunk := await stream.read(1 << 16)):
            collected += chunk
            if len(collected) > self.limits.max_output:
                raise too_much_output(f"{name}'s output", self.limits)
        return bytes(collected)


def _resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
    except (OSError, IndexError):  # gone, or not Linux
        return 0


def too_much_output(what: str, limits: Rendering) -> ComponentError:
    limit = in_words(limits.max_output)
    return ComponentError(f"{what} is larger than {limit} (rendering.maxOutput)")
