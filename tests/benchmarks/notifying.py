"""From a push to the changed object, and what notifier costs beside many Components."""

import asyncio
import contextlib
import subprocess
import time

import yaml

from holdfast_sandbox.programs import find_program
from tests.benchmarks.bare import for_each
from tests.benchmarks.stage import Target, mebibytes, ready, wait_until
from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, config_map
from tests.support.git import Forge
from tests.support.gitea import Gitea
from tests.support.notifying import TOKEN, Inbox, add_notifier, add_receiver, push


def _seldom(url, **spec):
    return {"sourceRef": {"git": {"url": url, "interval": "1h"}}, **spec}


async def pushes(stage):
    """Both times begin when `git push` has returned from a real Gitea."""
    bare, peer = await stage.namespace(), await stage.namespace()
    with contextlib.closing(Gitea(stage.new_folder("forge") / "gitea")) as gitea:
        clone = gitea.repository("shop")

        def pushed(value):
            clone.commit({"a.yaml": yaml.safe_dump(config_map("a", value))})
            clone.git("push", "origin", "main")
            return time.monotonic()

        pushed("first")
        path = add_receiver(bare.api)
        await bare.create(COMPONENT, "app", _seldom(clone.url))
        with (
            stage.service("component-reconciler", bare) as process,
            stage.service("notifier", bare) as notifier,
        ):
            await ready(notifier)
            hook = {
                "url": f"http://127.0.0.1:{notifier.port('receiver')}{path}",
                "secret": TOKEN,
                "content_type": "json",
            }
            gitea.ask(
                "POST",
                "repos/ada/shop/hooks",
                {"type": "gitea", "active": True, "events": ["push"], "config": hook},
            )
            await wait_until(process, "deployed", lambda: bare.api.get(CONFIG_MAP, "a"))
            for turn in range(stage.runs):
                stage.announce(f"a push, run {turn + 1}")
                heard, began, figures = (
                    notifier.metric("holdfast_pushes_total"),
                    pushed(str(turn)),
                    {},
                )
                while bare.api.get(CONFIG_MAP, "a")["data"]["v"] != str(turn):
                    if not figures and notifier.metric("holdfast_pushes_total") > heard:
                        figures["until Gitea's webhook s"] = time.monotonic() - began
                    await asyncio.sleep(0.02)
                stage.record("push", "holdfast", {"wall s": time.monotonic() - began, **figures})
                began, folder = time.monotonic(), stage.new_folder("clone")
                cloning = [find_program("git"), "clone", "--quiet", "--depth=1", clone.url, folder]
                await asyncio.to_thread(subprocess.run, cloning, check=True)
                stage.plane.kubectl(
                    "apply", f"--namespace={peer.namespace}", f"--filename={folder}"
                )
                stage.record("push", "clone and apply", {"wall s": time.monotonic() - began})
    ratio = stage.ratio("push", "clone and apply", "wall s")
    return [
        Target("From git push to the changed object", ratio, 3, "x git clone and kubectl apply"),
        Target("A push for 500 Components: fetches", await _fetches(stage), 1, ""),
    ]


async def _fetches(stage):
    names, bare = [f"app{at}" for at in range(stage.sized(500))], await stage.namespace()
    with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
        repository, path = forge.repository(), add_receiver(bare.api)
        repository.commit({f"{name}/a.yaml": yaml.safe_dump(config_map(name)) for name in names})
        await for_each(names, lambda n: bare.create(COMPONENT, n, _seldom(repository.url, path=n)))
        async with bare.watching(COMPONENT) as seen:
            with (
                stage.service("component-reconciler", bare),
                stage.service("notifier", bare) as notifier,
            ):
                await seen.all("ready", len(names))
                fetches, polls, commit = forge.count("fetch"), forge.polls, repository.commit({})
                assert push(notifier, path, repository.url)[0] == 202
                await seen.all(f"ready at {commit}", len(names))
        figures = {"fetches": forge.count("fetch") - fetches, "polls": forge.polls - polls}
        stage.record("push for 500", "holdfast", figures)
        return figures["fetches"]


async def add_copies(stage, bare):
    """Make the Component `real`, and 10,000 that have a copy of its status. Returns their names."""
    names = [f"app{at}" for at in range(stage.sized(10_000))]
    with contextlib.closing(Forge(stage.new_folder("forge"))) as forge:
        repository = forge.repository()
        repository.commit({"a.yaml": yaml.safe_dump_all(config_map(f"c{at}") for at in range(10))})
        await bare.create(COMPONENT, "real", spec := _seldom(repository.url))
        async with bare.watching(COMPONENT) as seen:
            with stage.service("component-reconciler", bare):
                await seen.one("ready", "real")
    status = bare.api.get(COMPONENT, "real")["status"]

    async def add(name):
        await bare.create(COMPONENT, name, spec, labels={"app": name, "team": "shop"})
        entry = status["history"][0] | {"digest": name, "appliedAt": "2100-01-01T00:00:00Z"}
        await bare.send(
            "PATCH", COMPONENT, f"{name}/status", {"status": status | {"history": [entry]}}
        )

    stage.announce("creating Components")
    await for_each(names, add)
    return names


async def notifier_memory(stage):
    """The Notifier hears of every deployment."""
    names = await add_copies(stage, bare := await stage.namespace())
    with contextlib.closing(Inbox()) as inbox:
        add_notifier(bare.api, inbox.url, events=["Deployed", "Failed"])
        with stage.service("notifier", bare) as process:
            await wait_until(process, "told", lambda: inbox.taken)
            assert inbox.taken[0].body["counts"]["Deployed"] >= len(names)
            stage.record("notifier", "holdfast", {"peak MiB": (peak := mebibytes(process.pid))})
    return [Target("notifier beside 10,000 Components", peak, 100, "MiB")]
