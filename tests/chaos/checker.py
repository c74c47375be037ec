"""Judges a run from etcd's history and the proxy's log. It shares no code with the services."""

import bisect
import collections
import re
from datetime import datetime
from typing import NamedTuple

from tests.chaos.fleet import RENEW_DEADLINE
from tests.chaos.workload import FOREIGN, is_sticky
from tests.support.deployed import P
from tests.support.solar import COMPONENT_REF, GROUP, REGISTRY_REF

CATALOG, DEPLOYED = f"{GROUP}/components", "core.cs.sap.com/components"
#: For each protected resource: its finalizer, and its referrers with their fields.
PROTECTED = {
    CATALOG: (COMPONENT_REF, {"componentversions": "componentRef"}),
    f"{GROUP}/registries": (
        REGISTRY_REF,
        {"registrybindings": "registryRef", "targets": "renderRegistryRef"},
    ),
}
_FIELDS = {plural: field for _, fields in PROTECTED.values() for plural, field in fields.items()}
_OLDEST_READ = 30.0
_TIME_TO_RESTORE = 30.0
#: A leader that is stopped or cut off ends this much later at most, and the next one leads.
_INSTANT = 10.0
#: From a replica's last check to the proxy's clock, on busy cores.
_TRANSIT = 0.5
#: From a pass's reading of a Secret to its first status.
_LONGEST_PASS = 10.0


class Violation(NamedTuple):
    kind: str
    detail: str


def finalizers(obj):
    return obj["metadata"].get("finalizers", []) if obj else []


def is_active(obj):
    return obj is not None and "deletionTimestamp" not in obj["metadata"]


def parent_of(plural, obj):
    return obj["spec"][_FIELDS[plural]]["name"] if is_active(obj) else None


def _is_instant(ended_at, collected, gone):
    """Whether a process ended around the delete or the going, and not merely in between."""
    return (
        ended_at > collected.at and min(abs(ended_at - e.at) for e in (collected, gone)) < _INSTANT
    )


def _is_justified(reason, component, deployment):
    """Whether a Ready or a Timeout, which end a pin, is true."""
    if reason == "Ready":
        seen = deployment and deployment["status"].get("observedGeneration")
        return bool(seen) and seen == deployment["metadata"]["generation"]
    if reason == "Timeout":
        status, timeout = component["status"], float(component["spec"]["timeout"].rstrip("s"))
        now, since = (
            datetime.fromisoformat(status[e]) for e in ("lastObservedAt", "processingSince")
        )
        return (now - since).total_seconds() + 1 >= timeout  # lastObservedAt has whole seconds
    return True


class Checker:
    def __init__(self, changes, requests, replicas, workload, ended_at):
        #: What it looked at, and what it counts apart.
        self.counts = collections.Counter()
        self._changes, self._requests, self._replicas = changes, requests, replicas
        self._workload, self._ended_at = workload, ended_at
        #: By referrers' plural and parent: each revision at which the set of them changed.
        self._referrers = collections.defaultdict(lambda: [(0, 0.0, frozenset())])
        for change in changes:
            if (plural := change.resource.rpartition("/")[2]) in _FIELDS:
                self._note_referrer(plural, change)

    def violations(self):
        return [
            *self._releases(),
            *self._foreign_finalizers(),
            *self._prunes(),
            *self._late_writes(),
            *self._pins(),
        ]

    def _note_referrer(self, plural, change):
        old, new = parent_of(plural, change.before), parent_of(plural, change.after)
        for parent, combine in ((old, frozenset.difference), (new, frozenset.union)):
            if parent and old != new:
                steps = self._referrers[plural, parent]
                steps.append((change.revision, change.at, combine(steps[-1][2], [change.name])))

    def _live(self, plural, parent, revision):
        steps = self._referrers[plural, parent]
        return steps[bisect.bisect_right(steps, revision, key=lambda step: step[0]) - 1][2]

    def _releases(self):
        protected_at, collected = {}, {}
        for change in (each for each in self._changes if each.resource in PROTECTED):
            finalizer, referrers = PROTECTED[change.resource]
            uid = (change.before or change.after)["metadata"]["uid"]
            had, has = (finalizer in finalizers(each) for each in (change.before, change.after))
            deleted = is_active(change.before) and not is_active(change.after)
            collects = deleted and uid not in self._workload.deleted_uids
            if has and not had:
                protected_at[uid] = change.revision
            if collects and (change.resource != CATALOG or not had):
                yield Violation("released in use", f"{change.name} was not ours to delete")
            elif had and not has and change.resource == CATALOG and is_active(change.after):
                yield Violation("released in use", f"{change.name} was stripped, not collected")
            elif collects or (had and not has and uid not in collected):
                self.counts["collections" if collects else "releases"] += 1
                for plural in referrers:
                    yield from self._confirmed(change, plural, protected_at[uid])
            if collects:
                collected[uid] = change
            if change.after is None and uid in collected:
                yield from self._orphans(collected[uid], change)

    def _confirmed(self, change, plural, protected_at):
        """A live referrer is excused only by a recent list of the writer's that showed none."""
        if not (live := self._live(plural, change.name, change.revision)):
            return
        guard = f"'resourceVersion': '{change.previous}'"
        writers = {e.headers["Authorization"] for e in self._requests if guard in str(e.body)}
        lists = (
            int(each.answer_version)
            for each in self._requests
            if each.answer_version and f"/{plural}?" in each.url and each.method == "GET"
            if change.at - _OLDEST_READ < each.at and each.headers["Authorization"] in writers
        )
        between = (each for each in lists if protected_at <= each < change.revision)
        if any(not self._live(plural, change.name, each) for each in between):
            self.counts["referrers that came after the confirming read"] += 1
        else:
            detail = f"{change.resource} {change.name} at {change.revision}, by {sorted(live)}"
            yield Violation("released in use", detail)

    def _orphans(self, collected, gone):
        if not (left := self._live("componentversions", gone.name, gone.revision)):
            return
        due = min(gone.at + _TIME_TO_RESTORE, self._ended_at)
        for revision, at, live in self._referrers["componentversions", gone.name]:
            left = left & live if revision > gone.revision and at < due else left
        later = (each for each in self._changes if each.revision > gone.revision and each.at < due)
        again = next((e for e in later if (e.resource, e.name) == (CATALOG, gone.name)), None)
        ends = (e.ended_at for e in self._replicas if e.service == "component-gc" and e.has_led)
        if again and COMPONENT_REF in finalizers(again.after):
            self.counts["parents restored"] += 1
        elif again or not left:
            self.counts["late versions that the workload dealt with first"] += 1
        elif any(each and _is_instant(each, collected, gone) for each in ends):
            self.counts["parents lost with their process"] += 1
        else:
            yield Violation("version orphaned", f"{sorted(left)} at {gone.revision}")

    def _foreign_finalizers(self):
        ended = set()
        for change in self._changes:
            old, new = (
                {name for name in finalizers(each) if name.startswith(FOREIGN)}
                for each in (change.before, change.after)
            )
            where = f"{change.resource} {change.name} at {change.revision}"
            self.counts["foreign finalizers"] += len(new - old)
            for name in old - new - self._workload.removed_finalizers:
                yield Violation("foreign finalizer", f"{name} was lost from {where}")
            for name in (new - old) & ended:
                yield Violation("foreign finalizer", f"{name} came back to {where}")
            ended |= old - new

    def _prunes(self):
        for change in self._changes:
            if change.resource == "configmaps" and change.after is None:
                metadata = change.before["metadata"]
                if metadata["uid"] not in self._workload.deleted_uids:
                    self.counts["prunes"] += 1
                    if "foreign" in change.name + metadata["labels"][f"{P}/owner-id"]:
                        yield Violation(
                            "foreign object pruned", f"{change.name} at {change.revision}"
                        )

    def _late_writes(self):
        replicas = {f"Bearer {each.token}": each for each in self._replicas}
        deadlines = collections.defaultdict(float)
        for request in (each for each in self._requests if each.method != "GET"):
            replica = replicas[sender := request.headers["Authorization"]]
            if re.search(r"/leases\b", request.url):
                if request.status in (200, 201):
                    deadlines[sender] = request.at + RENEW_DEADLINE
                continue
            self.counts["writes"] += 1
            if request.at > deadlines[sender] + _TRANSIT:
                # Checked before a SIGSTOP and sent after it. The other checks judge its harm.
                if any(0 <= request.at - each < _TRANSIT for each in replica.resumed_at):
                    self.counts["writes delayed by SIGSTOP"] += 1
                else:
                    detail = f"{replica.service}: {request.method} {request.url}"
                    yield Violation("late write", detail)

    def _pins(self):
        secret_changed, pins, deployments = collections.defaultdict(float), {}, {}
        for change in self._changes:
            if change.resource == "secrets" and change.before:
                secret_changed[change.name] = change.at
            if change.resource == "deployments":
                deployments[change.name] = change.after
            if change.resource != DEPLOYED or not is_sticky(change.name):
                continue
            old, new = ((each or {}).get("status", {}) for each in (change.before, change.after))
            moved = old.get("lastAttemptedRevision") != new.get("lastAttemptedRevision")
            edited = old.get("observedGeneration") != new.get("observedGeneration")
            since = pins.get(change.name)
            if (
                since
                and moved
                and not edited
                and secret_changed[change.name] < since - _LONGEST_PASS
            ):
                yield Violation("pin left", f"{change.name} at {change.revision}")
            reason = new.get("conditions", [{}])[0].get("reason")
            begins = reason != old.get("conditions", [{}])[0].get("reason")
            if begins and not _is_justified(reason, change.after, deployments.get(change.name)):
                yield Violation("pin left", f"{change.name}: false {reason} at {change.revision}")
            if moved or edited or reason in ("Ready", "Timeout"):
                pins.pop(change.name, None)
            if reason == "Processing" and change.name not in pins:
                pins[change.name] = change.at
                self.counts["pins"] += 1
