"""What a chapter acts with: kubectl, and waiting for what should follow."""

import contextlib
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from rich.console import Console

from holdfast_cli.errors import CommandError
from holdfast_cli.local import Cluster
from holdfast_common.kube.objects import Json
from holdfast_sandbox.errors import SandboxError


class Stage:
    """Runs and prints the demo's commands, and checks what follows from them."""

    def __init__(self, cluster: Cluster, console: Console, patience: float = 30.0) -> None:
        self.cluster = cluster
        self.namespace = "default"
        self._console = console
        self._patience = patience
        self._steps = 0

    def chapter(self, title: str, namespace: str) -> None:
        self._console.print()
        self._console.rule(title, align="left")
        self.cluster.plane.kubectl("create", "namespace", namespace)
        self.namespace = namespace
        self._steps = 0

    @contextlib.contextmanager
    def running_workloads(self) -> Iterator[None]:
        """Run Pods in this chapter's namespace. Other chapters report on workloads themselves."""
        from holdfast_sandbox.workloads import start_workloads  # it needs the extra `sandbox`

        plane = self.cluster.plane
        started = start_workloads(plane, self.namespace)
        try:
            yield
        finally:
            for process in started:
                plane.stop(process)

    def step(self, text: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {text}", style="bold")

    def run(self, *arguments: str, stdin: str = "") -> None:
        """Run kubectl, and show the command and its output."""
        self.show(["kubectl", *arguments], self.kubectl(*arguments, stdin=stdin))

    def refused(self, *arguments: str, mentioning: str) -> None:
        """Run kubectl, and show how the API server refuses."""
        try:
            answer = self.cluster.plane.kubectl(*arguments)
        except SandboxError as error:
            answer = str(error).partition(" failed: ")[2]
        self.show(["kubectl", *arguments], answer)
        if mentioning not in answer:
            raise CommandError(f"step {self._steps} did not happen: no word of {mentioning}")

    def holdfast(self, *arguments: str, mentioning: str) -> None:
        """Run one of Holdfast's own subcommands, and show the command and its output."""
        where = f"--kubeconfig={self.cluster.plane.kubeconfig}", f"--namespace={self.namespace}"
        command = [sys.executable, "-m", "holdfast_cli", *arguments, *where]
        done = subprocess.run(command, capture_output=True, text=True, env=self.cluster.environment)
        self.show(["holdfast", *arguments], done.stdout + done.stderr)
        if mentioning not in done.stdout:
            raise CommandError(f"step {self._steps} did not happen: no word of {mentioning}")

    def show(self, command: list[str], output: str) -> None:
        self._console.print(f"   $ {shlex.join(command)}", style="cyan")
        for line in output.splitlines():
            self._console.print(f"     {line}", style="dim")

    def apply(self, *objects: Json) -> None:
        self.run("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def report_status(self, what: str, status: Json) -> None:
        """Write an object's status in place of its controller, which does not run here."""
        command = ["patch", what, "--subresource=status", "--type=merge"]
        output = self.kubectl(*command, f"--patch={json.dumps({'status': status})}")
        self.show(["kubectl", *command, "--patch=..."], output)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return self.cluster.plane.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def get(self, *what: str) -> Any:
        return json.loads(self.kubectl("get", *what, "--ignore-not-found", "-o=json") or "null")

    def life(self, what: str) -> str:
        """Describe an object's state in a few words."""
        obj = self.get(what)
        if obj is None:
            return "gone"
        state = "terminating" if "deletionTimestamp" in obj["metadata"] else "present"
        finalizers = ", ".join(obj["metadata"].get("finalizers", ()))
        return f"{state}, held by {finalizers}" if finalizers else f"{state}, no finalizer"

    def expect_life(self, what: str, wanted: str) -> None:
        self.expect(what, lambda: self.life(what), lambda seen: seen == wanted)

    def expect_event(self, name: str, reason: str, mentioning: str = "") -> None:
        def messages() -> str:
            selector = f"--field-selector=involvedObject.name={name},reason={reason}"
            events = (self.get("events", selector) or {}).get("items", ())
            return "; ".join(event["message"] for event in events)

        self.expect(f"Event {reason}", messages, lambda seen: bool(seen) and mentioning in seen)

    def expect_metric(self, service: str, name: str, wanted: float) -> None:
        process = self.cluster.services[service]
        self.expect(name, lambda: f"{process.metric(name):g}", lambda seen: float(seen) == wanted)

    def expect(self, what: str, observe: Callable[[], str], holds: Callable[[str], bool]) -> None:
        """Print what `observe` sees as soon as it is as expected; fail the demo if it never is."""
        deadline = time.monotonic() + self._patience
        while not holds(seen := observe()):
            self.cluster.require_running()
            if time.monotonic() > deadline:
                raise CommandError(
                    f"step {self._steps} did not happen within {self._patience:g}s. "
                    f"{what}: {seen or 'none'}"
                )
            time.sleep(0.1)
        self._console.print(f"   ok {what}: {seen}", style="green")
