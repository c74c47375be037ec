"""Finishing a rollout: once all that was applied is ready, prune what is obsolete."""

import dataclasses
from datetime import UTC, datetime

from msgspec.structs import replace

from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.objects.client import Applied
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.takeover import helm_release


async def finish(
    component: Component,
    applied: Applied,
    patcher: StatusPatcher,
    dependents: ResourceManager,
    limit: prune_limits.PruneLimit,
) -> Result:
    patcher.inventory = applied.inventory
    if not applied.findings.settled or applied.findings.awaits_children:
        return Result.unsettled(applied.findings, "waiting for")
    if why := prune_limits.unconfirmed_prune(component, applied.inventory, limit, patcher.status):
        return Result(ResultType.RETRIABLE, why, "PruneHeld", applied.findings, pruning=True)
    release, number = patcher.status.helm_release, patcher.status.revision
    pruned = await dependents.prune(
        applied.inventory,
        patcher.checkpoint,
        number,
        from_helm=bool(release),
        unrendered=tuple(child.id for child in applied.findings.children if child.unrendered),
    )
    patcher.inventory = pruned.inventory
    findings = Findings.of([applied.findings, pruned.findings])
    if not findings.settled:
        result = Result.unsettled(dataclasses.replace(findings, children=()), "pruning")
        return dataclasses.replace(result, pruning=True)
    if release and not release.set_aside:
        await helm_release.set_aside(component, (await dependents.connect()).target)
        done = replace(release, set_aside=True)
        patcher.status = patcher.status.with_helm_release(done, datetime.now(UTC))
    return _rolled_out(patcher.status.last_attempted_revision, findings)


def _rolled_out(revision: str, findings: Findings) -> Result:
    """Report a finished rollout. It is Ready once all nested Components are, or are parked."""
    active = [child for child in findings.children if not child.parked]
    parked = [child.text for child in findings.children if child.parked]
    if not active:
        result = Result(ResultType.READY, f"{revision} is applied and ready", findings=findings)
        return result.with_notes(parked)
    failed = [child.text for child in active if child.failed]
    told = join_truncated(sorted(failed or (child.text for child in active)), "; ")
    kind = ResultType.STALLED if failed else ResultType.UNFINISHED
    message = f"{revision} is applied, and is waiting for {told}"
    return Result(kind, message, findings=findings, rolled_out=True).with_notes(parked)
