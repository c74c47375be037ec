"""Between planning and applying: making a revision wait until someone approves it."""

from dataclasses import dataclass

from holdfast_component_reconciler.api.names import APPROVE
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.adoption import Observed
from holdfast_component_reconciler.plan import approval
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.revisions.store import RevisionStore
from holdfast_component_reconciler.takeover.checked import runs_already


def may_need_approval(component: Component, revision: Revision, status: Status) -> bool:
    if runs_already(component, revision.content, status):
        return False
    running = status.stored_revision
    under_way = running and running.number == revision.number and not status.rollback
    return (
        component.spec.approval_policy != "Automatic"
        and not under_way
        and component.annotations.get(APPROVE) != str(revision.number)
    )


@dataclass(frozen=True)
class Review:
    """Decides whether one Component's revision may be applied."""

    component: Component
    patcher: StatusPatcher
    dependents: ResourceManager
    store: RevisionStore

    async def of(self, revision: Revision, plan: Plan, observed: Observed) -> Revision | Result:
        """Return the revision to apply or, if it has to wait, store it and say what for."""
        component, patcher = self.component, self.patcher
        changes = await self._changes(revision, plan, observed)
        if not approval.needs_approval(component.spec.approval_policy, changes):
            return revision
        revision = await self._shown_already(revision, changes) or revision
        if not may_need_approval(component, revision, patcher.status):
            return revision
        held = approval.pending_plan(revision.number, revision.blob.digest, changes)
        refusal = await patcher.store_pending(revision, held)
        source_revision = patcher.status.last_attempted_revision
        message = approval.request_for(revision.number, source_revision, changes)
        if not (given := component.annotations.get(APPROVE, "0")).isdecimal():
            message += f". Its value {given[:40]!r} is no number"
        if refusal:
            message += f". It is kept in memory only, so a restart replaces it: {refusal}"
        return Result(ResultType.UNAPPROVED, revision.redactor(message))

    async def _changes(
        self, revision: Revision, plan: Plan, observed: Observed
    ) -> list[approval.Row]:
        status = self.patcher.status
        change_set = await self.dependents.forecast(revision, plan, observed)
        running = status.stored_revision
        same = bool(running and running.digest == revision.blob.digest) and not status.rollback
        return approval.rows_of(change_set, self.patcher.inventory, same_content=same)

    async def _shown_already(
        self, revision: Revision, changes: list[approval.Row]
    ) -> Revision | None:
        """Return the pending plan's revision, if the new one has the same objects and changes.

        Otherwise every commit to a busy repository would void the approval that is being given.
        """
        status, stored = self.patcher.status, self.patcher.stored_revision_number
        if not (shown := status.plan) or shown.revision != stored or stored == revision.number:
            return None
        if approval.pending_plan(shown.revision, shown.digest, changes) != shown:
            return None
        waiting = await self.store.load_number(self.component.key, status, shown.revision)
        new = revision.content.objects, revision.content.hooks
        return (
            waiting if waiting and (waiting.content.objects, waiting.content.hooks) == new else None
        )
