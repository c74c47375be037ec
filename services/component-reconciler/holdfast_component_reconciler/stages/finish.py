"""The last stage: once all that was applied is ready, prune what is obsolete."""

from datetime import UTC, datetime

from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.apply.applier import Applied
from holdfast_component_reconciler.stages import helm_release
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.journal import ClusterJournal


async def finish(
    component: Component,
    applied: Applied,
    journal: ClusterJournal,
    dependents: Dependents,
    limit: brakes.PruneLimit,
) -> Result:
    journal.inventory = applied.inventory
    if not applied.findings.settled:
        return Result.unsettled(applied.findings, "waiting for")
    if why := brakes.held_prune(component, applied.inventory, limit, journal.status):
        return Result(ResultType.RETRIABLE, why, "PruneHeld", applied.findings)
    release, number = journal.status.helm_release, journal.status.revision
    pruned = await dependents.prune(
        applied.inventory, journal.checkpoint, number, from_helm=bool(release)
    )
    journal.inventory = pruned.inventory
    findings = Findings.of([applied.findings, pruned.findings])
    if not findings.settled:
        return Result.unsettled(findings, "pruning")
    if release and not release.set_aside:
        await helm_release.set_aside(component, (await dependents.connect()).target)
        done = release._replace(set_aside=True)
        journal.status = journal.status.with_helm_release(done, datetime.now(UTC))
    message = f"{journal.status.last_attempted_revision} is applied and ready"
    return Result(ResultType.READY, message, findings=findings)
