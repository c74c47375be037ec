"""What all benchmarks share: the control plane, processes, meters and results."""

import asyncio
import contextlib
import itertools
import os
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from holdfast_cli.local import renderer_variables
from holdfast_sandbox.processes import Process
from holdfast_sandbox.services import installed
from tests.benchmarks.bare import Bare
from tests.support.api import NAMESPACE
from tests.support.launcher import Launcher

_WRITES = "POST", "PUT", "PATCH", "APPLY", "DELETE"


@dataclass
class Target:
    what: str
    measured: float
    limit: float
    unit: str

    @property
    def met(self):
        return self.measured <= self.limit


def cpu_seconds(process, children=False):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15] if children else fields[11:13])) / os.sysconf("SC_CLK_TCK")


def cpu_with_children(process):
    """With the programs that have ended, and the workers that still run."""
    total = cpu_seconds(process) + cpu_seconds(process, children=True)
    for child in psutil.Process(process.pid).children():
        with contextlib.suppress(OSError):
            total += cpu_seconds(child)
    return total


def reconciles(process):
    """Of deployed Components, that ended well."""
    labels = {"controller": "component", "result": "requeue_after"}
    return process.metric("controller_runtime_reconcile_total", **labels)


def writes_to(bare, wanted):
    """By the API server's own count, for the resources whose plural `wanted` accepts."""
    families = text_string_to_metric_families(bare.api.request("GET", "/metrics").data.decode())
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == "apiserver_request_total"
        and sample.labels["verb"] in _WRITES
        and wanted(sample.labels["resource"])
    )


def mebibytes(pid, field="VmHWM"):
    """By default the peak of the resident memory. 0 for a process that has ended."""
    with contextlib.suppress(OSError, TypeError):
        return (
            int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
        )
    return 0.0


def usage(process):
    return {"cpu s": cpu_seconds(process), "peak MiB": mebibytes(process.pid)}


class Stage:
    def __init__(self, plane, session, folder, options, progress):
        self.plane, self.folder = plane, folder
        self.runs, self.scale = options.runs, options.scale
        #: By benchmark and contender, the figures of each run.
        self.results = {}
        self._session, self._progress, self._profiles = session, progress, options.profile
        self._serial = itertools.count()

    def sized(self, count):
        return max(int(count * self.scale), 1)

    def announce(self, text):
        self._progress(text)

    def record(self, benchmark, contender, figures):
        self.results.setdefault(benchmark, {}).setdefault(contender, []).append(figures)
        shown = ", ".join(f"{value:.4g} {name}" for name, value in figures.items())
        print(f"{benchmark}, {contender}: {shown}", flush=True)

    def median(self, benchmark, contender, figure):
        return statistics.median(
            e[figure] for e in self.results[benchmark][contender] if figure in e
        )

    def ratio(self, benchmark, other, figure):
        return self.median(benchmark, "holdfast", figure) / self.median(benchmark, other, figure)

    async def namespace(self):
        bare = Bare(self._session, self.plane, f"bench-{next(self._serial)}")
        await bare.create(NAMESPACE, bare.namespace)
        return bare

    def meters(self):
        servers = (e for e in psutil.Process().children() if e.name() in ("etcd", "kube-apiserver"))
        return {"wall s": time.monotonic(), "control plane cpu s": sum(map(cpu_seconds, servers))}

    def spent_since(self, meters):
        return {name: value - meters[name] for name, value in self.meters().items()}

    def new_folder(self, name):
        (folder := self.folder / f"{name}-{next(self._serial)}").mkdir()
        return folder

    @contextlib.contextmanager
    def service(self, name, bare, config=None, via=None, variables=None):
        """As in a Pod, with its default settings and its Lease, limited to the namespace."""
        folder = self.new_folder(name)
        env = {"TMPDIR": str(folder), **(renderer_variables() if "reconciler" in name else {})}
        process = Launcher(self.plane, bare.namespace, folder)(
            name, config=config, ready=False, elect=True, env=env | (variables or {}), via=via
        )
        spy = self._profiles and self._profile(process, folder)
        try:
            yield process
        finally:
            process.kill()
            if spy:
                spy.wait_for("finished", lambda: spy.exit_status is not None)
        assert "Traceback" not in process.output(), process.output()[-5000:]

    def _profile(self, process, folder):
        self._profiles.mkdir(parents=True, exist_ok=True)
        output = f"--output={self._profiles / folder.name}.txt"
        flags = "--format=raw", "--gil", "--nonblocking", f"--pid={process.pid}"
        return Process([installed("py-spy"), "record", output, *flags], folder / "py-spy.log")


async def wait_until(process, what, condition):
    await asyncio.to_thread(process.wait_for, what, condition, 600)


async def ready(process):
    await wait_until(process, "ready", lambda: process.probe("/readyz")[0] == 200)
