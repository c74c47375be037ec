"""Charts from a Helm repository: installing them, and restarting beside them."""

import asyncio
import contextlib
import time

from tests.benchmarks.bare import for_each
from tests.benchmarks.deploying import objects_of, until_ready
from tests.benchmarks.stage import Target, cpu_with_children, reconciles, writes_to
from tests.support.charts import ChartServer, write_index
from tests.support.deployed import COMPONENT, chart, files_of
from tests.support.launcher import wait_logged
from tests.support.pulling import run


@contextlib.contextmanager
def _repository(stage, objects):
    """The URL of one with the chart `app`."""
    home = stage.new_folder("charts")
    for path, text in chart(files_of(*objects_of("{{ .Release.Name }}", objects))).items():
        (file := home / "app" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    run("helm", "package", "app", "--destination=charts", home=home)
    write_index(home)
    with contextlib.closing(ChartServer(home)) as server:
        yield server.repository


async def _with_components(stage, repository, count):
    bare = await stage.namespace()
    spec = {"sourceRef": {"helm": {"repository": repository, "chart": "app"}}}
    await for_each(range(count), lambda at: bare.create(COMPONENT, f"app{at}", spec))
    return bare


async def install(stage):
    count = stage.sized(100)
    with _repository(stage, 10) as repository:
        for turn in range(stage.runs):
            stage.announce(f"installing charts, run {turn + 1}")
            where, began = (await stage.namespace()).namespace, time.monotonic()
            for at in range(count):
                await asyncio.to_thread(
                    run,
                    *("helm", "install", f"app{at}", "app", f"--repo={repository}"),
                    *(f"--namespace={where}", f"--kubeconfig={stage.plane.kubeconfig}"),
                    home=stage.folder,
                )
            stage.record("install", "helm", {"wall s": time.monotonic() - began})
            bare = await _with_components(stage, repository, count)
            stage.record("install", "holdfast", await until_ready(stage, bare, count, 10))
    ratio = stage.ratio("install", "helm", "wall s")
    return [Target("100 Helm Components: wall time", ratio, 0.4, "x helm install")]


async def restart(stage):
    count = stage.sized(1000)
    with _repository(stage, 4) as repository:
        for turn in range(stage.runs):
            stage.announce(f"restarting beside charts, run {turn + 1}")
            bare = await _with_components(stage, repository, count)
            first = await until_ready(stage, bare, count, 4)
            stage.record("restart", "deploying", first)
            stage.record("restart", "holdfast", await _restart(stage, bare, count))

    def most(figure):
        return max(each[figure] for each in stage.results["restart"]["holdfast"])

    title = "Restart beside 1,000 charts"
    return [
        Target(f"{title}: helm", most("helm runs"), 0, "runs"),
        Target(f"{title}: dependents", most("writes"), 0, "writes"),
        Target(f"{title}: CPU", stage.ratio("restart", "deploying", "all cpu s"), 0.1, "x deploy"),
    ]


async def _restart(stage, bare, count):
    """Until every Component has been reconciled again."""
    before = writes_to(bare, lambda resource: resource == "configmaps")
    with stage.service("component-reconciler", bare) as process:
        await asyncio.to_thread(wait_logged, process, "starting workers")
        while reconciles(process) < count:  # noqa: ASYNC110
            await asyncio.sleep(1)  # each look costs the service some CPU
        return {
            "all cpu s": cpu_with_children(process),
            "helm runs": process.metric("holdfast_program_runs_total", program="helm"),
            "writes": writes_to(bare, lambda resource: resource == "configmaps") - before,
        }
