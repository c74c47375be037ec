"""Running a Manager on an event loop of its own, so that plain and async tests can both use it."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from holdfast_common import ControllerManagerConfiguration, Manager
from holdfast_common.config.fields import DISABLED
from holdfast_sandbox import http
from holdfast_sandbox.processes import free_ports

#: Seconds for becoming ready, and for stopping once `gracefulShutDown` is over.
PATIENCE = 30.0


@contextlib.contextmanager
def running(manager: Manager[Any], kubeconfig: Path) -> Iterator[None]:
    """Run the manager in a thread, and enter once it is ready. Its errors are raised here."""
    (port,) = free_ports(1)
    manager.config = _for_tests(manager.config, kubeconfig, port)
    loop = asyncio.new_event_loop()
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(manager.run())
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    # A daemon, so that a reconcile that blocks for ever cannot keep pytest from exiting.
    threading.Thread(target=run, name=manager.name, daemon=True).start()
    try:
        _wait_until_ready(manager, port, ended)
        yield
    finally:
        with contextlib.suppress(RuntimeError):  # the loop is closed if the manager has ended
            loop.call_soon_threadsafe(manager.stop)
        patience = max(manager.config.graceful_shut_down, 0) + PATIENCE
        if not concurrent.futures.wait([ended], patience).done:
            pytest.fail(f"{manager.name} did not stop within {patience:.0f}s", pytrace=False)
        ended.result()


def _for_tests(
    config: ControllerManagerConfiguration, kubeconfig: Path, probe_port: int
) -> ControllerManagerConfiguration:
    """Copy the configuration so that it reaches only the test's cluster, whatever it said."""
    probes = {"health_probe_bind_address": f"127.0.0.1:{probe_port}"}
    changes = {
        "kubeconfig": str(kubeconfig),
        "context": "",
        "leader_election": config.leader_election.model_copy(update={"leader_elect": False}),
        "health": config.health.model_copy(update=probes),
        "metrics_bind_address": DISABLED,
        "host": "127.0.0.1",
    }
    return config.model_copy(update=changes)


def _wait_until_ready(
    manager: Manager[Any], port: int, ended: concurrent.futures.Future[None]
) -> None:
    ready = "/" + manager.config.health.readiness_endpoint_name.lstrip("/")
    deadline = time.monotonic() + PATIENCE
    while http.get(port, ready)[0] != 200:
        if concurrent.futures.wait([ended], 0.02).done:
            ended.result()
            pytest.fail(f"{manager.name} stopped before it was ready", pytrace=False)
        if time.monotonic() > deadline:
            why = http.get(port, f"{ready}/informers")[1].strip()
            pytest.fail(f"{manager.name} is not ready after {PATIENCE:.0f}s: {why}", pytrace=False)
