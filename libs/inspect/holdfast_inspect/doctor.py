"""Checking each service's Lease, APIs and objects."""

import functools
from collections.abc import AsyncIterator, Callable, Mapping

from holdfast_common import ConfigError, KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.conditions import find_condition, timestamp
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import CLAIMS, Json, Resource, key_of
from holdfast_common.protection.path_check import check_paths
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.engine_facade import store_faults
from holdfast_component_reconciler.facade import next_steps
from holdfast_inspect import absence, admission, findings, leftovers
from holdfast_inspect.deleted import gap_in_words, kept_volumes
from holdfast_inspect.finalizers import from_search
from holdfast_inspect.findings import FAULT, NOTE, OK, Finding
from holdfast_inspect.installation import is_uninstalled
from holdfast_inspect.leases import find_leases, upstream_holds
from holdfast_inspect.older_crd import OLDER_CRD, is_older_crd
from holdfast_inspect.rules import rule_objects
from holdfast_inspect.services import BIN, NOTIFIER, PROTECTION, RECONCILER
from holdfast_inspect.session import Session
from holdfast_inspect.sets import list_sets, set_status_of
from holdfast_inspect.snapshot import RuleSnapshot, take_snapshots
from holdfast_recycle_bin.facade import DOWN, KEEP_VOLUME, find_bins, read_gaps

#: The resources that are served for a service, by their names in `watchedResources`.
_Served = Mapping[str, Resource]


async def examine(session: Session, service: str, *, own_checks: bool = True) -> list[Finding]:
    """Run all checks of one service. `session` has to be `with_cluster_config`.

    Without `own_checks`, only its Lease, APIs and rules are looked at.
    """
    found = await _examine_installed(session, service, own_checks=own_checks)
    if _is_running(found):
        return found
    if service in session.disabled:
        why = "not enabled in the installed chart"
    elif await is_uninstalled(session):
        why = "the chart has been uninstalled"
    else:
        return found
    # All that an absent service can be blamed for is a finalizer that it has left.
    left = [
        finding
        for finding in found
        if finding.check == "terminating" and service in finding.message
    ]
    left += await absence.about_left_finalizers(session, service) if own_checks else ()
    return [Finding(NOTE, "lease", service, why), *left]


def _is_running(found: list[Finding]) -> bool:
    return any(finding.check == "lease" and finding.severity == OK for finding in found)


async def _examine_installed(session: Session, service: str, *, own_checks: bool) -> list[Finding]:
    found: list[Finding] = []
    try:
        leases = await find_leases(session, service)
        found += findings.about_leases(leases)
        if not leases:  # without leader election, only its Pods tell whether it runs
            found += await absence.about_deployments(session, service)
    except KubeError as error:
        found.append(Finding(FAULT, "lease", "Lease", f"cannot be read: {error}"))
    try:
        snapshots = await take_snapshots(session, service)
    except ConfigError as error:
        snapshots = []
        found.append(Finding(FAULT, "rule", "configuration", str(error)))
    config = session.configs[service]
    resolution = await resolve(session.discovery, config.watched, config.features, config.awaited)
    found += findings.about_apis(
        resolution, {why for snapshot in snapshots for why in snapshot.bound.blind_spots}
    )
    for snapshot in snapshots:
        found += await _about_paths(session, snapshot)
        found += findings.about_objects(snapshot)
    if own_checks and (checks := _OWN_CHECKS.get(service)):
        running = _is_running(found)
        found += [finding async for finding in checks(session, resolution.resources, running)]
    return list(dict.fromkeys(found))


async def _about_rule_objects(session: Session, _: _Served, __: bool) -> AsyncIterator[Finding]:
    try:
        for obj in await rule_objects(session):
            yield findings.about_rule_object(obj)
    except KubeError as error:
        yield Finding(NOTE, "rule", "ProtectionRule", f"cannot be listed: {error}")


async def _about_api_watches(session: Session, served: _Served, _: bool) -> AsyncIterator[Finding]:
    if not (resource := served.get("apiwatches")):
        return
    try:
        async for obj in session.client.items(resource, Selection(session.namespace)):
            for finding in findings.about_api_watch(obj):
                yield finding
    except KubeError as error:
        yield Finding(FAULT, "apiwatch", "APIWatch", f"cannot be listed: {error}")


async def _about_components(
    session: Session, served: _Served, running: bool
) -> AsyncIterator[Finding]:
    if not (resource := served.get("components")):
        return
    scope = session.scope(RECONCILER)
    try:
        if why := await upstream_holds(session):
            yield Finding(FAULT, "lease", RECONCILER, why)
        if await is_older_crd(session, resource):
            yield Finding(NOTE, "api", "API components", OLDER_CRD)
        for finding in await admission.about_policies(session, running=running):
            yield finding
        async for obj in session.client.items(resource, Selection(scope)):
            steps = next_steps(obj, functools.partial(session.command, key=key_of(obj)))
            for finding in (
                *findings.about_deployed(obj, steps),
                *admission.about_foreign_source(obj),
                *await _about_store(session, obj),
            ):
                yield finding
        for obj in await list_sets(session, served.get("componentsets"), Selection(scope)):
            row, subject = set_status_of(session, obj), f"ComponentSet {key_of(obj)}"
            if row["state"] in ("Error", "Pending") or row["next"]:
                told = "; ".join(
                    [f"{row['state']} ({row['reason']}): {row['message']}", *row["next"]]
                )
                yield Finding(FAULT if row["state"] == "Error" else NOTE, "set", subject, told)
        left = await leftovers.find_left_behind(session, scope)
        for key, text in leftovers.in_words(left, session.command):
            yield Finding(NOTE, "left-behind", f"Component {key}", text)
    except KubeError as error:
        yield Finding(FAULT, "component", "Component", f"cannot be listed: {error}")


async def _about_bin(session: Session, _: _Served, running: bool) -> AsyncIterator[Finding]:
    scope = session.scope(BIN)
    try:
        for namespace in await find_bins(session.client) if running else ():
            for gap in await read_gaps(session.client, namespace) or ():
                if gap.reason != DOWN:
                    yield Finding(NOTE, "gap", f"the bin in {namespace}", gap_in_words(gap))
        for volume in await kept_volumes(session, scope):
            claim, until = volume.fields.claim, volume.fields.kept_until
            end = f", until {timestamp(until)}" if until else ""
            text = f"kept for the deleted claim {claim}{end}"
            yield Finding(NOTE, "volume", f"PersistentVolume {volume.key}", text)
        held, _failures = await from_search(session.client, scope, KEEP_VOLUME, [CLAIMS], "")
    except KubeError as error:
        yield Finding(NOTE, "volume", "the recycle bin", f"not checked: {error}")
        return
    for claim_key in (found.entry.key for found in held if found.entry.terminating and not running):
        text = f"waits for {BIN}, which has no leader; start it, or run holdfast release {BIN}"
        yield Finding(FAULT, "terminating", f"PersistentVolumeClaim {claim_key}", text)


async def _about_notifiers(session: Session, served: _Served, _: bool) -> AsyncIterator[Finding]:
    if not (resource := served.get("notifiers")):
        return
    try:
        async for obj in session.client.items(resource, Selection(session.scope(NOTIFIER))):
            ready = find_condition(obj.get("status") or {}, "Ready") or {}
            severity = OK if ready.get("status") == "True" else FAULT
            message = ready.get("message", f"{NOTIFIER} has not seen it, so nobody is told")
            yield Finding(severity, "notifier", f"Notifier {key_of(obj)}", message)
    except KubeError as error:
        yield Finding(NOTE, "notifier", "Notifier", f"cannot be listed: {error}")


#: What is checked of a service beyond its Lease, APIs and rules. The flag says whether it runs.
_OWN_CHECKS: Mapping[str, Callable[[Session, _Served, bool], AsyncIterator[Finding]]] = {
    PROTECTION: _about_rule_objects,
    "crdwatch": _about_api_watches,
    RECONCILER: _about_components,
    BIN: _about_bin,
    NOTIFIER: _about_notifiers,
}


async def _about_paths(session: Session, snapshot: RuleSnapshot) -> list[Finding]:
    """Check the rule's paths. A broken one is a blind spot, so that nothing is called unused."""
    rule = snapshot.bound.rule
    if not rule.may_dangle or rule.yields_to_teardown:  # a built-in rule, or a preset
        return []
    paths = await check_paths(session.discovery, snapshot.bound)
    snapshot.bound.blind_spots += paths.broken
    return [
        Finding(severity, "rule", f"rule {rule.name}", problem)
        for severity, problems in ((FAULT, paths.broken), (NOTE, paths.spare + paths.unchecked))
        for problem in problems
    ]


async def _about_store(session: Session, obj: Json) -> list[Finding]:
    try:
        faults = await store_faults(obj, session.client)
    except Forbidden:
        # This is the same for many Components, so the finding names none and is said once.
        return [
            Finding(NOTE, "store", "stored revisions", "not checked where you may not read Secrets")
        ]
    return [Finding(FAULT, "store", f"Component {key_of(obj)}", fault) for fault in faults]
