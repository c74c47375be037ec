"""The recycle bin: recording and restoring a namespace, and resting beside many objects."""

import asyncio
import contextlib
import json
import subprocess

import yaml

from holdfast_sandbox.services import installed
from tests.benchmarks.bare import for_each
from tests.benchmarks.deploying import objects_of
from tests.benchmarks.stage import Target, cpu_seconds, mebibytes, ready
from tests.support.api import CONFIG_MAP, NAMESPACE
from tests.support.launcher import Launcher


@contextlib.asynccontextmanager
async def _running_bin(stage):
    """It watches the whole cluster, from a namespace of its own."""
    home = await stage.namespace()
    launch = Launcher(stage.plane, home.namespace, stage.new_folder("recycle-bin"))
    process = launch("recycle-bin", "--namespace=", ready=False, elect=True)
    try:
        await ready(process)
        yield process, home.namespace
    finally:
        process.kill()


async def undo(stage):
    objects = objects_of("app", stage.sized(2000))
    stream, lost = yaml.safe_dump_all(objects), 0
    controllers = stage.plane.start_controller_manager(["namespace"], "--kube-api-qps=500")
    async with _running_bin(stage) as (process, home):
        for run in range(stage.runs):
            stage.announce(f"restoring a namespace, run {run + 1}")
            bare, began = await stage.namespace(), stage.meters()
            where = f"--namespace={bare.namespace}"
            stage.plane.kubectl("apply", "--server-side", where, "-f", "-", stdin=stream)
            stage.record("undo", "kubectl", stage.spent_since(began))
            stage.plane.kubectl("delete", NAMESPACE.plural, bare.namespace)
            command = [installed("holdfast"), "restore", f"namespace/{bare.namespace}", "--yes"]
            command += "-ojson", f"--bin-namespace={home}", f"--kubeconfig={stage.plane.kubeconfig}"
            began = stage.meters()
            answer = await asyncio.to_thread(subprocess.check_output, command)
            peak = {"service's peak MiB": mebibytes(process.pid)}
            stage.record("undo", "holdfast", stage.spent_since(began) | peak)
            assert len(json.loads(answer)["objects"]) <= len(objects) + 1
            lost += len(objects) - len(await bare.list(CONFIG_MAP))
    stage.plane.stop(controllers)
    ratio = stage.ratio("undo", "kubectl", "wall s")
    return [
        Target("A namespace of 2,000: objects not restored", lost, 0, "objects"),
        Target("A namespace of 2,000: time to restore", ratio, 1.5, "x kubectl"),
    ]


async def bin_at_rest(stage):
    stage.announce("creating objects beside the recycle bin")
    bare, rest = await stage.namespace(), 300 * stage.scale
    async with _running_bin(stage) as (process, _):
        objects = objects_of("app", stage.sized(100_000))
        await for_each(objects, lambda obj: bare.send("POST", CONFIG_MAP, body=obj))
        stage.announce("the recycle bin at rest")
        before = cpu_seconds(process)
        await asyncio.sleep(rest)
        share, peak = 100 * (cpu_seconds(process) - before) / rest, mebibytes(process.pid)
        kinds = process.metric("holdfast_bin_watched_resources")
    stage.record(
        "bin at rest", "holdfast", {"% of a core": share, "peak MiB": peak, "kinds": kinds}
    )
    return [
        Target("The bin beside 100,000 objects: memory", peak, 100, "MiB"),
        Target("The bin beside 100,000 objects: CPU at rest", share, 1, "% of a core"),
    ]
