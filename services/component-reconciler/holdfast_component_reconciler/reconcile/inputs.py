"""The first step of a reconcile: reading as much of the inputs as the choice of an intent needs."""

import contextlib
from dataclasses import dataclass, replace

from holdfast_component_reconciler.api.history import hold_refused
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.reconcile.choose import Cause, Deploy, Obstacle, Situation
from holdfast_component_reconciler.reconcile.conclude import EXPECTED, obstacle_of, result_of
from holdfast_component_reconciler.reconcile.steps import Steps


@dataclass(frozen=True, slots=True)
class CachedInputs:
    """What the last reading of the inputs came to.

    Until they may have changed, a reconcile takes this for granted. That is a *resync*.
    """

    #: Their revision is the running one.
    deployed: bool
    #: The source was not asked, because of the sticky pin.
    pinned: bool = False
    #: What kept them from being deployed, and what was wrong with their source.
    obstacle: Obstacle | None = None
    outage: Result | None = None
    #: The templates have asked the cluster something, and no watch follows the answers.
    has_lookups: bool = False
    #: `Inputs.note`.
    note: str = ""


@dataclass(frozen=True)
class Reading:
    """The situation that reading the inputs has found, and what a deploy would start from."""

    situation: Situation
    #: What a Deploy would start from: the inputs or, in a resync, the running revision.
    latest: Inputs | Revision | None = None
    #: A problem that is reported but stops nothing, such as an outage of the source.
    aside: Result | None = None
    # The cached inputs, if this is a resync.
    reused: CachedInputs | None = None

    @property
    def pinned(self) -> bool:
        """Whether `spec.sticky` keeps the Component on the artifact that it is rolling out."""
        return isinstance(self.latest, Inputs) and self.latest.pinned

    @property
    def note(self) -> str:
        read = self.latest if isinstance(self.latest, Inputs) else self.reused
        return read.note if read else ""

    def to_cache(self, final: Situation, steps: Steps) -> CachedInputs | None:
        """Return what later reconciles may take for granted, given how this one has ended."""
        if final.terminating or final.suspended:
            return None
        first = next(
            (obstacle for obstacle in final.obstacles if obstacle.cause in _ABOUT_INPUTS), None
        )
        if self.reused and first == self.reused.obstacle:
            return self.reused
        if first and first.cause is Cause.UNREACHABLE:  # a resync has to try a repair
            first = replace(first, cause=Cause.LATEST)
        deployed = self.latest is not None and not first and not final.inputs_rejected
        outage = None if final.is_held else self.aside
        return CachedInputs(deployed, self.pinned, first, outage, steps.has_lookups, self.note)


_ABOUT_INPUTS = Cause.LATEST, Cause.UNAPPROVED, Cause.UNREACHABLE, Cause.HOLD


async def read_inputs(steps: Steps, cached: CachedInputs | None) -> Reading:
    component, status = steps.component, steps.status
    situation = Situation(
        status,
        terminating="deletionTimestamp" in component.raw["metadata"],
        suspended=component.spec.suspend,
        rolls_back=component.spec.rollback_policy == "OnFailure",
        is_held=ROLLBACK_TO in component.annotations,
    )
    if situation.terminating or situation.suspended:
        return Reading(situation)
    if cached and cached.obstacle:
        return Reading(situation.after(cached.obstacle, status), None, cached.outage, cached)
    if situation.is_held:
        return replace(await _read_hold(situation, steps), reused=cached)
    if cached and status.rejected:
        return Reading(replace(situation, inputs_rejected=True), None, cached.outage, cached)
    if cached and (running := await _still_latest(steps)):
        return Reading(situation, running, cached.outage, cached)
    return await _read_source(situation, steps)


async def _read_source(situation: Situation, steps: Steps) -> Reading:
    try:
        steps.require_valid_limit()
        inputs = await steps.resolver.resolve(steps.component, steps.status)
        rejected = await steps.loader.is_rejected(steps.component, inputs, steps.status)
    except EXPECTED as error:
        obstacle = obstacle_of(error, Deploy(), situation, steps.status, pinned=False)
        return Reading(situation.after(obstacle, steps.status))
    return Reading(replace(situation, inputs_rejected=rejected), inputs, inputs.outage)


async def _read_hold(situation: Situation, steps: Steps) -> Reading:
    """Check the annotation and the spec. A held Component reads neither its source nor values."""
    given = steps.component.annotations[ROLLBACK_TO]
    numbers = [str(entry.revision) for entry in steps.status.history]
    if not steps.patcher.stores_history or given not in numbers:
        why = (
            f"the history has only {join_truncated(numbers)}"
            if steps.patcher.stores_history
            else "that needs status.history, and there is none: nothing has been applied yet, "
            "or the cluster has upstream's CRD or an older one"
        )
        refusal = Result(ResultType.FAILED, f"{hold_refused(given)} {why}")
        return Reading(situation.after(Obstacle(Cause.HOLD, refusal), steps.status))
    situation = replace(situation, held_revision=int(given))
    try:
        steps.require_valid_limit()
        await steps.resolver.require_valid(steps.component)
    except EXPECTED as error:  # it is reported, but must not block a rollback, which may be urgent
        return Reading(situation, aside=result_of(error))
    return Reading(situation)


async def _still_latest(steps: Steps) -> Revision | None:
    """Return the running revision, if it is the latest and its lookups get the same answers."""
    component, status, loader = steps.component, steps.status, steps.loader
    with contextlib.suppress(*EXPECTED):  # reading the inputs reports it
        revision = await loader.running(component, status)
        if revision and revision.number == status.revision:
            holds = await loader.holds(component, revision, status, steps.clusters)
            return revision if holds else None
    return None
