"""Finishing a rollout: once all that was applied is ready, prune what is obsolete."""

from datetime import UTC, datetime

from msgspec.structs import replace

from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Component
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
    if not applied.findings.settled:
        return Result.unsettled(applied.findings, "waiting for")
    if why := prune_limits.unconfirmed_prune(component, applied.inventory, limit, patcher.status):
        return Result(ResultType.RETRIABLE, why, "PruneHeld", applied.findings)
    release, number = patcher.status.helm_release, patcher.status.revision
    pruned = await dependents.prune(
        applied.inventory, patcher.checkpoint, number, from_helm=bool(release)
    )
    patcher.inventory = pruned.inventory
    findings = Findings.of([applied.findings, pruned.findings])
    if not findings.settled:
        return Result.unsettled(findings, "pruning")
    if release and not release.set_aside:
        await helm_release.set_aside(component, (await dependents.connect()).target)
        done = replace(release, set_aside=True)
        patcher.status = patcher.status.with_helm_release(done, datetime.now(UTC))
    message = f"{patcher.status.last_attempted_revision} is applied and ready"
    return Result(ResultType.READY, message, findings=findings)
