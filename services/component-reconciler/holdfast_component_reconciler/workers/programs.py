"""Running helm, kustomize and sops on input that nobody vouches for."""

import asyncio
import contextlib
import math
import os
import resource
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from holdfast_common.children import die_with_parent
from holdfast_common.runtime.supervision import first_cause
from holdfast_component_reconciler.errors import ComponentError, too_much_output
from holdfast_component_reconciler.settings import Rendering
from holdfast_component_reconciler.workers.budget import Budget
from holdfast_component_reconciler.workers.groups import kill_group

# Nothing can listen on port 0, so whatever honours a proxy gets no network.
_NO_NETWORK = "http://127.0.0.1:0"


class Programs:
    """Finds and runs programs, with limits and without a network."""

    def __init__(self, limits: Rendering, find: Callable[[str], str | None] = shutil.which) -> None:
        self.limits = limits
        self.on_start: list[Callable[[str], None]] = []
        self._find = find

    async def run(
        self,
        budget: Budget,
        name: str,
        arguments: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
    ) -> tuple[int, bytes, str]:
        """Run a program, and return its exit status, output and standard error."""
        activity, budget.activity = budget.activity, name
        process = await self._start(name, arguments, folder, variables)
        try:
            self._confine(process.pid)
            with budget.weighing(process.pid):
                async with asyncio.TaskGroup() as tasks:
                    output = tasks.create_task(self._read(name, process.stdout))
                    errors = tasks.create_task(self._read(name, process.stderr))
                status = await process.wait()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        finally:
            if process.returncode is None:
                kill_group(process)
                await asyncio.shield(process.communicate())
        log = errors.result().decode(errors="replace").strip()
        if status and ("out of memory" in log[:200] or "cannot allocate memory" in log[:200]):
            raise budget.too_much_memory()
        budget.activity = activity
        return status, output.result(), log

    async def _start(
        self, name: str, arguments: Sequence[str], folder: Path, variables: Mapping[str, str]
    ) -> asyncio.subprocess.Process:
        path = self.path_of(getattr(self.limits, name), f"rendering.{name}")
        environment = {
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PATH": str(folder / "no-programs"),  # so no git, gpg or plugin
            "HTTP_PROXY": _NO_NETWORK,
            "HTTPS_PROXY": _NO_NETWORK,
            **variables,
        }
        self.count(name)
        try:
            return await asyncio.create_subprocess_exec(
                path,
                *arguments,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                cwd=folder,
                env=environment,
                start_new_session=True,
                preexec_fn=die_with_parent(),
            )
        except OSError as error:
            raise ComponentError(f"cannot start {name}: {error.strerror}") from None

    def count(self, name: str) -> None:
        for listener in self.on_start:
            listener(name)

    def path_of(self, wanted: str, setting: str) -> Path:
        if not (path := self._find(wanted)):
            raise ComponentError(f"the program {wanted} is not installed; see {setting}")
        return Path(path).absolute()

    def _confine(self, pid: int) -> None:
        if sys.platform == "linux":
            # The limit on CPU time ends a runaway even while this process is stopped.
            seconds = math.ceil(self.limits.timeout) * (os.cpu_count() or 1) + 1
            with contextlib.suppress(OSError, ValueError):  # gone already, or confined more tightly
                resource.prlimit(pid, resource.RLIMIT_DATA, (self.limits.max_memory,) * 2)
                resource.prlimit(pid, resource.RLIMIT_CPU, (seconds, seconds))

    async def _read(self, name: str, stream: asyncio.StreamReader | None) -> bytes:
        collected = bytearray()
        while stream and (chunk := await stream.read(1 << 16)):
            collected += chunk
            if len(collected) > self.limits.max_output:
                raise too_much_output(f"{name}'s output", self.limits.max_output)
        return bytes(collected)
