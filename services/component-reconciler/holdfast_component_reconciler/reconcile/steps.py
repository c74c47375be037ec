"""The steps of `reconcile.py`. Each does what is particular to the intent that it is given."""

import dataclasses
from dataclasses import dataclass, field
from datetime import UTC, datetime

from holdfast_component_reconciler.api.history import shortened_hold
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.names import REQUESTED_AT, ROLLBACK_TO
from holdfast_component_reconciler.api.result import Findings, Result
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.adoption import Observed
from holdfast_component_reconciler.apply.stuck_pods import replace_stuck_pods
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.objects.client import Applied
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.reconcile import planning
from holdfast_component_reconciler.reconcile.choose import (
    AwaitApproval,
    Cause,
    Deploy,
    Intent,
    Obstacle,
    Repair,
    RollBack,
)
from holdfast_component_reconciler.reconcile.conclude import as_rolled_back
from holdfast_component_reconciler.reconcile.deletion import Deleter
from holdfast_component_reconciler.reconcile.finish import finish
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.review import Review, may_need_approval
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.status import history, lifecycle


@dataclass(frozen=True)
class Rollout:
    """A revision, and what applying it is going to do."""

    revision: Revision
    plan: Plan
    #: The plan's new objects, as they were read to check that they may be adopted.
    observed: Observed = field(default_factory=dict)


@dataclass
class Steps:
    """The steps of one reconcile of one Component, and what they share."""

    component: Component
    patcher: StatusPatcher
    clusters: Clusters
    resolver: Resolver
    loader: RevisionLoader
    dependents: ResourceManager
    deleter: Deleter
    #: The setting `pruneLimit`.
    configured_limit: int | None
    #: The templates of the latest revision have asked the cluster something.
    has_lookups: bool = False

    @property
    def status(self) -> Status:
        """The status that the reconcile has got to."""
        return self.patcher.status

    def require_valid_limit(self) -> None:
        prune_limits.prune_limit(self.component, self.configured_limit)

    async def revision_for(
        self, intent: Intent, latest: Inputs | Revision | None
    ) -> Revision | None:
        """Load the revision that the intent is about, or render it from the inputs."""
        component, patcher = self.component, self.patcher
        if isinstance(intent, RollBack):
            return await self._earlier_revision(intent)
        if not isinstance(intent, Deploy):
            running = await self.loader.running(component, self.status)
            # Its objects do not belong into a cluster that only a failing spec names.
            here = running and running.content.kube_config == component.spec.kube_config
            return running if here else None
        if isinstance(latest, Inputs):
            await patcher.accept(component, latest)
            await self.resolver.require_dependencies(component, latest)
            if (commit := self.status.last_attempted_commit) and not commit.author:
                commit = await self.resolver.described(component, latest, commit)
                patcher.status = self.status.changed(last_attempted_commit=commit)
            latest = await self.loader.revise(
                component, latest, patcher.status, patcher.inventory, self.clusters
            )
        self.has_lookups = bool(latest and latest.content.lookups)
        return latest

    async def plan(self, intent: Intent, revision: Revision) -> Rollout:
        """Work out what to write. It refuses a revision with an object that is someone else's."""
        component, inventory, clusters = self.component, self.patcher.inventory, self.clusters
        if isinstance(intent, Repair | AwaitApproval):
            repair = await planning.plan_repair(component, revision, inventory, clusters)
            finishes = isinstance(intent, AwaitApproval) or intent.finishes_rollout
            return Rollout(revision, dataclasses.replace(repair, repair_only=not finishes))
        if isinstance(intent, RollBack):
            status, reviewed = self._rolling_back(intent), False
            planned = await planning.plan_rollback(component, revision, status, inventory, clusters)
        else:
            reviewed = may_need_approval(component, revision, self.status)
            planned = await planning.plan_revision(
                component, revision, self.status, inventory, clusters
            )
        dependents = self._dependents(intent, revision)
        return Rollout(
            revision, planned, await dependents.check_adoption(planned, read_all=reviewed)
        )

    async def review(self, rollout: Rollout) -> Rollout | Obstacle:
        """Pass the rollout if the approval policy does. Otherwise store it, and show its plan."""
        revision = rollout.revision
        if not may_need_approval(self.component, revision, self.status):
            return rollout
        review = Review(
            self.component, self.patcher, self.dependents.masking(revision), self.loader.store
        )
        verdict = await review.of(revision, rollout.plan, rollout.observed)
        if isinstance(verdict, Result):
            return Obstacle(Cause.UNAPPROVED, verdict)
        return dataclasses.replace(rollout, revision=verdict)

    async def commit(self, intent: Intent, rollout: Rollout) -> None:
        """Make it the running revision. A repair is of the running one already."""
        if isinstance(intent, Deploy):
            await self.patcher.commit(self.component, rollout.revision, rollout.plan)
        elif isinstance(intent, RollBack):
            status = self._rolling_back(intent)
            await self.patcher.commit_rollback(status, rollout.revision, rollout.plan)

    async def apply(self, intent: Intent, rollout: Rollout) -> Applied:
        """Write the objects, wave by wave, as far as they are ready."""
        dependents = self._dependents(intent, rollout.revision)
        applied = await dependents.apply(
            rollout.revision, rollout.plan, rollout.observed, self.patcher.checkpoint
        )
        self.patcher.record(applied)
        rolls_back = self.component.spec.rollback_policy == "OnFailure"
        if not isinstance(intent, RollBack) and not (rolls_back and isinstance(intent, Deploy)):
            return applied
        # A StatefulSet never replaces a Pod that is not ready, so a fix would time out behind it.
        notes = await replace_stuck_pods(applied.inventory, await dependents.connect())
        findings = Findings.of([applied.findings, Findings(notes=tuple(notes))])
        return dataclasses.replace(applied, findings=findings)

    async def prune(self, intent: Intent, rollout: Rollout, applied: Applied) -> Result:
        """Remove what is obsolete, once all that was applied is ready. A repair removes nothing."""
        if isinstance(intent, Repair | AwaitApproval):
            return Result.unsettled(self._until_timeout(applied), "waiting for")
        revision = rollout.revision
        result = await self._finish(applied, self._dependents(intent, revision))
        if isinstance(intent, RollBack):
            return as_rolled_back(result, intent)
        return result.with_notes(map(revision.redactor, revision.content.warnings))

    async def observe(self) -> Result:
        """Judge the inventory's objects without writing them, and prune if they are ready."""
        seen = await self.dependents.observe(self.patcher.inventory)
        findings = Findings.of([seen.findings, Findings(poll=True)])
        return await self._finish(dataclasses.replace(seen, findings=findings), self.dependents)

    def record_hold(self, *, refused: bool) -> None:
        """Record that `rollback-to` is gone or refused, since an annotation has no generation."""
        annotations = self.component.annotations
        status = self.status if ROLLBACK_TO in annotations else history.released(self.status)
        value = shortened_hold(annotations[ROLLBACK_TO]) if refused else None
        self.patcher.status = status.with_bookkeeping(datetime.now(UTC), refused_hold=value)

    async def delete(self) -> Result:
        return await self.deleter.run()

    async def _finish(self, applied: Applied, dependents: ResourceManager) -> Result:
        try:
            limit = prune_limits.prune_limit(self.component, self.configured_limit)
        except ComponentError:  # it has been reported, and must not block a rollback
            limit = prune_limits.configured_limit(self.configured_limit)
        return await finish(self.component, applied, self.patcher, dependents, limit)

    def _until_timeout(self, applied: Applied) -> Findings:
        """Return the findings, with a wake-up for when the running revision's own time is over."""
        due = lifecycle.rollout_deadline(self.status, applied.inventory, self.patcher.timing)
        left = (due - datetime.now(UTC)).total_seconds() if due else 0
        return Findings.of([applied.findings, Findings(due=left)]) if left > 0 else applied.findings

    def _dependents(self, intent: Intent, revision: Revision) -> ResourceManager:
        dependents = self.dependents.masking(revision)
        return dependents.rolling_back() if isinstance(intent, RollBack) else dependents

    def _rolling_back(self, intent: RollBack) -> Status:
        """Return the status under which that rollback runs."""
        requested_at = self.component.annotations.get(REQUESTED_AT, "")
        return history.go_back(
            self.status, intent.revision, held=intent.held, requested_at=requested_at
        )

    async def _earlier_revision(self, intent: RollBack) -> Revision:
        key, store, status = self.component.key, self.loader.store, self._rolling_back(intent)
        if not (revision := await store.load_number(key, status, intent.revision)):
            raise ComponentError(
                f"the Secrets of revision {intent.revision} are gone or were changed"
            )
        if revision.content.kube_config != self.component.spec.kube_config:
            raise ComponentError(
                f"revision {intent.revision} was deployed with another spec.kubeConfig"
            )
        replaced = status.rollback.replaces if status.rollback else 0
        return revision.masking_also(await store.load_number(key, status, replaced))
