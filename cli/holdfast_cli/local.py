"""The sandbox with Holdfast's CRDs and services on it."""

import contextlib
import importlib.util
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import yaml
from rich.console import Console

from holdfast_cli.admission import guard_policy, webhook_configuration
from holdfast_cli.catalog import crd_manifests
from holdfast_cli.errors import CommandError
from holdfast_inspect.services import BIN, NOTIFIER, PROTECTION, RECONCILER, SERVICES
from holdfast_sandbox.programs import find_program, no_builds

if TYPE_CHECKING:
    from holdfast_sandbox.control_plane import ControlPlane
    from holdfast_sandbox.services import ServiceProcess


@dataclass(frozen=True)
class Cluster:
    """A running sandbox: its control plane and the services' processes."""

    plane: "ControlPlane"
    services: dict[str, "ServiceProcess"]

    environment: dict[str, str] | None = None

    def require_running(self) -> None:
        for process in (*self.plane.processes.values(), *self.services.values()):
            process.require_running()


@contextlib.contextmanager
def local_cluster(
    console: Console, *, workloads: bool = False, renderers: bool = False
) -> Iterator[Cluster]:
    if sys.platform == "win32":
        raise no_builds("kube-apiserver")
    if not all(map(importlib.util.find_spec, ("rattler", "cryptography"))):
        raise CommandError(
            "this needs the extra 'sandbox': in a checkout, run pip install '.[sandbox]'"
        )
    from holdfast_sandbox.control_plane import ControlPlane, clean_environment
    from holdfast_sandbox.services import FREE_PORTS, ServiceProcess, installed
    from holdfast_sandbox.workloads import start_workloads

    with _interruptible_once(), contextlib.ExitStack() as stack:
        for program in ("etcd", "kube-apiserver", "kubectl"):
            find_program(program)
        programs = renderer_variables() if renderers else _git_variable()
        began = time.monotonic()
        with console.status("Starting etcd and kube-apiserver"):
            plane = stack.enter_context(ControlPlane())
            plane.install_crds(crd_manifests())
            if workloads:
                start_workloads(plane)
        services = {}
        with console.status("Starting the services"):
            plane.authority.issue(certificates := plane.folder / "webhooks")
            listener = {
                "HOLDFAST_HOST": "127.0.0.1",
                "HOLDFAST_PORT": "0",
                "HOLDFAST_CERT_DIR": str(certificates),
            }
            registration = "HOLDFAST_PROTECTION_RULES__WEBHOOK_CONFIGURATION"
            variables = {
                RECONCILER: {**programs, "HOLDFAST_WORK_DIR": str(plane.folder)},
                PROTECTION: {**listener, registration: f"holdfast-{PROTECTION}"},
                BIN: {**listener, "HOLDFAST_SERVE_WEBHOOK": "true"},
                NOTIFIER: {
                    "HOLDFAST_RECEIVER_BIND_ADDRESS": "127.0.0.1:0",
                    "HOLDFAST_CLUSTER_NAME": "sandbox",
                },
            }
            for name, service in SERVICES.items():
                command = [str(installed(service.program)), f"--kubeconfig={plane.kubeconfig}"]
                log = plane.folder / f"{name}.log"
                services[name] = ServiceProcess([*command, *FREE_PORTS], log, variables.get(name))
                stack.callback(services[name].stop)
            webhooks = [
                webhook_configuration(name, services[name].port("webhook"), plane.authority.pem)
                for name in (PROTECTION, BIN)
            ]
            plane.kubectl("create", "-f-", stdin=yaml.safe_dump_all([*webhooks, *guard_policy()]))
            for process in services.values():
                process.wait_until_ready()
        console.print(
            f"kube-apiserver is up at {plane.url}, with {', '.join(services)} "
            f"({time.monotonic() - began:.0f}s)."
        )
        yield Cluster(plane, services, clean_environment())


def renderer_variables() -> dict[str, str]:
    """Return the variables that give the reconciler the sandbox's helm, kustomize, sops and git."""
    names = "helm", "kustomize", "sops"
    renderers = {f"HOLDFAST_RENDERING__{name.upper()}": str(find_program(name)) for name in names}
    return renderers | _git_variable()


def _git_variable() -> dict[str, str]:
    return {"HOLDFAST_ARTIFACTS__GIT": str(find_program("git"))}


@contextlib.contextmanager
def _interruptible_once() -> Iterator[None]:
    """Treat any request to stop as Ctrl-C, and keep a second from cutting the clean-up short."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    def interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Repeat an interrupt that Python drops, as it does in a fork's hooks and in finalizers."""
        if dropped.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGINT, interrupt)
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            report(dropped)

    report, sys.unraisablehook = sys.unraisablehook, interrupt_again
    before = [signal.signal(number, interrupt) for number in numbers]
    try:
        yield
    finally:
        sys.unraisablehook = report
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
