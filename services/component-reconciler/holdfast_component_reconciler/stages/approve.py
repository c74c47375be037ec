"""Between planning and applying: holding a revision until someone approves it."""

from holdfast_common.concurrency import each_of
from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.errors import AwaitingApproval
from holdfast_component_reconciler.api.names import APPROVE, DIGEST
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply import approval
from holdfast_component_reconciler.apply.adoption import Observed
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.plan.removal import Occasion, Verdict
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.journal import ClusterJournal


def may_need_approval(component: Component, revision: Revision, status: Status) -> bool:
    running = status.stored_revision
    under_way = running and running.number == revision.number and not status.rollback
    return (
        component.spec.approval_policy != "Automatic"
        and not under_way
        and component.annotations.get(APPROVE) != str(revision.number)
    )


async def hold_for_approval(
    component: Component,
    revision: Revision,
    plan: Plan,
    observed: Observed,
    journal: ClusterJournal,
    dependents: Dependents,
) -> None:
    """Raises AwaitingApproval, unless the policy lets the plan pass."""
    status, running = journal.status, journal.status.stored_revision
    stamps = {id_: annotations_of(live).get(DIGEST, "") for id_, live in observed.items() if live}
    writes = list(approval.writes_of(plan, journal.inventory, stamps))
    removals = await dependents.outlook(plan.inventory, from_helm=revision.content.from_helm)
    changes = approval.ordered(
        [*await _with_losses(writes, plan, dependents), *approval.removals_of(removals)],
        journal.inventory,
        same_content=bool(running and running.digest == revision.blob.digest)
        and not status.rollback,
    )
    if not approval.needs_approval(component.spec.approval_policy, changes):
        return
    held = approval.held_plan(revision.number, revision.blob.digest, changes)
    refusal = await journal.hold(revision, held)
    message = approval.request_for(revision.number, status.last_attempted_revision, changes)
    if not (given := component.annotations.get(APPROVE, "0")).isdecimal():
        message += f". Its value {given[:40]!r} is no number"
    if refusal:
        message += f". It is kept in memory only, so a restart replaces it: {refusal}"
    raise AwaitingApproval(message)


async def _with_losses(
    writes: list[approval.Change], plan: Plan, dependents: Dependents
) -> list[approval.Change]:
    """Name the data that a recreation would lose, so that the approval counts for it."""
    inspector = await dependents.inspector(plan.inventory, Occasion.RECREATE)

    async def with_loss(change: approval.Change) -> approval.Change:
        if change.action != approval.RECREATE or not (live := await inspector.read(change.item)):
            return change
        removal = await inspector.decide(change.item, live)
        loss = removal.why if removal.verdict is Verdict.RETAIN else removal.loss
        return change._replace(uid=live["metadata"]["uid"], note=loss) if loss else change

    return await each_of(writes, with_loss)
