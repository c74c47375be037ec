"""A real Prometheus that scrapes local services."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from holdfast_sandbox import http
from holdfast_sandbox.control_plane import clean_environment
from holdfast_sandbox.errors import SandboxError
from holdfast_sandbox.processes import Process, free_ports
from holdfast_sandbox.programs import find_program


class Prometheus(Process):
    """A Prometheus process with the given alert rules."""

    def __init__(
        self, folder: Path, jobs: Mapping[str, int], rules: Sequence[Path], interval: str = "5s"
    ) -> None:
        """Start Prometheus. `jobs` gives each job's port on loopback."""
        (self.port,) = free_ports(1)
        folder.mkdir()
        targets = {
            name: [{"targets": [f"127.0.0.1:{port}"], "labels": {"namespace": "holdfast"}}]
            for name, port in jobs.items()
        }
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(path) for path in rules],
            "scrape_configs": [{"job_name": n, "static_configs": t} for n, t in targets.items()],
        }
        (folder / "config.json").write_text(json.dumps(config))
        flags = (
            f"--config.file={folder / 'config.json'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )
        super().__init__([find_program("prometheus"), *flags], folder / "log", clean_environment())

    def wait_until_ready(self) -> None:
        self.wait_for("ready", lambda: http.get(self.port, "/-/ready")[0] == 200)

    def ask(self, what: str, **parameters: str) -> Any:
        status, body = http.get(self.port, f"/api/v1/{what}?{urlencode(parameters)}")
        if status != 200:
            raise SandboxError(f"Prometheus answered {what} with {status}: {body}")
        return json.loads(body)["data"]
