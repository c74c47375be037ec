"""Run a local control plane with the CRDs and all services, until Ctrl-C."""

import argparse
import contextlib
import re
import shlex
import sys
import time

from rich.console import Console

from holdfast_cli.catalog import chart_files
from holdfast_cli.demo.examples import examples
from holdfast_cli.demo.stage import Stage
from holdfast_cli.local import Cluster, local_cluster
from holdfast_cli.terminal import plain_console
from holdfast_inspect.services import NOTIFIER
from holdfast_sandbox.pod_status import FAILING, NEVER_READY
from holdfast_sandbox.processes import Process
from holdfast_sandbox.programs import find_program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prometheus", action="store_true", help="also run Prometheus, with the alert rules"
    )
    parser.add_argument(
        "--examples", action="store_true", help="fill it with a small estate in every state"
    )


def run(arguments: argparse.Namespace) -> int:
    console = plain_console()
    with (
        local_cluster(console, workloads=True, renderers=True) as cluster,
        contextlib.ExitStack() as stack,
    ):
        if arguments.examples:
            with console.status("Deploying the examples"):
                stack.enter_context(examples(Stage(cluster, Console(quiet=True), patience=120)))
        address = _start_console(cluster, stack)
        kubectl = find_program("kubectl")
        if arguments.prometheus:
            console.print(f"Prometheus is up at http://127.0.0.1:{_start_prometheus(cluster)}")
        console.print(f"\nThe console is at {address}", style="bold")
        console.print("\nIn another terminal:\n")
        console.print(
            f"export KUBECONFIG={shlex.quote(str(cluster.plane.kubeconfig))}", style="bold"
        )
        console.print(f'export PATH={shlex.quote(str(kubectl.parent))}:"$PATH"', style="bold")
        console.print(f"\nkubectl is {kubectl}")
        for name, service in cluster.services.items():
            console.print(
                f"{name}: log {service.log}, "
                f"http://127.0.0.1:{service.port('metrics')}/metrics, "
                f"http://127.0.0.1:{service.port('probes')}/healthz"
            )
        receiver = cluster.services[NOTIFIER].port("receiver")
        console.print(f"Pushes go to http://127.0.0.1:{receiver}/push/NAMESPACE/SECRET")
        with contextlib.suppress(KeyboardInterrupt):
            console.print(
                "\nPods are reported ready, but no container runs. "
                f"The image tags :{NEVER_READY} and :{FAILING} make one hang or fail."
            )
            console.print("Ctrl-C stops and removes it all.")
            running = dict(cluster.services)
            while True:
                for process in cluster.plane.processes.values():
                    process.require_running()
                # Stopping a service is an experiment, and no reason to throw the cluster away.
                for name in [
                    n for n, process in running.items() if process.exit_status is not None
                ]:
                    console.print(f"{name} exited with status {running.pop(name).exit_status}.")
                time.sleep(0.5)
    return 0


def _start_console(cluster: Cluster, stack: contextlib.ExitStack) -> str:
    """Run `holdfast ui` until the stack is closed, and return its URL."""
    plane = cluster.plane
    command = [
        sys.executable,
        "-m",
        "holdfast_cli",
        "ui",
        "--no-browser",
        f"--kubeconfig={plane.kubeconfig}",
    ]
    process = Process(command, plane.folder / "console.log", cluster.environment)
    stack.callback(process.stop)
    return process.wait_for("serving", lambda: re.search(r"http://\S+(?=\n)", process.output()))[0]


def _start_prometheus(cluster: Cluster) -> int:
    from holdfast_sandbox.prometheus import Prometheus  # needs the extra

    jobs = {
        f"holdfast-{name}": process.port("metrics") for name, process in cluster.services.items()
    }
    prometheus = Prometheus(
        cluster.plane.folder / "prometheus", jobs, [chart_files() / "alerts.yaml"]
    )
    cluster.plane.processes["prometheus"] = prometheus  # so that it ends with the others
    prometheus.wait_until_ready()
    return prometheus.port
