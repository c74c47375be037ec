"""One commit in a git repository that many Components use: deploying it, and its plan."""

import asyncio
import contextlib
import functools
import re
import subprocess
import time

from holdfast_sandbox.services import installed
from tests.benchmarks.bare import for_each
from tests.benchmarks.deploying import files_for, objects_of, run_bare
from tests.benchmarks.stage import Target, cpu_with_children, wait_until
from tests.support.deployed import COMPONENT, files_of
from tests.support.estates import Estate
from tests.support.git import Forge
from tests.support.proxy import Proxy

_INTERVAL = 5


async def commit(stage):
    names = [f"app{at}" for at in range(stage.sized(500))]
    sources = {name: files_for("kustomize", name) for name in names}
    stage.announce("deploying from one repository")
    with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
        repository, bare = forge.repository(), await stage.namespace()
        repository.commit({f"{n}/{k}": v for n in names for k, v in sources[n].items()})
        source = {"git": {"url": repository.url, "branch": "main", "interval": f"{_INTERVAL}s"}}
        await for_each(names, lambda n: bare.create(COMPONENT, n, {"sourceRef": source, "path": n}))
        async with bare.watching(COMPONENT) as seen:
            with stage.service("component-reconciler", bare) as process:
                await seen.all("ready", len(names))
                for turn in range(stage.runs):
                    stage.announce(f"one commit, run {turn + 1}")
                    took = await run_bare(stage, "kustomize", sources)
                    stage.record("commit", "bare renders", {"wall s": took})
                    last = sorted(names)[-1]  # the last in every list, and so in the queue
                    text = sources[last]["all.yaml"].replace("value of", f"value {turn} of")
                    change = {f"{last}/all.yaml": text}
                    figures = await _follow(forge, repository, change, process, seen, last, names)
                    stage.record("commit", "holdfast", figures)
    fetches = max(each["fetches"] for each in stage.results["commit"]["holdfast"])
    ratio = stage.ratio("commit", "bare renders", "wall s")
    return [
        Target("One commit for 500 Components: fetches", fetches, 1, ""),
        Target("One commit for 500 Components: wall time", ratio, 1.5, "x the bare renders"),
    ]


async def _follow(forge, repository, change, process, seen, changed, names):
    """From the poll that finds the commit."""
    fetches, spent = forge.count("fetch"), cpu_with_children(process)
    state = f"ready at {await asyncio.to_thread(repository.commit, change)}"
    polls = forge.polls
    await wait_until(process, "polled", lambda: forge.polls > polls or state in seen.reached)
    began = time.monotonic()
    took = await seen.one(state, changed) - began
    await seen.all(state, len(names))
    return {
        "wall s": took,
        "until all name it s": time.monotonic() - began,
        "all cpu s": cpu_with_children(process) - spent,
        "fetches": forge.count("fetch") - fetches,
    }


async def requests(stage):
    """What a new Component costs a service that already watches the kind of its objects."""
    names, bare = [f"app{at}" for at in range(1 + stage.runs)], await stage.namespace()
    with (
        contextlib.closing(Forge(stage.new_folder("forge"))) as forge,
        contextlib.closing(Proxy(stage.plane, stage.new_folder("proxy"))) as proxy,
        stage.service("component-reconciler", bare, via=proxy) as process,
    ):
        repository = forge.repository()
        repository.commit({f"{n}/a.yaml": files_of(*objects_of(n, 10))["all.yaml"] for n in names})
        for name in names:
            before = len(proxy.requests)
            spec = {"sourceRef": {"git": {"url": repository.url}}, "path": name}
            await bare.create(COMPONENT, name, spec)
            saved = f"PATCH .*/secrets/holdfast.{name}"
            await wait_until(process, "Ready", functools.partial(proxy.seen, saved))
            await asyncio.sleep(1)  # for any request that might follow
            aside = re.compile("/events|/leases|watch=true")
            made = [each.method for each in proxy.requests[before:] if not aside.search(each.url)]
            if name != names[0]:
                reads = made.count("GET")
                stage.record("requests", "holdfast", {"reads": reads, "writes": len(made) - reads})
    reads, writes = (stage.median("requests", "holdfast", each) for each in ("reads", "writes"))
    return [
        Target("A new Component: writes beside those of its objects", writes - 10, 4, ""),
        Target("A new Component: reads", reads, 0, ""),
    ]


async def plan(stage):
    targets = []
    for kind in ("kustomize", "helm"):
        sources = {f"app{at}": files_for(kind, f"app{at}") for at in range(stage.sized(100))}
        with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
            estate = Estate(forge)
            estate.repository.commit(
                {f"{n}/{k}": v for n in sources for k, v in sources[n].items()}
            )
            estate.commit(root=list(map(estate.child, sources)))
        changed = next(estate.folder.glob("app0/**/all.yaml"))
        changed.write_text(changed.read_text().replace("value of", "new value of"))
        command = [installed("holdfast"), "diff", "--recursive", "--base=HEAD", "-froot"]
        for turn in range(stage.runs):
            stage.announce(f"a plan for {kind}, run {turn + 1}")
            stage.record(
                f"plan {kind}", "bare renders", {"wall s": await run_bare(stage, kind, sources)}
            )
            began = time.monotonic()
            done = await asyncio.to_thread(
                subprocess.run, command, cwd=estate.folder, capture_output=True
            )
            stage.record(f"plan {kind}", "holdfast", {"wall s": time.monotonic() - began})
            assert done.returncode == 1 and b"1 with changes, 0 failed" in done.stderr, done.stderr
        ratio = stage.ratio(f"plan {kind}", "bare renders", "wall s")
        targets.append(Target(f"A plan for 100 {kind} Components", ratio, 2, "x the bare renders"))
    return targets
