"""What very many deployed Components cost while nothing changes."""

import asyncio
import contextlib

import psutil

from tests.benchmarks.bare import for_each
from tests.benchmarks.deploying import add_app, objects_of
from tests.benchmarks.stage import Target, cpu_with_children, mebibytes, reconciles
from tests.support.deployed import COMPONENT, files_of

#: The longest that the default requeueInterval becomes with its jitter, so each has its turn.
_REST = 630
#: By then the Events that waited are written, and idle workers have ended.
_SETTLING = 45


def _size(process):
    family = process, *psutil.Process(process.pid).children()
    return sum(mebibytes(each.pid, "VmRSS") for each in family)


async def fleet(stage):
    bare, names = await stage.namespace(), [f"app{at}" for at in range(stage.sized(10_000))]
    stage.announce("deploying a fleet")
    await for_each(names, lambda name: add_app(bare, name, files_of(*objects_of(name, 4))))
    with contextlib.ExitStack() as stack:
        async with bare.watching(COMPONENT) as seen:
            process = stack.enter_context(stage.service("component-reconciler", bare))
            await seen.all("ready", len(names))
        stage.announce("the fleet at rest")
        busy = _size(process)
        await asyncio.sleep(_SETTLING)
        spent, reconciled, sizes = cpu_with_children(process), reconciles(process), []
        for _ in range(_REST // 10):
            sizes.append(_size(process))
            await asyncio.sleep(10 * stage.scale)
        figures = {
            "% of a core": 100 * (cpu_with_children(process) - spent) / (_REST * stage.scale),
            "most MiB": max(sizes),
            "MiB of growth": sizes[-1] - sizes[0],
            "MiB as the last became Ready": busy,
            "reconciles": reconciles(process) - reconciled,
        }
    stage.record("fleet", "holdfast", figures)
    title = "10,000 settled Components"
    return [
        Target(f"{title}: memory with the workers", figures["most MiB"], 200, "MiB"),
        Target(f"{title}: CPU", figures["% of a core"], 2, "% of a core"),
    ]
