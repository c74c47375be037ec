"""What `holdfast doctor` makes of Leases, APIs and rule snapshots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.discovery import State
from holdfast_common.kube.objects import Entry, Json, Key, Resource, key_of
from holdfast_common.protection.binding import Marks, name_holders
from holdfast_common.runtime.resolver import Resolution
from holdfast_component_gc.facade import VERSION_FINALIZER
from holdfast_component_reconciler.facade import OPERATOR, ROLLED_BACK
from holdfast_inspect.leases import Lease
from holdfast_inspect.snapshot import RuleSnapshot

OK, NOTE, FAULT = "ok", "note", "fault"


@dataclass(frozen=True)
class Finding:
    """One line of the doctor's report."""

    severity: str
    check: str
    subject: str
    message: str


def about_leases(leases: list[Lease]) -> Iterator[Finding]:
    if not leases:
        yield Finding(NOTE, "lease", "Lease", "none: not installed, or leader election is off")
    for lease in leases:
        subject = f"Lease {lease.key}"
        if lease.held:
            yield Finding(OK, "lease", subject, f"held by {lease.holder}")
        elif lease.holder:
            yield Finding(FAULT, "lease", subject, f"expired; its last holder was {lease.holder}")
        elif lease.charted:
            yield Finding(FAULT, "lease", subject, f"no Pod holds it; {look_at_pods(lease.key)}")
        else:
            yield Finding(NOTE, "lease", subject, "released, and no replica has taken it")


def look_at_pods(beside: Key) -> str:
    return f"see kubectl get deployments,pods -n {beside.namespace}"


def about_apis(resolution: Resolution, blind_spots: set[str]) -> Iterator[Finding]:
    for name, found in resolution.locations.items():
        subject = f"API {resolution.watched[name].resources}"
        if found.resource:
            yield Finding(OK, "api", subject, f"served as {found.resource.api_version}")
        elif found.explanation in blind_spots:
            yield Finding(FAULT, "api", subject, f"{found.explanation}; nothing is released")
        elif name in resolution.missing or found.state is State.FAILED:
            yield Finding(FAULT, "api", subject, found.explanation)
        elif name in resolution.awaited:
            yield Finding(NOTE, "api", subject, f"{found.explanation}; the service idles")
        else:
            yield Finding(NOTE, "api", subject, f"{found.explanation}; it is optional")
    for failure in resolution.schema_failures:
        yield Finding(FAULT, "api", "API schema", failure)


def about_api_watch(obj: Json) -> Iterator[Finding]:
    subject, status = f"APIWatch {key_of(obj)}", obj.get("status") or {}
    ready, restarts = (find_condition(status, kind) for kind in ("Ready", "WorkloadRestarts"))
    if not ready or status.get("observedGeneration") != obj["metadata"]["generation"]:
        yield Finding(NOTE, "apiwatch", subject, "not resolved yet; is crdwatch running?")
    elif ready["status"] == "True":
        yield Finding(OK, "apiwatch", subject, f"revision {status['revision']}: {ready['message']}")
    else:
        yield Finding(FAULT, "apiwatch", subject, f"{ready['reason']}: {ready['message']}")
    if restarts and restarts["status"] == "False":
        # This is the same for every APIWatch, so the finding names none and is said once.
        if restarts["reason"] == "CannotWatchWorkloads":
            yield Finding(NOTE, "apiwatch", "workload restarts", restarts["message"])
        else:
            yield Finding(FAULT, "apiwatch", subject, restarts["message"])


def about_rule_object(obj: Json) -> Finding:
    subject, status = f"ProtectionRule {key_of(obj)}", obj.get("status") or {}
    ready = find_condition(status, "Ready")
    if not ready or status.get("observedGeneration") != obj["metadata"]["generation"]:
        return Finding(FAULT, "rule", subject, "not seen yet; is registry-protection running?")
    if ready["status"] == "True":
        return Finding(OK, "rule", subject, f"protects {status.get('protectedCount', 0)} objects")
    return Finding(FAULT, "rule", subject, f"{ready['reason']}: {ready['message']}")


def unseen(obj: Json) -> str:
    """Describe a deployed Component whose status says nothing of its latest change."""
    state = (obj.get("status") or {}).get("state")
    if not state and OPERATOR in obj["metadata"].get("finalizers", ()):
        return "its first pass has begun, but not ended; is component-reconciler running?"
    return "not seen yet; is component-reconciler running?"


def about_deployed(obj: Json, steps: Sequence[str]) -> Iterator[Finding]:
    """Yield the findings on a deployed Component. `steps` say what a person has to decide."""
    subject, status = f"Component {key_of(obj)}", obj.get("status") or {}
    ready = find_condition(status, "Ready")
    if not ready or status.get("observedGeneration") != obj["metadata"]["generation"]:
        yield Finding(NOTE, "component", subject, unseen(obj))
    elif status.get("state") != "Ready":
        reason = ready.get("reason")
        stuck = reason in (
            "Error",
            "Failed",
            "Timeout",
            "DeletionBlocked",
            "DeletionRetrying",
            "PruneHeld",
            ROLLED_BACK,
        )
        yield Finding(
            FAULT if stuck else NOTE, "component", subject, f"{reason}: {ready.get('message')}"
        )
    yield from (Finding(NOTE, "component", subject, step) for step in steps)


def about_objects(snapshot: RuleSnapshot) -> Iterator[Finding]:
    for failure in snapshot.failures:
        yield Finding(
            FAULT, "api", f"rule {snapshot.bound.rule.name}", f"{failure}; nothing is released"
        )
    if resource := snapshot.bound.protected:
        for entry in snapshot.protected.values():
            yield from _about_protected(snapshot, resource, entry)
    yield from _about_solar(snapshot)
    for referrer, leaving in snapshot.own_finalizers():
        if leaving.terminating:
            yield _stuck(referrer.resource, leaving, referrer.spec.finalizer, _waiting(snapshot))
    # Under a preset, a reference to nothing is everyday: it may be optional, or a template.
    if resource and snapshot.listed and not snapshot.bound.rule.yields_to_teardown:
        for key in snapshot.referrers:
            yield from _about_references(snapshot, resource, key)


def _about_solar(snapshot: RuleSnapshot) -> Iterator[Finding]:
    if snapshot.bound.rule.collection and any(
        VERSION_FINALIZER in entry.finalizers for entry in snapshot.entries.values()
    ):
        message = (
            f"its own controller runs too, as {VERSION_FINALIZER} shows. SolAr may delete a "
            "Component with its last version, and then holdfast.dev/keep, gracePeriod and "
            "maxCollectionsPerMinute do not hold it back"
        )
        yield Finding(NOTE, "coexistence", "SolAr", message)


def _about_protected(
    snapshot: RuleSnapshot, resource: Resource, entry: Entry[Marks]
) -> Iterator[Finding]:
    rule, key = snapshot.bound.rule, entry.key
    subject, holders = f"{resource.kind} {key}", snapshot.holders(key)
    protected = rule.finalizer in entry.finalizers
    if not entry.fields.selected:
        if protected:
            yield Finding(FAULT, "leaked", subject, f"has {rule.finalizer}, but is not selected")
    elif entry.terminating:
        why = f"used by {name_holders(holders, key)}" if holders else _waiting(snapshot)
        yield _stuck(resource, entry, rule.finalizer, why)
    elif not protected:
        if wanting := [holder for holder in holders if snapshot.granted(holder, key)]:
            message = f"used by {name_holders(wanting, key)}, but lacks {rule.finalizer}"
            yield Finding(FAULT, "unprotected", subject, message)
        elif rule.collection and not snapshot.unknown:
            message = (
                "has no version and no finalizer, so it is not collected. It waits for its first "
                "version, or another controller has taken the finalizer: delete it in that case"
            )
            yield Finding(NOTE, "never-used", subject, message)
    elif not holders and not snapshot.unknown:
        policy = rule.collection
        if entry.fields.exempt:
            yield Finding(NOTE, "exempt", subject, "unused, but exempt from collection")
        elif policy and (policy.grace_period or policy.per_minute):
            yield Finding(NOTE, "deferred", subject, "unused; a grace period or budget applies")
        else:
            yield Finding(FAULT, "leaked", subject, f"has {rule.finalizer}, but nothing uses it")


def _about_references(snapshot: RuleSnapshot, resource: Resource, key: Key) -> Iterator[Finding]:
    for holder in snapshot.active(key):
        subject = f"{holder.resource.kind} {holder.key}"
        severity = NOTE if snapshot.bound.rule.may_dangle else FAULT
        if not key.name:
            yield Finding(severity, "dangling", subject, f"names no {resource.kind}")
        elif key not in snapshot.protected:
            message = f"names {resource.kind} {key}, which does not exist"
            yield Finding(severity, "dangling", subject, message)
        elif not snapshot.granted(holder, key):
            message = f"names {resource.kind} {key} without a ReferenceGrant, so adds no protection"
            yield Finding(NOTE, "ungranted", subject, message)


def _waiting(snapshot: RuleSnapshot) -> str:
    if snapshot.unknown:
        return f"its referrers cannot be counted: {'; '.join(snapshot.unknown)}"
    return f"waiting for {snapshot.service}; is it running?"


def _stuck(resource: Resource, entry: Entry[object], ours: str | None, why: str) -> Finding:
    causes = [why] if ours in entry.finalizers else []
    if others := [finalizer for finalizer in entry.finalizers if finalizer != ours]:
        causes.append(f"other finalizers: {', '.join(others)}")
    message = f"terminating since {entry.deleted_at}: {'; '.join(causes)}"
    return Finding(FAULT, "terminating", f"{resource.kind} {entry.key}", message)
