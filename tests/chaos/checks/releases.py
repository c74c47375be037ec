"""Whether anything was released, collected or left without a parent while it was in use."""

import itertools

from tests.chaos.checks.record import (
    BINDINGS,
    BLUEPRINT_VERSIONS,
    BLUEPRINTS,
    CATALOG,
    DEPLOYED,
    REGISTRIES,
    TARGETS,
    VERSIONS,
)
from tests.chaos.fleet import VERSIONS as KNOWN_VERSIONS
from tests.chaos.history import CRDS, finalizers, is_active
from tests.chaos.violations import Breach, Violation
from tests.support.deployed import P
from tests.support.solar import COMPONENT_REF, GROUP, REGISTRY_REF

#: For each protected resource: its finalizer, its referrers, and what it is to overlook one.
PROTECTED = {
    CATALOG: (COMPONENT_REF, [VERSIONS], Breach.COLLECTED_IN_USE),
    REGISTRIES: (REGISTRY_REF, [BINDINGS, TARGETS], Breach.REGISTRY_RELEASED),
    BLUEPRINTS: (P, [BLUEPRINT_VERSIONS], Breach.BLUEPRINT_RELEASED),
}
#: The API server looks for finalizers first, and then deletes without looking again.
OVERTAKEN = "users' deletes that overtook a new finalizer"
_TIME_TO_RESTORE = 30.0


def violations(record):
    yield from _releases(record)
    for change in record.of(BLUEPRINT_VERSIONS):
        if change.after is None:
            record.counts["BlueprintVersions removed"] += 1
            if live := record.overlooked(DEPLOYED, change, change.previous):
                yield Violation(Breach.VERSION_REMOVED, f"{change}, by {live}")


def _releases(record):
    protected_at, collected = {}, {}
    for change in record.of(*PROTECTED):
        finalizer, referrers, breach = PROTECTED[change.resource]
        uid = (change.before or change.after)["metadata"]["uid"]
        had, has = (finalizer in finalizers(each) for each in (change.before, change.after))
        collects = record.is_services_deletion(change)
        if has and not had:
            protected_at[uid] = change.revision
        if collects and (change.resource != CATALOG or not had):
            yield Violation(Breach.NOT_OURS, str(change))
        elif had and not has and change.resource == CATALOG and is_active(change.after):
            yield Violation(Breach.STRIPPED, str(change))
        elif had and is_active(change.before) and not collects and change.after is None:
            record.counts[OVERTAKEN] += 1
        elif collects or (had and not has and uid not in collected):
            record.counts["collections" if collects else "releases"] += 1
            for referrer in referrers:
                if live := record.overlooked(referrer, change, protected_at[uid]):
                    yield Violation(breach, f"{change}, by {live}")
        if collects:
            collected[uid] = change
        if change.after is None and uid in collected:
            yield from _orphans(record, change)


def _restore_due(record, gone):
    """The time starts anew after the workload has hidden the versions from every count."""
    due = gone.at + _TIME_TO_RESTORE
    life = record.within("").life(CRDS, f"componentversions.{GROUP}")
    for change, later in itertools.zip_longest(life, life[1:]):
        served = {each["name"] for each in change.after["spec"]["versions"] if each["served"]}
        if change.at < due and served.isdisjoint(KNOWN_VERSIONS):
            due = max(due, (later.at if later else record.until) + _TIME_TO_RESTORE)
    return due


def _orphans(record, gone):
    if not (left := record.referrers(VERSIONS, gone)):
        return
    due = _restore_due(record, gone)
    for revision, at, live in record.referrer_steps(VERSIONS, gone):
        left = left & live if revision > gone.revision and at < due else left
    life = record.life(CATALOG, gone.name)
    again = next((each for each in life if each.revision > gone.revision and each.at < due), None)
    if again and COMPONENT_REF in finalizers(again.after):
        record.counts["parents restored"] += 1
    elif again or not left:
        record.counts["late versions that the workload dealt with first"] += 1
    elif record.is_over or due < record.until:
        yield Violation(Breach.ORPHANED, f"{sorted(left)} at {gone.revision}")
