"""Judges a run from etcd's history and the proxy's log. It shares no code with the services."""

import collections
import re
from datetime import datetime

import yaml

from tests.chaos.fleet import RENEW_DEADLINE
from tests.chaos.history import Violation, finalizers, is_active
from tests.chaos.releases import BLUEPRINT_VERSIONS, DEPLOYED, Releases, parent_of
from tests.chaos.workload import FOREIGN, is_foreign, is_sticky

#: From a replica's last check to the proxy's clock, on busy cores.
_TRANSIT = 0.5
#: From a pass's reading of a Secret to its first status.
_LONGEST_PASS = 10.0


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


def _image(deployment):
    return deployment and deployment["spec"]["template"]["spec"]["containers"][0]["image"]


class Checker:
    def __init__(self, changes, proxy, replicas, workload, ended_at):
        #: What it looked at, and what it counts apart.
        self.counts = collections.Counter()
        self._changes, self._requests, self._replicas = changes, proxy.requests, replicas
        self._stalls = proxy.stalls
        self._workload = workload
        self._releases = Releases(
            changes, proxy.requests, replicas, workload, ended_at, self.counts
        )

    def violations(self):
        return [
            *self._releases.violations(),
            *self._foreign_finalizers(),
            *self._prunes(),
            *self._late_writes(),
            *self._pins(),
            *self._applied_revisions(),
        ]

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
            if change.resource != "configmaps" or not is_active(change.before):
                continue
            where = f"{change.name} at {change.revision}"
            if is_active(change.after):
                if is_foreign(change.before) and not is_foreign(change.after):
                    yield Violation("foreign object taken", where)
            elif change.before["metadata"]["uid"] not in self._workload.deleted_uids:
                self.counts["prunes"] += 1
                if is_foreign(change.before):
                    yield Violation("foreign object pruned", where)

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
            if request.at > (due := deadlines[sender]) + _TRANSIT:
                # Checked before a SIGSTOP and sent after it. The other checks judge its harm.
                if any(0 <= request.at - each < _TRANSIT for each in replica.resumed_at):
                    self.counts["writes delayed by SIGSTOP"] += 1
                elif request.at - self._stalled(due, request.at) < due + _TRANSIT:
                    self.counts["writes that a stalled proxy stamped late"] += 1
                else:
                    detail = f"{replica.service}: {request.method} {request.url}"
                    yield Violation("late write", detail)

    def _stalled(self, start, end):
        return sum(max(min(end, until) - max(start, since), 0) for since, until in self._stalls)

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

    def _applied_revisions(self):
        """The pins are judged by the status, so nothing else may be applied than what it names."""
        images, named = {}, {}
        for change in self._changes:
            if change.resource == BLUEPRINT_VERSIONS and change.after:
                text = change.after["spec"]["files"]["all.yaml"]
                images[change.name] = _image(next(yaml.safe_load_all(text)))
            elif change.resource == DEPLOYED:
                named[change.name] = parent_of(DEPLOYED, change.after)
            elif change.resource == "deployments" and is_sticky(change.name):
                allowed = None, _image(change.before), images.get(named[change.name])
                if (image := _image(change.after)) not in allowed:
                    yield Violation("pin left", f"{change.name} got {image} at {change.revision}")
