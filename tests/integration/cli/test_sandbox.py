"""`holdfast demo` and `holdfast sandbox`, as processes."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

from holdfast_cli.demo import component_gc
from holdfast_cli.demo.stage import Stage
from holdfast_cli.errors import CommandError
from holdfast_cli.local import Cluster
from holdfast_inspect.services import SERVICES
from holdfast_sandbox import http
from holdfast_sandbox.programs import cache_folder
from holdfast_sandbox.services import installed
from tests.support.browser import Entered
from tests.support.launcher import wait_exit
from tests.support.waiting import PATIENCE, eventually


def processes_in(folder):
    """The ids of processes whose command line mentions the folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if str(folder).encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


@pytest.fixture
def holdfast(launch, scratch, tmp_path):
    def run(*arguments, **env):
        own = {"TMPDIR": scratch, "HOME": tmp_path / "home", "HOLDFAST_CACHE_DIR": cache_folder()}
        env = {"KUBEBUILDER_ASSETS": os.environ.get("KUBEBUILDER_ASSETS", ""), **own, **env}
        return launch.run([installed("holdfast"), *arguments], {k: str(v) for k, v in env.items()})

    return run


@pytest.mark.timeout(300)
def test_the_demo_tells_its_story_and_leaves_nothing(holdfast, scratch, tmp_path):
    demo = holdfast("demo")
    eventually(lambda: demo.exit_status is not None, timeout=280)
    assert demo.exit_status == 0
    for name in SERVICES:
        assert f"\n{name}: " in demo.output()
    assert "ok comp/shop: gone" in demo.output()
    assert "ok the Component: Error (RolledBack)" in demo.output()
    assert "ok the greeting: good morning" in demo.output()
    assert not processes_in(scratch) and not list(scratch.iterdir())
    assert not (tmp_path / "home").exists()


def test_the_demo_fails_when_a_step_does_not_happen(plane):
    stage = Stage(Cluster(plane, services={}), Console(quiet=True), patience=0.5)
    with pytest.raises(CommandError, match=r"step 1 did not happen.*present, no finalizer"):
        component_gc.tell(stage)


def test_the_sandbox_serves_until_ctrl_c(holdfast, scratch):
    sandbox = holdfast("sandbox", "--prometheus")
    sandbox.wait_for("up", lambda: "Ctrl-C" in sandbox.output())
    port = int(re.search(r"Prometheus is up at .*:(\d+)", sandbox.output())[1])
    assert "HoldfastNoLeader" in http.get(port, "/api/v1/rules")[1]
    kubeconfig = re.search(r"^export KUBECONFIG=(.*)", sandbox.output(), re.M)[1]
    kubectl = re.search(r"^kubectl is (.*)", sandbox.output(), re.M)[1]
    command = [
        kubectl,
        f"--kubeconfig={kubeconfig}",
        f"--cache-dir={scratch.parent}",
        "get",
        "leases",
    ]
    eventually(
        lambda: all(
            f"holdfast-{name}" in subprocess.getoutput(" ".join(command)) for name in SERVICES
        )
    )
    for arguments in ("create deployment web --image=web", "rollout status deployment/web"):
        subprocess.run([*command[:3], *arguments.split()], check=True, timeout=PATIENCE)
    sandbox.send(signal.SIGINT)
    assert wait_exit(sandbox) == 0
    assert not processes_in(scratch) and not list(scratch.iterdir())


@pytest.mark.timeout(300)
def test_the_examples_give_the_console_something_in_every_state(holdfast):
    sandbox = holdfast("sandbox", "--examples")
    eventually(lambda: "Ctrl-C" in sandbox.output() or sandbox.exit_status, timeout=280)
    client = Entered(re.search(r"The console is at (\S+)", sandbox.output())[1])
    states = "Ready", "Timed out", "Halted", "Rolled back", "Awaiting approval", "Held", "Suspended"
    eventually(lambda: all(f"{s}</span>".encode() in client.ask("GET", "/").data for s in states))
    assert b"Delete gateway-preview?" in client.ask("GET", "/sets/platform/gateway/prune").data
    assert b"wiki" in client.ask("GET", "/deleted").data
    sandbox.send(signal.SIGINT)
    assert wait_exit(sandbox) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_start_leaves_no_process(holdfast, scratch, number):
    sandbox = holdfast("sandbox")
    eventually(lambda: len(processes_in(scratch)) >= 2)
    sandbox.send(number)
    assert wait_exit(sandbox) != 0
    eventually(lambda: not processes_in(scratch))
    assert "Traceback" not in sandbox.output()


def test_a_program_that_fails_is_quoted_and_the_others_are_stopped(holdfast, scratch, tmp_path):
    broken = tmp_path / "kube-apiserver"
    broken.write_text("#!/bin/sh\necho out of order\nexit 3\n")
    broken.chmod(0o755)
    demo = holdfast("demo", KUBEBUILDER_ASSETS=tmp_path)
    assert wait_exit(demo) == 1
    assert "kube-apiserver exited with status 3. Its last output:\nout of order" in demo.output()
    assert not processes_in(scratch) and not list(scratch.iterdir())
