"""A large ComponentSet beside the same Components made by hand, and what remote clusters cost."""

import asyncio
import base64
import contextlib
import json
import time

import yaml

from tests.benchmarks.bare import for_each
from tests.benchmarks.stage import Target, mebibytes, ready, usage, wait_until, writes_to
from tests.support.api import SECRET
from tests.support.deployed import COMPONENT, config_map
from tests.support.git import Forge
from tests.support.sets import COMPONENT_SET, Fleet, spec_of


async def large_set(stage):
    names = [f"m{at}" for at in range(stage.sized(1000))]
    for turn in range(stage.runs):
        for contender in ("by hand", "holdfast"):
            stage.announce(f"1,000 members, {contender}, run {turn + 1}")
            with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
                stage.record("set", contender, await _deploy(stage, forge, names, contender))
    worst = {name: max(e[name] for e in stage.results["set"]["holdfast"]) for name in _LIMITS}
    ratio = stage.ratio("set", "by hand", "wall s")
    return [
        Target("A set of 1,000: time to Ready", ratio, 1.2, "x the same Components by hand"),
        *(
            Target(f"A set of 1,000: {name}", worst[name], most, "")
            for name, most in _LIMITS.items()
        ),
    ]


_LIMITS = {"fetches a commit": 1, "writes at rest": 0, "status bytes": 2048}


async def _deploy(stage, forge, names, contender):
    bare = await stage.namespace()
    fleet = Fleet(bare.api, forge)
    fleet.commit("1")
    spec = spec_of(fleet.repository.url, names)

    def by_hand(name):
        member = json.loads(json.dumps(spec["template"]["spec"]).replace("${set.env}", name))
        member["sourceRef"]["git"].pop("interval")  # so they hardly poll, as members do not
        return bare.create(COMPONENT, f"shop-{name}", member)

    async with bare.watching(COMPONENT) as seen, bare.watching(COMPONENT_SET) as sets:
        with stage.service("component-reconciler", bare) as process:
            await ready(process)
            began = time.monotonic()
            if contender == "by hand":
                await for_each(names, by_hand)
                await seen.all("ready", len(names))
                return {"wall s": time.monotonic() - began, **usage(process)}
            await bare.create(COMPONENT_SET, "shop", spec)
            await seen.all("ready", len(names))
            figures = {"wall s": await sets.one("ready", "shop") - began, **usage(process)}
            fetches, commit = forge.count("fetch"), fleet.commit("2")
            await seen.all(f"ready at {commit}", len(names))
            status = await asyncio.to_thread(fleet.wait, "Ready", commit)

            def writes():
                return writes_to(bare, lambda plural: plural in ("components", "componentsets"))

            written, polls = writes(), forge.polls
            await wait_until(process, "at rest for ten polls", lambda: forge.polls > polls + 10)
            return figures | {
                "fetches a commit": forge.count("fetch") - fetches,
                "writes at rest": writes() - written,
                "status bytes": len(json.dumps(status)),
            }


async def clusters(stage):
    """The same members through one kubeconfig, and through a different one for each."""
    count = stage.sized(100)
    for turn in range(stage.runs):
        for contender in ("one cluster", "holdfast"):
            stage.announce(f"remote clusters, {contender}, run {turn + 1}")
            with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
                memory = await _across(stage, forge, count, distinct=contender == "holdfast")
                stage.record("clusters", contender, {"MiB": memory})
    more = stage.median("clusters", "holdfast", "MiB") - stage.median(
        "clusters", "one cluster", "MiB"
    )
    return [Target("100 remote clusters: memory for each", more / max(count - 1, 1), 1, "MiB")]


async def _across(stage, forge, count, *, distinct):
    bare, repository = await stage.namespace(), forge.repository()
    repository.commit({"a.yaml": yaml.safe_dump(config_map("${ENV}"))})
    for at in range(count):
        text = stage.plane.kubeconfig.read_text() + (f"\n# cluster {at}\n" if distinct else "")
        data = {"value": base64.b64encode(text.encode()).decode()}
        bare.api.create(SECRET, f"c{at}", metadata={"labels": {"env": f"c{at}"}}, data=data)
    spec = spec_of(repository.url, member={"kubeConfig": {"secretRef": {"name": "${set.cluster}"}}})
    spec = json.loads(json.dumps(spec).replace("set.env", "set.cluster"))
    spec["generators"] = [{"clusters": {"selector": {}}}]
    async with bare.watching(COMPONENT_SET) as sets:
        with stage.service("component-reconciler", bare) as process:
            await bare.create(COMPONENT_SET, "shop", spec)
            await sets.one("ready", "shop")
            return mebibytes(process.pid, "VmRSS")
