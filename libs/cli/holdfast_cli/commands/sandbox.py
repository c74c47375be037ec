"""Run a local control plane with the CRDs and all services, until Ctrl-C."""

import argparse
import contextlib
import shlex
import time

from holdfast_cli.local import local_cluster, plain_console
from holdfast_sandbox.programs import find_program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    console = plain_console()
    with local_cluster(console, controller_manager=True, renderers=True) as cluster:
        kubectl = find_program("kubectl")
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
        with contextlib.suppress(KeyboardInterrupt):
            console.print("\nNo kubelet runs, so no Pod starts. Ctrl-C stops and removes it all.")
            running = dict(cluster.services)
            while True:
                for process in cluster.plane.processes.values():
                    process.require_running()
                # Stopping a service is an experiment, and no reason to throw the cluster away.
                for name in [n for n, each in running.items() if each.exit_status is not None]:
                    console.print(f"{name} exited with status {running.pop(name).exit_status}.")
                time.sleep(0.5)
    return 0
