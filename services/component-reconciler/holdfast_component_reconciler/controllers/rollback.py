"""Running an earlier revision from the store in place of the latest. It needs no source."""

import dataclasses
from dataclasses import dataclass

from holdfast_component_reconciler.api.errors import ComponentError, some_of
from holdfast_component_reconciler.api.history import hold_refused
from holdfast_component_reconciler.api.names import REQUESTED_AT, ROLLBACK_TO
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.status import ROLLED_BACK, Status
from holdfast_component_reconciler.apply.brakes import PruneLimit
from holdfast_component_reconciler.apply.stuck_pods import replace_stuck_pods
from holdfast_component_reconciler.pipeline import Pipeline
from holdfast_component_reconciler.reporting import history
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.finish import finish
from holdfast_component_reconciler.stages.journal import ClusterJournal
from holdfast_component_reconciler.stages.plan import plan_rollback


@dataclass(frozen=True)
class RollingBack:
    pipeline: Pipeline
    journal: ClusterJournal
    dependents: Dependents

    def held_revision(self) -> int:
        """The one that the annotation names. Raises ComponentError."""
        given, entries = (
            self.pipeline.component.annotations[ROLLBACK_TO],
            self.journal.status.history,
        )
        if not self.journal.stores_history:
            raise ComponentError(
                f"{hold_refused(given)} that needs status.history, and there is none: nothing has "
                "been applied yet, or the cluster has upstream's CRD or an older one"
            )
        numbers = [str(each.revision) for each in entries]
        if given not in numbers:
            raise ComponentError(f"{hold_refused(given)} the history has only {some_of(numbers)}")
        return int(given)

    async def run(self, number: int, prune_limit: PruneLimit, *, held: bool) -> Result:
        component, journal = self.pipeline.component, self.journal
        requested_at = component.annotations.get(REQUESTED_AT, "")
        status = history.go_back(journal.status, number, held=held, requested_at=requested_at)
        revision = await self._load(number, status)
        dependents = self.dependents.masking(revision).rolling_back()
        with revision.redactor.masking():
            clusters = self.pipeline.clusters
            plan = await plan_rollback(component, revision, status, journal.inventory, clusters)
            observed = await dependents.check_adoption(plan)
            await journal.commit_rollback(status, revision, plan)
            applied = await dependents.apply(revision, plan, observed, journal.checkpoint)
            notes = await replace_stuck_pods(applied.inventory, await dependents.connect())
            result = await finish(component, applied, journal, dependents, prune_limit)
        if result.type is not ResultType.READY:
            return result.noting(notes)
        return dataclasses.replace(
            result,
            type=ResultType.READY if held else ResultType.ROLLED_BACK,
            reason=ROLLED_BACK,
            message=f"revision {number} is applied and ready",
            rolled_back=True,
        )

    async def _load(self, number: int, status: Status) -> Revision:
        component, store = self.pipeline.component, self.pipeline.reviser.store
        if not (revision := await store.load_number(component.key, status, number)):
            raise ComponentError(f"the Secrets of revision {number} are gone or were changed")
        if revision.content.kube_config != component.spec.kube_config:
            raise ComponentError(f"revision {number} was deployed with another spec.kubeConfig")
        replaced = status.rollback.replaces if status.rollback else 0
        return revision.masking_also(await store.load_number(component.key, status, replaced))
