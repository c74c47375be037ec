"""How soon the console shows a large estate, a large Component and a change, in a real browser."""

import asyncio
import contextlib
import time

from tests.benchmarks.notifying import add_copies
from tests.benchmarks.stage import Target, mebibytes
from tests.support.browser import Browser, start_console
from tests.support.deployed import COMPONENT, Deployer, config_map
from tests.support.launcher import Launcher

_WHAT = {
    "overview s": "The console: the overview of 10,000 Components",
    "search s": "The console: a search in them",
    "component s": "The console: a Component of 2,000 objects",
    "change s": "The console: a change shows",
}


async def console(stage):
    """A page's time ends when the browser has loaded it, and it has the expected text."""
    bare, size = await stage.namespace(), stage.sized(2000)
    Deployer(bare.api).deploy(*(config_map(f"large{at}") for at in range(size)), name="large")
    async with bare.watching(COMPONENT) as seen:
        with stage.service("component-reconciler", bare):
            await seen.all("ready", 1)
    names = await add_copies(stage, bare)
    await asyncio.to_thread(_look, stage, bare.api, len(names), size)
    return [
        Target(what, stage.median("console", "holdfast", name), 1, "s")
        for name, what in _WHAT.items()
    ]


def _look(stage, api, count, size):
    def timed(step, *texts):
        began = time.monotonic()
        step()
        browser.wait_text(*texts)
        return time.monotonic() - began

    def failing(turn):
        ready = api.get(COMPONENT, "real")["status"]["conditions"][0]
        status = {"state": "Error", "conditions": [ready | {"message": f"fault number {turn}"}]}
        return lambda: api.patch(COMPONENT, f"app{turn}", {"status": status}, "status")

    folder = stage.new_folder("console")
    with (
        contextlib.closing(Launcher(stage.plane, api.namespace, folder)) as launch,
        contextlib.closing(Browser(folder)) as browser,
    ):
        process = start_console(launch, stage.plane.kubeconfig, "-n", api.namespace)
        first = timed(lambda: browser.enter(process.url), f"of {count + 2:,}")
        for turn in range(stage.runs):
            large = f"components/{api.namespace}/large"
            figures = {
                "component s": timed(lambda path=large: browser.open(path), f"of {size:,}"),
                "search s": timed(lambda: browser.open(f"?q=app{count - 1}"), "1 found"),
                "overview s": timed(lambda: browser.open(""), f"of {count + 2:,}"),
                "change s": timed(failing(turn), f"ault number {turn}"),
            }
            figures |= {"first list s": first, "peak MiB": mebibytes(process.pid)}
            stage.record("console", "holdfast", figures)
