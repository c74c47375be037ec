"""The one path of a reconcile. Every deploy, repair, rollback, approval and deletion takes it.

    inputs -> choose -> Intent -> revision -> plan -> apply -> prune -> conclude

The controller then has the StatusPatcher write the result. That write also judges the rollout of
the running revision, whatever the intent was. One that has failed or timed out is *rejected*, if
the rollback policy is OnFailure and an earlier revision was Ready. The next reconcile then begins
at once, and chooses to roll back. A plan that awaits approval outlasts the rollback. The rejection
ends when another revision is committed, or the same one after an edit or a requested reconcile.
"""

from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.reconcile.choose import (
    Cause,
    Delete,
    Deploy,
    Idle,
    Intent,
    Observe,
    Obstacle,
    choose,
)
from holdfast_component_reconciler.reconcile.conclude import EXPECTED, conclude, obstacle_of
from holdfast_component_reconciler.reconcile.inputs import CachedInputs, Reading, read_inputs
from holdfast_component_reconciler.reconcile.steps import Steps


async def reconcile(
    steps: Steps, cached: CachedInputs | None
) -> tuple[Result, CachedInputs | None]:
    """Bring the Component as close to its spec as it can get now.

    With `cached`, only a deployed object has changed since the inputs were last read.
    """
    reading = await read_inputs(steps, cached)
    situation = reading.situation
    while True:  # each obstacle rules out one intent, and Idle meets none
        intent = choose(situation)
        try:
            outcome = await _carry_out(intent, reading, steps)
        except EXPECTED as error:
            if isinstance(intent, Delete):
                raise
            outcome = obstacle_of(error, intent, situation, steps.status, pinned=reading.pinned)
        if not isinstance(outcome, Obstacle):
            steps.record_hold(refused=situation.has(Cause.HOLD))
            result = conclude(situation, outcome, reading.aside)
            return result.with_notes(filter(None, [reading.note])), reading.to_cache(
                situation, steps
            )
        situation = situation.after(outcome, steps.status)


async def _carry_out(intent: Intent, reading: Reading, steps: Steps) -> Result | Obstacle | None:
    match intent:
        case Idle():
            return None
        case Delete():
            return await steps.delete()
        case Observe():
            return await steps.observe()
    if not (revision := await steps.revision_for(intent, reading.latest)):
        return None  # nothing runs that could be repaired
    with revision.redactor.masking():
        rollout = await steps.plan(intent, revision)
        if isinstance(intent, Deploy):
            if isinstance(reviewed := await steps.review(rollout), Obstacle):
                return reviewed  # it awaits approval
            rollout = reviewed
        await steps.commit(intent, rollout)  # the status records it before any object is written
        applied = await steps.apply(intent, rollout)
        return await steps.prune(intent, rollout, applied)
