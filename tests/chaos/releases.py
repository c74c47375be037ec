"""Whether anything was released, collected or left without a parent while it was in use."""

import bisect
import collections
import re

from tests.chaos.history import Violation, finalizers, is_active
from tests.support.deployed import P
from tests.support.solar import COMPONENT_REF, GROUP, REGISTRY_REF

CATALOG, VERSIONS = f"{GROUP}/components", f"{GROUP}/componentversions"
REGISTRIES, BINDINGS, TARGETS = (
    f"{GROUP}/{each}" for each in ("registries", "registrybindings", "targets")
)
DEPLOYED, BLUEPRINTS, BLUEPRINT_VERSIONS = (
    f"core.cs.sap.com/{each}" for each in ("components", "blueprints", "blueprintversions")
)
#: For each protected resource: its finalizer, and its referrers.
PROTECTED = {
    CATALOG: (COMPONENT_REF, [VERSIONS]),
    REGISTRIES: (REGISTRY_REF, [BINDINGS, TARGETS]),
    BLUEPRINTS: (P, [BLUEPRINT_VERSIONS]),
}
_FIELDS = {VERSIONS: "componentRef", BINDINGS: "registryRef", TARGETS: "renderRegistryRef"}
_OLDEST_READ = 30.0
#: A write that was already decided on may cross a newer list.
_CROSSING = 2.5
_TIME_TO_RESTORE = 30.0
#: A leader that is stopped or cut off ends this much later at most, and the next one leads.
_INSTANT = 10.0


def parent_of(resource, obj):
    if obj and resource == DEPLOYED:
        digest = obj.get("status", {}).get("lastAttemptedDigest")
        return digest and f"{obj['metadata']['name']}--{digest}"
    if obj and resource == BLUEPRINT_VERSIONS:
        return obj["spec"]["blueprint"]
    if is_active(obj) and resource in _FIELDS:
        return obj["spec"][_FIELDS[resource]]["name"]
    return None


def _is_instant(ended_at, collected, gone):
    """Whether a process ended around the delete or the going, and not merely in between."""
    return (
        ended_at > collected.at and min(abs(ended_at - e.at) for e in (collected, gone)) < _INSTANT
    )


class Releases:
    def __init__(self, changes, requests, replicas, workload, ended_at, counts):
        self._changes, self._requests, self._replicas = changes, requests, replicas
        self._workload, self._ended_at, self._counts = workload, ended_at, counts
        #: By referrers' resource and parent: each revision at which the set of them changed.
        self._referrers = collections.defaultdict(lambda: [(0, 0.0, frozenset())])
        for change in changes:
            self._note_referrer(change)

    def violations(self):
        return [*self._releases(), *self._blueprint_versions()]

    def _note_referrer(self, change):
        old, new = (parent_of(change.resource, each) for each in (change.before, change.after))
        for parent, combine in ((old, frozenset.difference), (new, frozenset.union)):
            if parent and old != new:
                steps = self._referrers[change.resource, parent]
                steps.append((change.revision, change.at, combine(steps[-1][2], [change.name])))

    def _live(self, resource, parent, revision):
        steps = self._referrers[resource, parent]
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
            elif had and deleted and not collects and change.after is None:
                # The API server looks for finalizers first, and then deletes without looking again.
                self._counts["users' deletes that overtook a new finalizer"] += 1
            elif collects or (had and not has and uid not in collected):
                self._counts["collections" if collects else "releases"] += 1
                for referrer in referrers:
                    yield from self._confirmed(change, referrer, protected_at[uid])
            if collects:
                collected[uid] = change
            if change.after is None and uid in collected:
                yield from self._orphans(collected[uid], change)

    def _blueprint_versions(self):
        for change in self._changes:
            if change.resource == BLUEPRINT_VERSIONS and change.after is None:
                self._counts["BlueprintVersions removed"] += 1
                yield from self._confirmed(change, DEPLOYED, change.previous)

    def _confirmed(self, change, referrer, protected_at):
        """A live referrer is excused only by a recent list of the writer's that showed none."""
        if not (live := self._live(referrer, change.name, change.revision)):
            return
        guard = f"'resourceVersion': '{change.previous}'"
        writes = (e for e in self._requests if e.status == 200 and guard in str(e.body))
        if any(self._is_excused(each, change, referrer, protected_at) for each in writes):
            self._counts["referrers that came after the confirming read"] += 1
        else:
            detail = f"{change.resource} {change.name} at {change.revision}, by {sorted(live)}"
            yield Violation("released in use", detail)

    def _is_excused(self, write, change, referrer, protected_at):
        group, plural = referrer.split("/")
        lists = [
            each
            for each in self._requests
            if each.answer_version and each.method == "GET"
            if write.at - _OLDEST_READ < each.at < write.at
            if each.headers["Authorization"] == write.headers["Authorization"]
            if re.match(rf"/apis/{group}/.*/{plural}\?", each.url)
            if protected_at <= int(each.answer_version) < change.revision
        ]
        valid = [*lists[-1:], *(each for each in lists if write.at - each.at < _CROSSING)]
        return any(not self._live(referrer, change.name, int(e.answer_version)) for e in valid)

    def _orphans(self, collected, gone):
        if not (left := self._live(VERSIONS, gone.name, gone.revision)):
            return
        due = min(gone.at + _TIME_TO_RESTORE, self._ended_at)
        for revision, at, live in self._referrers[VERSIONS, gone.name]:
            left = left & live if revision > gone.revision and at < due else left
        later = (each for each in self._changes if each.revision > gone.revision and each.at < due)
        again = next((e for e in later if (e.resource, e.name) == (CATALOG, gone.name)), None)
        ended = [
            each
            for each in self._replicas
            if each.service == "component-gc" and each.has_led and each.ended_at
            if _is_instant(each.ended_at, collected, gone)
        ]
        if again and COMPONENT_REF in finalizers(again.after):
            self._counts["parents restored"] += 1
        elif again or not left:
            self._counts["late versions that the workload dealt with first"] += 1
        elif ended:
            killed = any(each.process.exit_status < 0 for each in ended)
            self._counts[f"parents lost with {'a killed process' if killed else 'a Lease'}"] += 1
        else:
            yield Violation("version orphaned", f"{sorted(left)} at {gone.revision}")
