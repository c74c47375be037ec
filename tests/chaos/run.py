"""One seeded run: the workload under faults, then some time to settle, then the verdict."""

import collections
import contextlib
import time
from collections.abc import Collection
from dataclasses import dataclass
from random import Random

from holdfast_sandbox.control_plane import ControlPlane
from tests.chaos.checks import checker, recycling
from tests.chaos.checks.convergence import unconverged
from tests.chaos.checks.record import Record
from tests.chaos.faults import WATCHED, WEIGHTS, Faults
from tests.chaos.fleet import Fleet
from tests.chaos.history import HOME, NAMESPACE, History
from tests.chaos.sources import Sources
from tests.chaos.workload.crew import ACTORS, Crew
from tests.chaos.workload.solar import crds
from tests.support import api as kube
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

#: Operations a second, of all actors together. Two cores keep up with that.
PACE = 40
_STAYS_RIGHT = 3.0
#: A look at a run that goes on leaves out its last moment, whose replies may be on their way.
_BETWEEN_LOOKS, _UNSETTLED = 2.0, 1.0


@dataclass(frozen=True)
class Plan:
    #: It fixes the choices. Their timing, and so their effect, differs from run to run.
    seed: int
    operations: int
    faults: int
    pace: float = PACE
    actors: Collection[str] = tuple(ACTORS)
    kinds_of_fault: Collection[str] = tuple(WEIGHTS)
    #: The patterns of the watches that may stall.
    watched: tuple[str, ...] = WATCHED
    time_to_settle: float = 30.0
    #: The workload goes on until the checker has counted one of each.
    must_check: Collection[str] = ()
    mutant: str | None = None
    #: The run ends as soon as it has shown all of these breaches.
    looks_for: frozenset = frozenset()


@dataclass
class Report:
    operations: int
    faults: collections.Counter
    counts: collections.Counter
    settled_in: float
    violations: list


def run(plan, folder, on_progress=lambda done: None):
    with contextlib.ExitStack() as stack:
        stage = _Stage(plan, folder, stack)
        if record := stage.work(on_progress):
            settled_in, left = 0.0, []
        else:
            settled_in, left = stage.settle()
            record = stage.record(time.monotonic(), is_over=True)
            left += stage.unrecorded(record)
        stage.history.close()
        if violations := [*checker.violations(record), *left]:
            _save(record, folder)
        record.counts["watches that expired"] = sum(each.expired for each in record.requests)
        return Report(stage.crew.done, stage.faults.done, record.counts, settled_in, violations)


class _Stage:
    def __init__(self, plan, folder, stack):
        self._plan = plan
        # The watch cache hides a compaction from watches, so odd seeds do without it.
        flags = ["--storage-media-type=application/json", f"--watch-cache={plan.seed % 2 == 0}"]
        plane = stack.enter_context(ControlPlane(flags))
        plane.install_crds(crds())
        self.history, api = History(plane.etcd_port), kube.Api(plane, NAMESPACE)
        for name in {HOME, NAMESPACE, *(ACTORS[each].namespace for each in plan.actors)}:
            api.create(kube.NAMESPACE, name)
        if controllers := {each for name in plan.actors for each in ACTORS[name].controllers}:
            plane.start_controller_manager(sorted(controllers), "--kube-api-qps=200")
        sources = Sources(folder / "sources", stack)
        self._proxy = proxy = Proxy(plane, folder / "proxy")
        stack.callback(proxy.close)
        services = sorted({each for name in plan.actors for each in ACTORS[name].services})
        self._fleet = fleet = Fleet(api, proxy, folder, services, plan.mutant)
        stack.callback(fleet.close)
        fleet.stock_tokens(50 + 2 * plan.faults)
        eventually(fleet.tend_until_led, "each service has a leader", timeout=120)
        self.crew = Crew(api, plan.seed, plan.actors, sources)
        stack.callback(self.crew.close)
        random = Random(f"faults {plan.seed}")
        self.faults = Faults(plan, random, plane, proxy, fleet, self.history, sources)

    def record(self, until, *, is_over):
        sides = self.history.changes, self._proxy, self._fleet.replicas, self.crew.deeds
        return Record(*sides, until, is_over=is_over)

    def work(self, on_progress):
        """Returns the record so far if that shows what the plan looks for."""
        plan, crew, faults, looked = self._plan, self.crew, self.faults, time.monotonic()
        deadline, unchecked = looked + 120 + 6 * plan.operations / plan.pace, plan.must_check
        with crew.working(plan.pace):
            while unchecked or not self._has_done_its_part():
                now = time.monotonic()
                assert now < deadline, f"the run makes no headway: {crew.done}, {unchecked}"
                self._fleet.tend()
                faults.lift()
                if self._fleet.is_mostly_down:  # operations that nobody sees would prove little
                    crew.rest(0.2)
                due = (plan.faults + 1) * crew.done // plan.operations
                if faults.done.total() < min(plan.faults, due):
                    faults.inject()
                if (plan.looks_for or unchecked) and now > looked + _BETWEEN_LOOKS:
                    looked, record = now, self.record(now - _UNSETTLED, is_over=False)
                    found = {each.kind for each in checker.violations(record)}
                    if plan.looks_for and plan.looks_for <= found:
                        return record
                    unchecked = [each for each in unchecked if not record.counts[each]]
                on_progress(crew.done)
                time.sleep(0.05)
        return None

    def unrecorded(self, record):
        """Waits for the bin, which the last deletions may not have reached yet."""
        if "recycle-bin" not in self._fleet.services:
            return []
        deadline = time.monotonic() + self._plan.time_to_settle
        while True:
            self._fleet.tend()
            found, counts = recycling.unrecorded(record, self.crew.api.plane)
            if not found or time.monotonic() > deadline:
                record.counts += counts
                return found
            time.sleep(1)

    def _has_done_its_part(self):
        plan, faults = self._plan, self.faults
        injected = faults.done.total() >= plan.faults and not faults.lasting
        return injected and self.crew.done >= plan.operations

    def settle(self):
        """Returns how long it took, and what is still wrong."""
        self.crew.let_go()
        began, last_wrong = time.monotonic(), 0.0
        while True:
            self._fleet.tend()
            self.crew.help_along()
            left, took = unconverged(self.crew, self._fleet), time.monotonic() - began
            last_wrong = took if left else last_wrong
            if last_wrong > self._plan.time_to_settle or took > last_wrong + _STAYS_RIGHT:
                return last_wrong, left
            time.sleep(0.25)


def _save(record, folder):
    (folder / "history.txt").write_text("\n".join(map(repr, record.everywhere)))
    names = {f"Bearer {each.token}": each.process.log.parent.name for each in record.replicas}
    log = (
        f"{e.at:.3f} {names[e.headers['Authorization']]} {e.method} {e.url} {e.status} "
        f"{e.answer_version}"
        for e in record.requests
    )
    (folder / "requests.txt").write_text("\n".join(log))
