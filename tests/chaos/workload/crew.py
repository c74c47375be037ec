"""The whole workload: each actor on a thread of its own, at its share of the pace."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.chaos.workload.actor import Deeds
from tests.chaos.workload.apps import Apps
from tests.chaos.workload.chat import Chat
from tests.chaos.workload.protection import RuleUsers
from tests.chaos.workload.shops import Shops
from tests.chaos.workload.solar import SolarUsers
from tests.chaos.workload.stages import Stages
from tests.chaos.workload.tenants import Tenants
from tests.chaos.workload.tree import Tree
from tests.chaos.workload.vaults import Vaults
from tests.support.api import SERVICE_ACCOUNT, Api

ACTORS = {
    "solar": SolarUsers,
    "apps": Apps,
    "shops": Shops,
    "rules": RuleUsers,
    "vaults": Vaults,
    "tree": Tree,
    "stages": Stages,
    "tenants": Tenants,
    "chat": Chat,
}
#: An actor that was held up makes up for this many seconds at most.
_ARREARS = 2.0
#: Such a step shows that the cores are too busy. Going on would starve the services of them.
_SLOW_STEP, _LONGEST_REST = 0.3, 1.0


class Crew:
    def __init__(self, api, seed, names, sources):
        api.create(SERVICE_ACCOUNT, "default")  # which Pods need
        self.api, self.deeds = api, Deeds()
        self.actors = {}
        for name in names:
            own, random = Api(api.plane, ACTORS[name].namespace), Random(f"{name} {seed}")
            self.actors[name] = ACTORS[name](own, random, self.deeds, sources)
        self._jobs, self._resting_until = [], 0.0

    @property
    def done(self):
        for job in self._jobs:
            if job.done():
                job.result()
        return sum(each.done for each in self.actors.values())

    @contextlib.contextmanager
    def working(self, per_second):
        stop, shares = threading.Event(), sum(each.share for each in self.actors.values())
        with ThreadPoolExecutor(len(self.actors)) as threads:
            self._jobs = [
                threads.submit(self._work, each, shares / each.share / per_second, stop)
                for each in self.actors.values()
            ]
            try:
                yield
            finally:
                stop.set()

    def let_go(self):
        for each in self.actors.values():
            each.let_go()

    def help_along(self):
        for each in self.actors.values():
            each.help_along()

    def close(self):
        for each in self.actors.values():
            each.close()

    def rest(self, seconds):
        self._resting_until = max(self._resting_until, time.monotonic() + seconds)

    def _work(self, actor, pause, stop):
        due = time.monotonic()
        while not stop.wait(max(due, self._resting_until) - time.monotonic()):
            if (began := time.monotonic()) < self._resting_until:
                due = self._resting_until
                continue
            before = actor.done
            actor.step()
            if (took := time.monotonic() - began) > _SLOW_STEP:
                self.rest(min(took, _LONGEST_REST))
            due = max(due, began - _ARREARS) + pause * (actor.done - before)
            if actor.idle_pause and actor.done == before:
                due = time.monotonic() + actor.idle_pause
