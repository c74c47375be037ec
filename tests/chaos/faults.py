"""What goes wrong, and for how long."""

import collections
import signal
import time

from tests.chaos.fleet import LEASE_DURATION

_WRITES = "^(?!GET)(?!.*/leases)"
WATCHED = (
    *("/componentversions", "/registrybindings", "/targets", "/registries", "/configmaps"),
    *("solar.*/components", "sap.*/components", "/blueprints", "/protectionrules"),
    *("/pods|/deployments", "/secrets", "/persistentvolume", "/componentsets", ""),
)
WEIGHTS = {
    "kill -9": 4,
    "SIGSTOP": 4,
    "API server restart": 1,
    "compaction": 2,
    "429": 2,
    "500": 2,
    "reset": 2,
    "lost reply": 4,
    "slow write": 4,
    "stalled watch": 12,
    "git server away": 2,
    "registry away": 2,
}
_SOURCES = {"git server away": "git", "registry away": "oci"}


class Faults:
    def __init__(self, plan, random, plane, proxy, fleet, history, sources):
        self.done = collections.Counter()
        self._random, self._plane, self._proxy = random, plane, proxy
        self._plan, self._fleet, self._history, self._sources = plan, fleet, history, sources
        self._deck = []
        self._undo = []

    def inject(self):
        if not self._deck:  # a deck, so that even a short run has most kinds
            self._deck = [name for name in self._plan.kinds_of_fault for _ in range(WEIGHTS[name])]
            self._random.shuffle(self._deck)
        name = self._deck.pop()
        if self._begin(name):
            self.done[name] += 1

    @property
    def lasting(self):
        return bool(self._undo) or any(each.resume_due for each in self._fleet.running)

    def lift(self):
        for due, undo in list(self._undo):
            if time.monotonic() >= due:
                self._undo.remove((due, undo))
                undo()

    def _begin(self, name):
        random, proxy = self._random, self._proxy
        seconds, service = random.uniform(2, 8), random.choice(self._fleet.services)
        pattern = random.choice([_WRITES, "^GET", "^(?!.*/leases)", ""])
        watched = random.choice(self._plan.watched)
        if name in ("kill -9", "SIGSTOP"):
            if not (leader := self._fleet.leader(service)):
                return False
            leader.process.send(signal.SIGKILL if name == "kill -9" else signal.SIGSTOP)
            leader.resume_due = time.monotonic() + LEASE_DURATION + seconds / 2
        elif name == "API server restart":
            self._plane.restart_api_server()
        elif name == "compaction":
            if not self._history.compact():
                return False
            proxy.cut_watches()
        elif name in _SOURCES:
            door = self._sources.doors[_SOURCES[name]]
            door.shut_by, before = door.shut_by + 1, door.turned_away

            def reopen():
                door.shut_by -= 1
                self.done[name] -= door.turned_away == before

            self._undo.append((time.monotonic() + seconds, reopen))
        elif name == "stalled watch":
            proxy.freeze_watches(watched := watched or "watch=")

            def thaw():
                self.done[name] -= not proxy.holds_back(watched)
                proxy.thaw(watched)

            # Some outlast the watch's own timeout.
            self._undo.append((time.monotonic() + random.choice([1, 1, 2]) * seconds, thaw))
        else:
            how = {
                "429": {"status": 429, "headers": {"Retry-After": "1"}},
                "500": {"status": 500},
                "reset": {"reset": True},
                "lost reply": {"lose_reply": True},
                "slow write": {"before": lambda: time.sleep(0.4)},
            }[name]
            writes_only = name in ("lost reply", "slow write")
            fault = proxy.inject(
                _WRITES if writes_only else pattern, times=int(10 * seconds), **how
            )

            def lift():
                fault.lift()
                self.done[name] -= not fault.hits  # another takes the place of one that hit nothing

            self._undo.append((time.monotonic() + seconds, lift))
        return True
