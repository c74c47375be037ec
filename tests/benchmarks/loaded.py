"""component-gc with 50,000 versions in its cache: memory, latency and failover."""

import asyncio
import contextlib
import hashlib
import itertools
import signal
import statistics
import time

from tests.benchmarks.bare import for_each
from tests.benchmarks.collecting import COMPONENT_SPEC, SOLAR
from tests.benchmarks.stage import Target, mebibytes, ready
from tests.support.solar import COMPONENT_REF

_VERSIONS_EACH = 10
_LEASE_DURATION = 15


def _version_spec(component, number):
    """With its metadata and managedFields, the object has a little over 2 KiB."""
    resources = {
        f"image-{each}": {
            "repository": f"registry.example/catalog/{component}/image-{each}",
            "tag": f"sha256:{hashlib.sha256(f'{number} {each}'.encode()).hexdigest()}",
        }
        for each in range(8)
    }
    return {"componentRef": {"name": component}, "tag": f"1.{number}.0", "resources": resources}


async def loaded(stage):
    bare, count = await stage.namespace(), stage.sized(50_000)
    stage.announce("creating versions")

    async def add(number):
        name = f"component-{number // _VERSIONS_EACH}"
        if number % _VERSIONS_EACH == 0:
            await bare.create(SOLAR.component, name, COMPONENT_SPEC, finalizers=[COMPONENT_REF])
        await bare.create(SOLAR.version, f"{name}-1.{number}.0", _version_spec(name, number))

    await for_each(range(count), add)
    assert (
        len(bare.api.request("GET", bare.api.path(SOLAR.version, "component-0-1.0.0")).data) > 2048
    )
    with stage.service("component-gc", await stage.namespace()) as idle:
        await ready(idle)
        empty = mebibytes(idle.pid)
    async with bare.watching(SOLAR.component) as seen:
        await _measure(stage, _Prober(bare, seen), empty, count)

    def median(figure):
        return stage.median("loaded", "holdfast", figure)

    return [
        Target("Cache of 50,000 versions", median("KiB each"), 1, "KiB each"),
        Target("Event to finalizer: p99", stage.ratio("loaded", "floor", "p99 ms"), 5, "x PATCH"),
        Target("Failover after a clean exit", median("handover s"), 1, "s"),
        Target("Failover after kill -9", median("takeover s"), _LEASE_DURATION + 2, "s"),
    ]


async def _measure(stage, prober, empty, count):
    with contextlib.ExitStack() as stack:

        async def start():
            await ready(process := stack.enter_context(stage.service("component-gc", prober.bare)))
            return process

        leader = await start()
        for run in range(stage.runs):
            stage.announce(f"latency and failover, run {run + 1}")
            events, patches = await prober.sample(stage.sized(300) + 2)
            stage.record("loaded", "floor", {"p99 ms": _p99(patches)})
            await prober.collect_one()
            peak = mebibytes(leader.pid)
            figures = {"peak MiB": peak, "KiB each": (peak - empty) * 1024 / count}
            figures["p99 ms"] = _p99(events)
            for figure, number in (("handover s", signal.SIGTERM), ("takeover s", signal.SIGKILL)):
                standby, name = await start(), await prober.add_component()
                leader.send(number)
                while leader.exit_status is None:  # noqa: ASYNC110
                    await asyncio.sleep(0.002)
                figures[figure], leader = await prober.time_to_protect(name), standby
            stage.record("loaded", "holdfast", figures)


def _p99(seconds):
    return 1000 * statistics.quantiles(seconds, n=100, method="inclusive")[98]


class _Prober:
    def __init__(self, bare, seen):
        self.bare, self._seen, self._serial = bare, seen, itertools.count()

    async def add_component(self):
        await self.bare.create(SOLAR.component, name := f"probe-{next(self._serial)}")
        return name

    async def time_to_protect(self, name):
        """From sending the version's POST until a watch shows the finalizer."""
        began = time.monotonic()
        await self.bare.create(SOLAR.version, name, {"componentRef": {"name": name}})
        return await self._seen.one("protected", name) - began

    async def collect_one(self):
        """So that the peak includes a live count of all versions."""
        await self.time_to_protect(name := await self.add_component())
        await self.bare.send("DELETE", SOLAR.version, name)
        await self._seen.one("gone", name)

    async def sample(self, count):
        events, patches = [], []
        for _ in range(count):
            name = await self.add_component()
            events.append(await self.time_to_protect(name))
            began = time.monotonic()
            await self.bare.send(
                "PATCH", SOLAR.component, name, {"metadata": {"labels": {"a": "b"}}}
            )
            patches.append(time.monotonic() - began)
        return events, patches
