"""Running the pipeline for a Component that is to be deployed, and what to do when it stops short.

A reconcile that reads the inputs ends in an `InputCheck`. Until they may have changed, later
reconciles take that for granted and start from the stored revision. Those are *health checks*.
"""

import dataclasses
from dataclasses import dataclass

from holdfast_common import Conflict, KubeError
from holdfast_common.kube.errors import WriteRefused
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.api.history import hold_refused
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.controllers.rollback import RollingBack
from holdfast_component_reconciler.pipeline import Pipeline
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.finish import finish
from holdfast_component_reconciler.stages.journal import ClusterJournal
from holdfast_component_reconciler.stages.plan import plan_repair

#: OSError is what a full or vanished work folder gives.
EXPECTED = (ComponentError, Retriable, KubeError, OSError)
_DISK_RETRY = 10.0  # nothing tells when there is room again


@dataclass(frozen=True, slots=True)
class InputCheck:
    #: The inputs were accepted, and their revision is the running one.
    deployed: bool
    #: The source was not asked, because of the sticky pin.
    pinned: bool = False
    #: What was wrong with them or their source. The status goes on saying so.
    problem: Result | None = None
    #: Its templates have asked the cluster something, and no watch follows the answers.
    asks: bool = False


def result_of(error: Exception) -> Result:
    """Raises those errors that the status cannot or need not report."""
    if isinstance(error, Conflict | WriteRefused):
        raise error
    if isinstance(error, OSError):
        message = f"the service cannot use its files; see workDir: {error.strerror}"
        return Result(ResultType.FAILED, message, retry_within=_DISK_RETRY)
    return Result.of_error(error)


@dataclass(frozen=True)
class Deployment:
    pipeline: Pipeline
    journal: ClusterJournal
    dependents: Dependents
    default_prune_limit: int | None

    async def run(self, last: InputCheck | None) -> tuple[Result, InputCheck]:
        """With `last`, a health check is tried first. If that will do, `last` is returned again."""
        if last and (result := await self._health_check(last)):
            return result, last
        before = self.journal.status.stored_revision
        held = ROLLBACK_TO in self.pipeline.component.annotations
        result, inputs = await (self._hold() if held else self._from_inputs())
        after = self.journal.status.stored_revision
        own_secret = f"Secret {self.pipeline.component.key.namespace}/"
        if any(
            e.startswith(own_secret) and "exceeded quota" in e for e in result.findings.failures
        ):
            self.journal.give_way()
        elif before and after and before.digest == after.digest:  # a new one has just been stored
            await self.journal.restore_store()
        return result, inputs

    @property
    def _prune_limit(self) -> brakes.PruneLimit:
        return brakes.prune_limit(self.pipeline.component, self.default_prune_limit)

    @property
    def _rolling_back(self) -> RollingBack:
        return RollingBack(self.pipeline, self.journal, self.dependents)

    async def _from_inputs(self) -> tuple[Result, InputCheck]:
        pipeline, journal, inputs = self.pipeline, self.journal, None
        try:
            limit = self._prune_limit
            inputs = await pipeline.read_inputs(journal)
            rejected = await pipeline.reviser.is_rejected(
                pipeline.component, inputs, journal.status
            )
            if not rejected:
                revision = await pipeline.revise(await pipeline.accept(inputs, journal), journal)
                result = await pipeline.deploy(revision, journal, self.dependents, limit)
                asks = bool(revision.content.lookups)
                check = InputCheck(True, inputs.pinned, inputs.outage, asks)
                return result.despite(inputs.outage), check
        except EXPECTED as error:
            pinned = bool(inputs and inputs.pinned)
            if pinned and isinstance(error, Unfetchable):
                return await self._without_manifests(error), InputCheck(True, pinned)
            problem = result_of(error)
            if problem.type is ResultType.UNAPPROVED and inputs and inputs.outage:
                message = f"{problem.message}. Meanwhile, {inputs.outage.message}"
                problem = dataclasses.replace(problem, message=message)
            if isinstance(error, KubeError) and error.transient:  # a repair would only wait again
                return problem, InputCheck(False, pinned, problem)
            return await self._keep_up(problem), InputCheck(False, pinned, problem)
        return await self._go_back(inputs.outage), InputCheck(False, problem=inputs.outage)

    async def _hold(self) -> tuple[Result, InputCheck]:
        """Run the revision that the annotation names. The inputs are not even read."""
        rolling_back, number = self._rolling_back, 0
        try:
            number = rolling_back.held_revision()
            result = await rolling_back.run(number, self._prune_limit, held=True)
            return result.despite(await self._fault_of_spec()), InputCheck(False)
        except EXPECTED as error:
            problem = result_of(error)
        if (rollback := self.journal.status.rollback) and rollback.revision == number:
            return problem, InputCheck(False)
        if number:
            message = f"{hold_refused(str(number))} that cannot be followed: {problem.message}"
            problem = dataclasses.replace(problem, message=message)
        return await self._keep_up(problem), InputCheck(False, problem=problem)

    async def _fault_of_spec(self) -> Result | None:
        """It is named, but stops no rollback, which may be urgent."""
        try:
            await self.pipeline.resolver.require_valid(self.pipeline.component)
        except EXPECTED as error:
            return result_of(error)
        return None

    async def _keep_up(self, problem: Result) -> Result:
        """While the latest revision cannot be deployed."""
        status = self.journal.status
        going_back = status.rejected or status.rollback
        return await (self._go_back(problem) if going_back else self._repair(problem))

    async def _go_back(self, problem: Result | None) -> Result:
        """Begin the rollback that a failure calls for, or go on with the one that is under way."""
        status, asked = self.journal.status, ROLLBACK_TO in self.pipeline.component.annotations
        rollback, rejected = status.rollback, status.rejected
        held = bool(asked and rollback and rollback.held)
        number = status.last_ready_revision
        number = rollback.revision if rollback and (held or not rejected) else number
        try:
            result = await self._rolling_back.run(number, self._prune_limit, held=held)
        except EXPECTED as error:
            result = result_of(error)
            if rejected and not self.journal.status.rollback:
                failed = status.in_history(rejected.revision)
                why = f"{failed} failed ({failed and failed.cause}), and cannot be rolled back"
                result = await self._repair(
                    dataclasses.replace(result, message=f"{why}: {result.message}")
                )
        if not problem:
            return result
        # The failure stays the main thing to report until there is a newer revision to speak of.
        still_latest = rejected and rejected.revision == status.revision and not asked
        if still_latest and problem.type is not ResultType.UNAPPROVED:
            return result.noting([problem.message])
        return result.despite(problem)

    async def _health_check(self, last: InputCheck) -> Result | None:
        """None if the inputs have to be read after all."""
        if last.problem and (not last.deployed or self.journal.status.rejected):
            return await self._keep_up(last.problem)
        if ROLLBACK_TO in self.pipeline.component.annotations:
            return (await self._hold())[0]
        if self.journal.status.rejected:
            return await self._go_back(None)
        pipeline, status = self.pipeline, self.journal.status
        component = pipeline.component
        try:
            revision = await pipeline.reviser.running(component, status)
            if not revision or revision.number != status.revision:
                return None
            if not await pipeline.reviser.holds(component, revision, status, pipeline.clusters):
                return None
        except EXPECTED:
            return None
        result = await pipeline.deploy(revision, self.journal, self.dependents, self._prune_limit)
        return result.despite(last.problem)

    async def _repair(self, problem: Result) -> Result:
        """Keep the running revision up while no other can be deployed."""
        component, journal = self.pipeline.component, self.journal
        try:
            revision = await self.pipeline.reviser.running(component, journal.status)
            # Its objects do not belong into a cluster that only a failing spec names.
            if not revision or revision.content.kube_config != component.spec.kube_config:
                return problem
            plan = await plan_repair(component, revision, journal.inventory, self.pipeline.clusters)
            if problem.type is ResultType.UNAPPROVED:  # the running one may finish its rollout
                plan = dataclasses.replace(plan, repair_only=False)
            applied = await self.dependents.apply(revision, plan, {}, journal.checkpoint)
        except (Conflict, WriteRefused):
            raise
        except EXPECTED:
            return problem  # most likely it has the same cause
        journal.inventory = applied.inventory
        return Result.unsettled(applied.findings, "waiting for").despite(problem)

    async def _without_manifests(self, error: Unfetchable) -> Result:
        """The pinned revision is not stored and cannot be rendered, but may still become ready."""
        seen = await self.dependents.observe(self.journal.inventory)
        why = Findings(notes=(f"judged from the inventory, since {error}",), poll=True)
        seen = dataclasses.replace(seen, findings=Findings.of([seen.findings, why]))
        return await finish(
            self.pipeline.component, seen, self.journal, self.dependents, self._prune_limit
        )
