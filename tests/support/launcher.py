"""Starting services as real processes."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from holdfast_inspect.services import SERVICES
from holdfast_sandbox.services import FREE_PORTS, ServiceProcess, installed
from tests.support.forked import ForkedService
from tests.support.waiting import eventually

QUICK_LEASE = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"}
#: Variables that a forked service would see too late.
_READ_ON_IMPORT = "PYTHON", "SSL_", "LANG", "LC_", "TZ"

_AS_A_POD = """
import importlib, pathlib, sys
sys.modules["kubernetes_asyncio"] = None  # a Pod must not import it, so that fails
from holdfast_common.kube import credentials
service = importlib.import_module(sys.argv.pop(1))
credentials.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
sys.exit(service.main())
"""


def as_a_pod(name, account):
    """The command of a service that finds its service account's files in this folder."""
    return [sys.executable, "-P", "-c", _AS_A_POD, _module_of(name), str(account)]


def _module_of(name):
    return f"holdfast_{name.replace('-', '_')}.service"


class MeasuredProcess(ServiceProcess):
    """Saves its coverage data before it is killed, through `measured/sitecustomize.py`."""

    def send(self, number):
        if number == signal.SIGKILL:
            self.kill()
        else:
            super().send(number)

    def kill(self):
        super().send(signal.SIGUSR1)
        super().send(signal.SIGCONT)  # a test may have stopped it
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(10)
        super().kill()


class Launcher:
    def __init__(self, plane, namespace, folder, token=None, *, forks=False):
        """`token` is that of a service which runs as in a Pod; by default the administrator's."""
        self.started = []
        self._plane = plane
        self._namespace = namespace
        self._folder = folder
        self._token = token
        self._forks = forks and not os.environ.get("MEASURE_SERVICES")

    def __call__(
        self, name, *flags, config=None, via=None, ready=True, elect=False, env=None, program=None
    ):
        """By default it is limited to the test's namespace, and runs without a Lease."""
        service = SERVICES[name]
        stem = self._folder / f"{name}-{len(self.started)}"
        header = {
            "apiVersion": "config.holdfast.dev/v1alpha1",
            "kind": service.config_type.__name__,
        }
        stem.with_suffix(".yaml").write_text(yaml.safe_dump(header | (config or {})))
        flags = [
            f"--config={stem.with_suffix('.yaml')}",
            f"--namespace={self._namespace}",
            f"--leader-elect={elect}",
            f"--leader-election-namespace={self._namespace}",
            *FREE_PORTS,
            *["--receiver-bind-address=127.0.0.1:0"] * (name == "notifier"),
            *flags,
        ]
        if program or isinstance(via, Path):
            kubeconfig = getattr(via, "kubeconfig", via) or self._plane.kubeconfig
            start = [*(program or [installed(service.program)]), f"--kubeconfig={kubeconfig}"]
            process = self.run([*start, *flags], env)
        else:
            process = self._run_as_in_a_pod(name, flags, via or self._plane, env or {})
        process.name = service.program
        if ready:
            process.wait_until_ready()
        return process

    def _run_as_in_a_pod(self, name, flags, server, env):
        """With a service account's files, as in production. That also starts sooner."""
        (account := self._folder / "account").mkdir(exist_ok=True)
        if not (account / "token").exists():
            (account / "token").write_text(self._token or self._plane.token)
            (account / "ca.crt").write_bytes(self._plane.authority.pem)
        address = urlsplit(server.url)
        variables = {
            "KUBERNETES_SERVICE_HOST": address.hostname,
            "KUBERNETES_SERVICE_PORT": str(address.port),
        }
        if not self._forks or any(each.startswith(_READ_ON_IMPORT) for each in env):
            return self.run([*as_a_pod(name, account), *flags], variables | env)
        process = ForkedService(_module_of(name), account, flags, self._next_log(), variables | env)
        self.started.append(process)
        return process

    def _next_log(self):
        return self._folder / f"{len(self.started)}.log"

    def run(self, command, env=None):
        kind = MeasuredProcess if os.environ.get("MEASURE_SERVICES") else ServiceProcess
        process = kind(command, self._next_log(), env)
        self.started.append(process)
        return process

    def close(self):
        for process in self.started:
            process.kill()
            print(f"--- {process.name}\n{process.output()[-20_000:]}")
        for process in self.started:  # a service recovers from a bug, so a test could miss it
            assert "Traceback" not in process.output()


def wait_logged(process, message, **fields):
    return eventually(
        lambda: [each for each in process.logged(message) if fields.items() <= each.items()],
        f"{process.name} logs {message!r} {fields or ''}",
    )[0]


def wait_metric(process, name, wanted, /, **labels):
    eventually(lambda: process.metric(name, **labels) == wanted, f"{name} is {wanted}")


def wait_exit(process):
    eventually(lambda: process.exit_status is not None, f"{process.name} exits")
    return process.exit_status


def wait_unhealthy(process, mentioning):
    def answer():
        status, text = process.probe("/healthz/iteration")
        return status == 500 and mentioning in text and text

    return eventually(answer, f"the iteration check mentions {mentioning!r}")


def wait_healthy(process):
    eventually(lambda: process.probe("/healthz") == (200, "ok"), f"{process.name} is healthy")
