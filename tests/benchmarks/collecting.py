"""Protecting and collecting Components, and releasing Registries."""

import asyncio
import contextlib
import time
import uuid

from tests.benchmarks.bare import for_each
from tests.benchmarks.stage import Target, ready, usage
from tests.support.launcher import wait_logged
from tests.support.solar import BINDING_FINALIZER, COMPONENT_REF, REGISTRY_REF, Solar

SOLAR = Solar(None)
_OURS, _PEER = ("holdfast", "holdfast with a kubeconfig"), "kube-controller-manager"
COMPONENT_SPEC = {"scheme": "https", "registry": "registry.example", "repository": "shop"}


async def collect(stage):
    for run in range(stage.runs):
        for contender in ("floor", *_OURS, _PEER):
            stage.announce(f"collecting with {contender}, run {run + 1}")
            stage.record("collect", contender, await _collect(stage, contender, stage.sized(2000)))

    def beside_peer(ours, figure):
        return stage.median("collect", ours, figure) / stage.median("collect", _PEER, figure)

    return [
        Target(
            "Collect 2,000: wall time", stage.ratio("collect", "floor", "wall s"), 1.25, "x floor"
        ),
        *(
            Target(
                f"Collect 2,000, {ours}: {title}", beside_peer(ours, figure), limit, f"x {_PEER}"
            )
            for ours in _OURS
            for title, figure, limit in (("CPU", "cpu s", 1.75), ("memory", "peak MiB", 0.8))
        ),
    ]


async def collect_many(stage):
    stage.announce("collecting ten times as many")
    if "collect" not in stage.results:
        stage.record("collect", "holdfast", await _collect(stage, "holdfast", stage.sized(2000)))
    stage.record("collect-many", "holdfast", await _collect(stage, "holdfast", stage.sized(20_000)))
    return [
        Target(
            f"Collect 20,000: {title}",
            stage.median("collect-many", "holdfast", name)
            / stage.median("collect", "holdfast", name),
            12,
            "x 2,000",
        )
        for title, name in (("wall time", "wall s"), ("CPU", "cpu s"))
    ]


async def _collect(stage, contender, count):
    """From the contender's start, through the deletion of the versions, to the last Component."""
    bare, names = await stage.namespace(), [f"c{each}" for each in range(count)]
    by_owner = contender == _PEER

    async def add(name):
        version = await bare.create(SOLAR.version, name, {"componentRef": {"name": name}})
        owners = _owned_by(name, version["metadata"]["uid"]) if by_owner else {}
        await bare.create(SOLAR.component, name, COMPONENT_SPEC, **owners)

    await for_each(names, add)
    if by_owner:  # its going shows that the collector is at work
        await bare.create(SOLAR.component, "canary", **_owned_by("none", str(uuid.uuid4())))
    async with bare.watching(SOLAR.component) as seen:
        began, spent = stage.meters(), time.process_time()
        with _started(stage, contender, bare) as process:
            protected = await _protect(bare) if contender == "floor" else []
            await (seen.one("gone", "canary") if by_owner else seen.all("protected", count))
            await for_each(names, lambda name: bare.send("DELETE", SOLAR.version, name))
            if protected:
                await _delete_and_strip(bare, protected)
            await seen.all("gone", count + by_owner)
            used = usage(process) if process else {"cpu s": time.process_time() - spent}
            figures = {**stage.spent_since(began), **used}
            for result in ("written", "dropped") if contender == "holdfast" else ():
                figures[f"Events {result}"] = process.metric("holdfast_events_total", result=result)
            return figures


def _owned_by(name, uid):
    owner = {"apiVersion": SOLAR.version.api_version, "kind": SOLAR.version.kind}
    return {"ownerReferences": [{**owner, "name": name, "uid": uid}]}


@contextlib.contextmanager
def _started(stage, contender, bare):
    with contextlib.ExitStack() as stack:
        process = None
        if contender in _OURS:
            via = None if contender == "holdfast" else stage.plane.kubeconfig
            process = stack.enter_context(stage.service("component-gc", bare, via=via))
        elif contender != "floor":
            unlimited = "--kube-api-qps=100000", "--kube-api-burst=100000"
            process = stage.plane.start_controller_manager(["garbagecollector"], *unlimited)
        if process:
            stack.callback(process.kill)
        yield process


async def _protect(bare):
    protected = []

    async def protect(obj):
        protected.append(await bare.set_finalizers(SOLAR.component, obj, [COMPONENT_REF]))

    await bare.list(SOLAR.version)
    await for_each(await bare.list(SOLAR.component), protect)
    return protected


async def _delete_and_strip(bare, protected):
    async def one(obj):
        guards = {"preconditions": {k: obj["metadata"][k] for k in ("uid", "resourceVersion")}}
        left = await bare.send("DELETE", SOLAR.component, obj["metadata"]["name"], guards)
        await bare.set_finalizers(SOLAR.component, left, [])

    await bare.list(SOLAR.version)
    await for_each(protected, one)


async def release(stage):
    bare, count = await stage.namespace(), stage.sized(2000)
    stage.announce("creating Targets")
    elsewhere = {"renderRegistryRef": {"name": "other"}}
    await for_each(range(5 * count), lambda n: bare.create(SOLAR.target, f"t{n}", elsewhere))
    for run in range(stage.runs):
        for contender in ("floor", "holdfast"):
            stage.announce(f"releasing with {contender}, run {run + 1}")
            stage.record("release", contender, await _release(stage, contender, bare, count, run))
    ratio = stage.ratio("release", "floor", "wall s")
    return [Target("Release 2,000 Registries: wall time", ratio, 2, "x floor")]


async def _release(stage, contender, bare, count, run):
    """From the deletion of the first binding until the last has gone."""
    names, registries, leaving = [f"{contender}-{run}-{n}" for n in range(count)], {}, []

    async def add(name):
        spec = {"registryRef": {"name": name}}
        await bare.create(SOLAR.binding, name, spec, finalizers=[BINDING_FINALIZER])
        registries[name] = await bare.create(SOLAR.registry, name, finalizers=[REGISTRY_REF])

    async def delete(name):
        leaving.append(await bare.send("DELETE", SOLAR.binding, name))

    async def let_go(binding):
        await bare.set_finalizers(SOLAR.registry, registries[binding["metadata"]["name"]], [])
        await bare.set_finalizers(SOLAR.binding, binding, [])

    await for_each(names, add)
    with contextlib.ExitStack() as stack:
        ours = contender == "holdfast"
        if ours:
            await ready(process := stack.enter_context(stage.service("registry-protection", bare)))
            # The last run's process was killed, and its Lease has to expire first.
            await asyncio.to_thread(wait_logged, process, "starting workers")
        async with bare.watching(SOLAR.binding) as seen:
            began = time.monotonic()
            await for_each(names, delete)
            if not ours:
                await bare.list(SOLAR.binding)
                await bare.list(SOLAR.target)
                await for_each(leaving, let_go)
            await seen.all("gone", count)
            figures = {"wall s": time.monotonic() - began, **(usage(process) if ours else {})}
    assert not any(each["metadata"].get("finalizers") for each in await bare.list(SOLAR.registry))
    return figures
