"""Deployed Components, from the service's start until all are Ready."""

import asyncio
import compileall
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from holdfast_sandbox.programs import find_program
from holdfast_sandbox.services import installed
from tests.benchmarks.bare import for_each
from tests.benchmarks.distance import relay
from tests.benchmarks.stage import Target, cpu_seconds, cpu_with_children, mebibytes, usage
from tests.compatibility.release import check_out
from tests.support.api import CONFIG_MAP
from tests.support.deployed import (
    BLUEPRINT,
    BLUEPRINT_VERSION,
    COMPONENT,
    P,
    chart,
    files_of,
    manifest,
)

_FIRST_RELEASE = "eab8c97"
_MOST_PROGRAMS = 4  # the default of rendering.maxProcesses


def objects_of(name, count):
    data = {f"setting-{each}": f"value of {name}" for each in range(5)}
    return [manifest(CONFIG_MAP, f"{name}-{each}", data=data) for each in range(count)]


def files_for(program, name):
    if program == "helm":
        return chart(files_of(*objects_of("{{ .Release.Name }}", 4)))
    kustomization = f"resources: [all.yaml]\nnamePrefix: {name}-\n"
    return {**files_of(*objects_of("a", 4)), "kustomization.yaml": kustomization}


async def add_app(bare, name, files):
    await bare.create(BLUEPRINT, name, {"files": files})
    await bare.create(COMPONENT, name, {"sourceRef": {"blueprint": {"name": name}}})


async def deploy(stage):
    objects = {f"app{n}": objects_of(f"app{n}", 10) for n in range(stage.sized(200))}
    stream = yaml.safe_dump_all(each for some in objects.values() for each in some)
    first_release = check_out(_FIRST_RELEASE, stage.new_folder("release"))
    compileall.compile_dir(
        Path(first_release["PYTHONPATH"].split(os.pathsep)[0]).parents[1], quiet=1
    )
    for run in range(stage.runs):
        stage.announce(f"deploying plain objects, run {run + 1}")
        where, began = f"--namespace={(await stage.namespace()).namespace}", stage.meters()
        stage.plane.kubectl("apply", "--server-side", where, "-f", "-", stdin=stream)
        stage.record("deploy", "kubectl", stage.spent_since(began))
        sources = {name: files_of(*each) for name, each in objects.items()}
        stage.record("deploy", "floor", await _replay(stage, sources, 10))
        stage.record("deploy", "holdfast", await _reconcile(stage, sources, 10))
        bare = await _populated(stage, sources)
        earlier = await until_ready(
            stage, bare, len(sources), 10, stage.plane.kubeconfig, first_release
        )
        stage.record("deploy", _FIRST_RELEASE, earlier)
        async with relay(stage.plane, 0.010) as far:
            where, began = f"--namespace={(await stage.namespace()).namespace}", stage.meters()
            arguments = "apply", "--server-side", where, f"--server={far.url}", "-f", "-"
            await asyncio.to_thread(stage.plane.kubectl, *arguments, stdin=stream)
            stage.record("deploy afar", "kubectl", stage.spent_since(began))
            bare = await _populated(stage, sources)
            stage.record(
                "deploy afar", "holdfast", await until_ready(stage, bare, len(sources), 10, far)
            )
    near, afar = (stage.ratio(name, "kubectl", "wall s") for name in ("deploy", "deploy afar"))
    return [
        Target("200 plain Components on loopback", near, 1.4, "x kubectl"),
        Target(
            "200 plain Components on loopback: CPU",
            stage.ratio("deploy", _FIRST_RELEASE, "all cpu s"),
            1,
            f"x {_FIRST_RELEASE}",
        ),
        Target("200 plain Components behind a round trip of 10 ms", afar, 0.25, "x kubectl"),
    ]


async def status(stage):
    bare = await _populated(stage, {"app": files_of(*objects_of("app", 10))})
    await until_ready(stage, bare, 1, 10)
    where = f"--kubeconfig={stage.plane.kubeconfig}", f"--namespace={bare.namespace}"
    commands = {
        "holdfast": [installed("holdfast"), "status", "app", *where],
        "aiohttp": [sys.executable, "-c", "import aiohttp"],
    }
    for _ in range(3 * stage.runs):
        for contender, command in commands.items():
            began = time.monotonic()
            await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
            stage.record("status", contender, {"wall s": time.monotonic() - began})
    ratio = stage.ratio("status", "aiohttp", "wall s")
    return [Target("holdfast status of one Component", ratio, 2, "x importing aiohttp")]


async def render(stage):
    targets = []
    for program in ("kustomize", "helm"):
        sources = {f"app{n}": files_for(program, f"app{n}") for n in range(stage.sized(1000))}
        stage.announce(f"the floor for {program}")
        parts = {
            "requests s": (await _replay(stage, sources, 4))["wall s"],
            "programs s": await run_bare(stage, program, sources),
        }
        stage.record(program, "floor", {"wall s": sum(parts.values()), **parts})
        stage.announce(f"deploying with {program}")
        stage.record(program, "holdfast", ours := await _reconcile(stage, sources, 4))
        title = f"1,000 {program} Components"
        targets += [
            Target(f"{title}: wall time", stage.ratio(program, "floor", "wall s"), 1.5, "x floor"),
            Target(f"{title}: memory", ours["peak MiB"], 200, "MiB"),
            Target(f"{title}: children", ours["children"], 2 * _MOST_PROGRAMS, "at once"),
        ]
    return targets


async def _populated(stage, sources):
    bare = await stage.namespace()
    await for_each(sources.items(), lambda each: add_app(bare, *each))
    return bare


async def _reconcile(stage, sources, objects_each):
    return await until_ready(stage, await _populated(stage, sources), len(sources), objects_each)


async def until_ready(stage, bare, count, objects_each, via=None, variables=None):
    """Runs the service on a namespace's Components."""
    peaks = {"children": 0, "children MiB": 0.0}
    async with bare.watching(COMPONENT) as seen:
        began = stage.meters()
        with stage.service("component-reconciler", bare, via=via, variables=variables) as process:
            sampling = asyncio.create_task(_sample_children(process, peaks))
            await seen.all("ready", count)
            sampling.cancel()
            figures = {
                **stage.spent_since(began),
                **usage(process),
                **peaks,
                "programs cpu s": cpu_seconds(process, children=True),
                "all cpu s": cpu_with_children(process),
                "children cpu s": cpu_with_children(process) - cpu_seconds(process),
            }
    assert len(await bare.list(CONFIG_MAP)) == objects_each * count
    return figures


async def _sample_children(process, peaks):
    def look():
        with contextlib.suppress(OSError):
            pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            peaks["children"] = max(peaks["children"], len(pids))
            size = sum(mebibytes(each, "VmRSS") for each in pids)
            peaks["children MiB"] = max(peaks["children MiB"], size)

    while True:
        look()
        await asyncio.sleep(0.1)


async def _replay(stage, sources, objects_each):
    """What upstream's formats demand: two finalizers, a version, two statuses, the objects."""
    bare = await _populated(stage, sources)

    async def one(obj):
        name = obj["metadata"]["name"]
        await bare.set_finalizers(BLUEPRINT, blueprints[name], [P])
        obj = await bare.set_finalizers(COMPONENT, obj, [P])
        spec = {"blueprint": name, "digest": "0" * 64, "revision": "1", "files": sources[name]}
        await bare.create(BLUEPRINT_VERSION, name, spec)
        objects = objects_of(name, objects_each)
        status = {"observedGeneration": 1, "inventory": list(map(_item, objects))}
        obj = await bare.send("PUT", COMPONENT, f"{name}/status", obj | {"status": status})
        for each in objects:
            await bare.send("APPLY", CONFIG_MAP, each["metadata"]["name"], each)
        await bare.send(
            "PUT", COMPONENT, f"{name}/status", obj | {"status": status | {"state": "Ready"}}
        )

    async with bare.watching(COMPONENT) as seen:
        began = stage.meters()
        blueprints = {each["metadata"]["name"]: each for each in await bare.list(BLUEPRINT)}
        await for_each(await bare.list(COMPONENT), one)
        await seen.all("ready", len(sources))
        return stage.spent_since(began)


def _item(obj):
    return {
        **dict(zip(("group", "version", "kind"), ("", "v1", "ConfigMap"), strict=True)),
        "name": obj["metadata"]["name"],
        "adoptionPolicy": "IfUnowned",
        "reconcilePolicy": "OnObjectChange",
        "updatePolicy": "SsaOverride",
        "deletePolicy": "Delete",
        "applyOrder": 0,
        "deleteOrder": 0,
        "digest": "0" * 64,
    }


async def run_bare(stage, program, sources):
    root = stage.new_folder(program)
    for name, files in sources.items():
        for path, text in files.items():
            (root / name / path).parent.mkdir(parents=True, exist_ok=True)
            (root / name / path).write_text(text)

    def run(name):
        arguments = ["template", name] if program == "helm" else ["build"]
        command = [find_program(program), *arguments, root / name]
        subprocess.run(command, capture_output=True, check=True, env={"HOME": str(root)})

    began = time.monotonic()
    await for_each(sources, lambda name: asyncio.to_thread(run, name), _MOST_PROGRAMS)
    return time.monotonic() - began
