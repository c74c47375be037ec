"""Two replicas of each service, restarted as a kubelet would."""

import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from holdfast_cli.local import renderer_variables
from tests.chaos.history import HOME, NAMESPACE
from tests.support.launcher import QUICK_LEASE, Launcher
from tests.support.solar import GROUP

RENEW_DEADLINE = float(QUICK_LEASE["renewDeadline"].removesuffix("s"))
LEASE_DURATION = float(QUICK_LEASE["leaseDuration"].removesuffix("s"))
#: The two kinds whose served versions the workload changes, by the service that counts them.
MOVING = {"component-gc": "componentversions", "registry-protection": "targets"}
_EVERYWHERE = "component-reconciler", "recycle-bin", "notifier"
VERSIONS = "v2", "v1alpha1"
_ROOT = Path(__file__).parents[2]
_EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@dataclass
class Replica:
    """One process. Its token tells its requests from all others."""

    service: str
    token: str
    process: object
    ended_at: float | None = None
    resumed_at: list = field(default_factory=list)
    resume_due: float | None = None

    @property
    def has_led(self):
        return "became the leader" in self.process.output()


class Fleet:
    def __init__(self, api, proxy, folder, services, mutant):
        self.replicas, self.services = [], services
        self._api, self._proxy, self._folder, self._mutant = api, proxy, folder, mutant
        api.token_with("replica", _EVERYTHING)
        self._tokens = []

    @property
    def running(self):
        return [each for each in self.replicas if each.ended_at is None]

    def tend(self):
        now = time.monotonic()
        for replica in self.running:
            if replica.resume_due and now >= replica.resume_due:
                replica.resumed_at.append(now)
                replica.resume_due = None
                replica.process.send(signal.SIGCONT)
            if replica.process.exit_status is not None:
                replica.ended_at = now
        for service in self.services:
            if sum(each.service == service for each in self.running) < 2:
                self._start(service)

    def tend_until_led(self):
        self.tend()
        return all(map(self.leader, self.services))

    @property
    def is_mostly_down(self):
        return 2 * sum(not self.leader(each) for each in self.services) > len(self.services)

    def stock_tokens(self, count):
        """Beforehand, since replicas also start while the API server is down."""
        self._tokens += [self._api.token_of("replica") for _ in range(count)]

    def leader(self, service):
        """A replica that has once led exits when it no longer does."""
        mine = (each for each in self.running if each.service == service and not each.resume_due)
        return next((each for each in mine if each.has_led), None)

    def close(self):
        for replica in self.replicas:
            replica.process.kill()

    def _start(self, service):
        token, plane = self._tokens.pop(), self._api.plane
        folder = self._folder / f"{len(self.replicas)}-{service}"
        folder.mkdir()
        config = {
            "leaderElection": QUICK_LEASE,
            "client": {"watchTimeout": "10s", "requestTimeout": "10s"},
        }
        if plural := MOVING.get(service):
            candidates = [f"{GROUP}/{each}" for each in VERSIONS]
            config["watchedResources"] = {plural: {"apiVersions": candidates}}
        if service == "component-gc":
            config["sweepDelay"] = "2s"  # or the orphans of the last fault would outlast the run
        if service == "recycle-bin":  # it watches some sixty kinds, each through the proxy
            config["client"]["watchTimeout"] = "30s"
        flags = ["--namespace=", f"--leader-election-namespace={HOME}"] * (service in _EVERYWHERE)
        via, program = self._proxy, None
        if self._mutant:
            via = plane.write_kubeconfig(folder / "kubeconfig", url=via.url, token=token)
            program = [sys.executable, "-m", "tests.chaos.mutants", self._mutant, service]
        process = Launcher(plane, NAMESPACE, folder, token)(
            service,
            *flags,
            config=config,
            via=via,
            env={"TMPDIR": str(folder), "PYTHONPATH": str(_ROOT), **renderer_variables()},
            ready=False,
            elect=True,
            program=program,
        )
        self.replicas.append(Replica(service, token, process))
