"""One seeded run: the workload under faults, then 30 seconds to settle, then the verdict."""

import collections
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random

from holdfast_sandbox.control_plane import ControlPlane
from tests.chaos.checker import Checker
from tests.chaos.convergence import unconverged
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.history import NAMESPACE, History, Violation
from tests.chaos.workload import Workload, crds
from tests.support import api as kube
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

TIME_TO_SETTLE = 30.0
_STAYS_RIGHT = 3.0
_BETWEEN_FAULTS = 2.5


@dataclass
class Report:
    operations: int
    faults: collections.Counter
    counts: collections.Counter
    settled_in: float
    violations: list


def run(seed, operations, faults, folder, mutant=None, on_progress=lambda done, injected: None):
    """The seed fixes the choices. Their timing, and so their effect, differs from run to run."""
    with contextlib.ExitStack() as stack:
        # The watch cache hides a compaction from watches, so odd seeds do without it.
        flags = ["--storage-media-type=application/json", f"--watch-cache={seed % 2 == 0}"]
        plane = stack.enter_context(ControlPlane(flags))
        plane.install_crds(crds())
        history, api = History(plane.etcd_port), kube.Api(plane, NAMESPACE)
        api.create(kube.NAMESPACE, NAMESPACE)
        proxy = Proxy(plane, folder / "proxy")
        stack.callback(proxy.close)
        fleet = Fleet(api, proxy, folder, mutant)
        stack.callback(fleet.close)
        fleet.stock_tokens(50 + 4 * faults)
        eventually(fleet.tend_until_led, "each service has a leader", timeout=120)
        workload = Workload(api, Random(f"workload {seed}"))
        injector = Faults(Random(f"faults {seed}"), plane, proxy, fleet, history)
        _work(workload, injector, fleet, operations, faults, on_progress)
        settled_in, left = _settle(workload, fleet)
        history.close()
        checker = Checker(history.changes, proxy, fleet.replicas, workload, time.monotonic())
        crashed = [
            each.process.log for each in fleet.replicas if "Traceback" in each.process.output()
        ]
        violations = [
            *checker.violations(),
            *(Violation("not converged", each) for each in left),
            *(Violation("crash", str(each)) for each in crashed),
        ]
        if violations:
            (folder / "history.txt").write_text("\n".join(map(repr, history.changes)))
            log = (
                f"{e.at:.3f} {e.headers['User-Agent']} {e.method} {e.url} {e.status}"
                for e in proxy.requests
            )
            (folder / "requests.txt").write_text("\n".join(log))
        checker.counts["watches that expired"] = sum(each.expired for each in proxy.requests)
        return Report(workload.done, injector.done, checker.counts, settled_in, violations)


def _work(workload, injector, fleet, operations, faults, on_progress):
    pause, stop = faults * _BETWEEN_FAULTS / operations, threading.Event()

    def operate():
        while not stop.is_set():
            began, before = time.monotonic(), workload.done
            workload.step()
            stop.wait(pause * (workload.done - before) - (time.monotonic() - began))

    deadline = time.monotonic() + 60 + 5 * faults * _BETWEEN_FAULTS
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(operate)
        try:
            while workload.done < operations or injector.done.total() < faults or injector.lasting:
                assert not working.done(), working.exception()
                assert time.monotonic() < deadline, "the workload makes no headway"
                fleet.tend()
                injector.lift()
                if injector.done.total() < min(faults, (faults + 1) * workload.done // operations):
                    injector.inject()
                on_progress(workload.done, injector.done.total())
                time.sleep(0.05)
        finally:
            stop.set()


def _settle(workload, fleet):
    workload.let_go()
    began, last_wrong = time.monotonic(), 0.0
    while True:
        fleet.tend()
        workload.replace_lost_blueprints()
        workload.report_all_ready()
        left, took = unconverged(workload, fleet), time.monotonic() - began
        last_wrong = took if left else last_wrong
        if last_wrong > TIME_TO_SETTLE or took > last_wrong + _STAYS_RIGHT:
            return last_wrong, left
        time.sleep(0.25)
