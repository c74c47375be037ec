"""The pool of worker processes, with jobs that need no cluster and no other program."""

import asyncio
import os
import re
import subprocess
import sys

import psutil
import pytest

from holdfast_common.kube.errors import Forbidden
from holdfast_component_reconciler.errors import ComponentError, OverBudget
from holdfast_component_reconciler.render.yaml.values import Layer, read_layers
from holdfast_component_reconciler.settings import Rendering
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workers.process import ask
from holdfast_component_reconciler.workers.programs import Programs
from tests.support.waiting import until


@pytest.fixture
async def pool():
    made = []

    def make(**limits):
        made.append(Workers(Programs(Rendering(**limits))))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.mark.parametrize(
    ("limits", "job", "complaint"),
    [
        (
            {"timeout": "1s"},
            (re.match, "(a|aa)*b", "a" * 99),
            "it did not finish within 1s (rendering.timeout)",
        ),
        (
            {"maxMemory": "128Mi"},
            (bytearray, 1 << 30),
            "it needs more than 128 MiB (rendering.maxMemory)",
        ),
    ],
)
async def test_a_worker_is_reused_until_a_job_passes_a_limit(pool, limits, job, complaint):
    workers = pool(**limits)
    first = await workers.run("it", os.getpid)
    assert await workers.run("it", os.getpid) == first
    with pytest.raises(OverBudget, match=re.escape(complaint)):
        await workers.run("it", *job)
    assert await workers.run("it", os.getpid) != first
    await until(lambda: not psutil.pid_exists(first))


async def test_a_worker_that_dies_fails_only_its_job(pool):
    workers = pool(maxProcesses=1)
    with pytest.raises(ComponentError, match="a worker process ended with status 3"):
        await workers.run("it", os._exit, 3)
    assert await workers.run("it", len, "ab") == 2


async def test_errors_keep_their_kind_and_a_crash_quotes_nothing(pool):
    async def refuse():
        raise Forbidden(403, "no")

    workers = pool()
    with pytest.raises(Forbidden, match=r"^no \(HTTP 403\)$") as refused:
        await workers.run("it", ask, answer=refuse)
    assert refused.value.code == 403
    with pytest.raises(RuntimeError, match="ValueError at") as crash:
        await workers.run("it", int, "hunter2")
    assert "hunter2" not in str(crash.value)


async def test_a_job_that_waits_for_a_cluster_lends_its_worker_and_spends_no_time(pool):
    workers, asked, answered = pool(maxProcesses=1, timeout="400ms"), [], asyncio.Event()

    async def answer(question):
        asked.append(question)
        await answered.wait()
        return "yes"

    waiting = asyncio.create_task(workers.run("it", ask, "there?", answer=answer))
    await until(lambda: asked)
    assert await workers.run("it", len, "ab") == 2
    answered.set()
    assert await waiting == "yes"


async def test_a_job_that_starts_again_has_all_its_time_and_none_of_its_files(pool, tmp_path):
    workers, asked, answered = pool(maxProcesses=1, timeout="2s"), [], asyncio.Event()
    job = f"""
import pathlib, time
from holdfast_component_reconciler.render.runner import Runner
from holdfast_component_reconciler.workers.process import ask
(Runner(pathlib.Path({str(tmp_path)!r}), 0).folder / "subchart").mkdir()
time.sleep(1.01)
ask()
"""

    async def answer():
        asked.append(True)
        await answered.wait()

    waiting = asyncio.create_task(workers.run("it", exec, job, {}, answer=answer))
    await until(lambda: asked or waiting.done())
    await workers.run("it", len, "ab")
    answered.set()
    await waiting
    assert len(asked) == 2


async def test_the_limit_on_aliases_holds_for_all_files_of_a_job_and_for_no_other_job(pool):
    text = "a: &a [" + "1," * 999 + "]\nb: [" + "*a," * 600 + "]"
    layer, workers = Layer("values", text.encode(), "", False), pool()
    with pytest.raises(ComponentError, match="aliases repeat more than the limit"):
        await workers.run("it", read_layers, [layer, layer])
    assert len((await workers.run("it", read_layers, [layer]))[0]["b"]) == 600


def test_a_worker_loads_none_of_the_large_libraries():
    script = (
        "import sys, holdfast_component_reconciler.render.job, "
        "holdfast_component_reconciler.sources.blueprint_files; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"aiohttp", "asyncio", "pydantic", "structlog"}.isdisjoint(loaded)
