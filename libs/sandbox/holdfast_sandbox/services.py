"""A Holdfast service as a local process."""

import contextlib
import json
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from holdfast_sandbox import http
from holdfast_sandbox.control_plane import clean_environment
from holdfast_sandbox.errors import SandboxError
from holdfast_sandbox.processes import Process

#: The system picks free ports, and the service logs them.
FREE_PORTS = ("--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0")


def installed(program: str) -> Path:
    """Find one of Holdfast's own commands, preferably from this very installation."""
    found = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if not found:
        raise SandboxError(f"{program} is not installed beside this command, nor on the PATH")
    return Path(found)


class ServiceProcess(Process):
    """A running service, with access to its log, probes and metrics."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(command, log, {**clean_environment(), **(env or {})})
        self._ports: dict[str, int] = {}

    def logged(self, message: str = "") -> list[dict[str, Any]]:
        """Return the log's entries whose message starts with `message`."""
        entries = []
        for line in self.output().splitlines():
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return [entry for entry in entries if entry["msg"].startswith(message)]

    def port(self, purpose: str) -> int:
        """Return the port of the `metrics`, `probes` or `webhook` listener."""

        def look() -> int | None:
            self._ports = {entry["purpose"]: entry["port"] for entry in self.logged("listening")}
            return self._ports.get(purpose)

        return self._ports.get(purpose) or self.wait_for(f"serving {purpose}", look)

    def probe(self, path: str) -> tuple[int, str]:
        return http.get(self.port("probes"), path)

    def wait_until_ready(self) -> None:
        self.wait_for("ready", lambda: self.probe("/readyz")[0] == 200)

    def metric(self, name: str, /, **labels: str) -> float:
        """Return the sum of the matching samples. Raises KeyError if there is none."""
        status, text = http.get(self.port("metrics"), "/metrics")
        values = [
            sample.value
            for family in text_string_to_metric_families(text if status == 200 else "")
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise KeyError(f"{self.name} has no metric {name}{labels or ''}")
        return float(sum(values))
