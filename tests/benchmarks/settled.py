"""All services through ten rounds of churn, and then at rest. The runs go side by side."""

import asyncio
import contextlib

from holdfast_inspect.services import SERVICES
from tests.benchmarks.bare import for_each
from tests.benchmarks.collecting import SOLAR
from tests.benchmarks.deploying import add_app, objects_of
from tests.benchmarks.stage import Target, cpu_seconds, mebibytes, ready, writes_to
from tests.support.deployed import BLUEPRINT, COMPONENT, files_of

_ROUNDS = 10


async def settled(stage):
    spaces, rest = [await stage.namespace() for _ in range(stage.runs)], 300 * stage.scale
    with contextlib.ExitStack() as stack:
        running = [(n, stack.enter_context(stage.service(n, e))) for e in spaces for n in SERVICES]
        for _, process in running:
            await ready(process)
        sizes = []
        for turn in range(_ROUNDS + 1):  # the last round's objects stay
            stage.announce(f"churn, round {turn + 1}")
            await asyncio.gather(*(_churn(stage, each, turn) for each in spaces))
            sizes.append([mebibytes(process.pid, "VmRSS") for _, process in running])
        stage.announce("at rest")
        writes = None
        for _ in range(20):  # Events come late
            if writes == (writes := _writes(spaces[0])):
                break
            await asyncio.sleep(3)
        before = [cpu_seconds(process) for _, process in running]
        await asyncio.sleep(rest)
        writes = _writes(spaces[0]) - writes
        for at, (name, process) in enumerate(running):
            halfway, last = sizes[_ROUNDS // 2 - 1][at], sizes[_ROUNDS - 1][at]
            share = 100 * (cpu_seconds(process) - before[at]) / rest
            figures = {"% of a core": share, "MiB": last, "% growth": 100 * (last / halfway - 1)}
            stage.record("settled", name, {**figures, "MiB after round 1": sizes[0][at]})

    def worst(figure):
        return max(stage.median("settled", name, figure) for name in SERVICES)

    return [
        Target("At rest: writes besides Leases", writes, 0, "writes"),
        Target("At rest: CPU of the busiest", worst("% of a core"), 1, "% of a core"),
        Target("Memory from round 5 to 10, at worst", worst("% growth"), 2, "% growth"),
    ]


async def _churn(stage, bare, turn):
    names = [f"round{turn}-{each}" for each in range(stage.sized(60))]
    apps = names[: len(names) // 3 + 1]

    async def add(name):
        await bare.create(SOLAR.component, name)
        await bare.create(SOLAR.version, name, {"componentRef": {"name": name}})
        await bare.create(SOLAR.registry, name)
        await bare.create(SOLAR.binding, name, {"registryRef": {"name": name}})
        if name in apps:
            await add_app(bare, name, files_of(*objects_of(name, 4)))

    async def remove(name):
        deployed = (COMPONENT, BLUEPRINT) if name in apps else ()
        for kind in (SOLAR.version, SOLAR.binding, SOLAR.registry, *deployed):
            await bare.send("DELETE", kind, name)

    async with (
        bare.watching(SOLAR.component) as components,
        bare.watching(SOLAR.registry) as registries,
        bare.watching(COMPONENT) as deployed,
    ):
        await for_each(names, add)
        for seen in (components, registries):
            await seen.all("protected", len(names))
        await deployed.all("ready", len(apps))
        if turn < _ROUNDS:
            await for_each(names, remove)
            for seen, count in ((components, names), (registries, names), (deployed, apps)):
                await seen.all("gone", len(count))


def _writes(bare):
    return writes_to(bare, lambda resource: resource != "leases")
