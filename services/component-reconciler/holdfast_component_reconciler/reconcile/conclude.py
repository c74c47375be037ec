"""What a reconcile reports, as pure functions of what it has done and what stood in its way."""

from dataclasses import replace

from holdfast_common import Conflict, KubeError
from holdfast_common.kube.errors import WriteRefused
from holdfast_component_reconciler.api.history import hold_refused
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.status import ROLLED_BACK, Status
from holdfast_component_reconciler.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.reconcile.choose import (
    Cause,
    Deploy,
    Intent,
    Obstacle,
    RollBack,
    Situation,
)

#: The errors that a status reports. OSError is what a full or vanished work folder gives.
EXPECTED = (ComponentError, Retriable, KubeError, OSError)
_DISK_RETRY = 10.0  # nothing tells when there is room again


def result_of(error: Exception) -> Result:
    """Word an error for the status. One that the status cannot or need not report is raised."""
    if isinstance(error, Conflict | WriteRefused):
        raise error
    if isinstance(error, OSError):
        message = f"the service cannot use its files; see workDir: {error.strerror}"
        return Result(ResultType.FAILED, message, retry_within=_DISK_RETRY)
    return Result.of_error(error)


def obstacle_of(
    error: Exception, intent: Intent, situation: Situation, status: Status, *, pinned: bool
) -> Obstacle:
    """Classify the error that has ended an intent. `status` is as that intent has left it."""
    result = result_of(error)
    if isinstance(intent, Deploy):
        if pinned and isinstance(error, Unfetchable):
            return Obstacle(Cause.LOST_PIN, result)
        unreachable = isinstance(error, KubeError) and error.transient
        return Obstacle(Cause.UNREACHABLE if unreachable else Cause.LATEST, result)
    if not isinstance(intent, RollBack):
        return Obstacle(Cause.RUNNING, result)
    has_begun = status.rollback and status.rollback.revision == intent.revision
    if intent.held and not situation.obstacles and not has_begun:
        why = f"{hold_refused(str(intent.revision))} that cannot be followed"
        return Obstacle(Cause.HOLD, replace(result, message=f"{why}: {result.message}"))
    if status.rejected and not has_begun:
        failed = status.in_history(status.rejected.revision)
        why = f"{failed} failed ({failed and failed.cause}), and cannot be rolled back"
        result = replace(result, message=f"{why}: {result.message}")
    return Obstacle(Cause.ROLLBACK, result)


def as_rolled_back(result: Result, intent: RollBack) -> Result:
    """Word the result of a rollback. One after a failure stays an error even when it is ready."""
    if result.type is not ResultType.READY and not result.rolled_out:
        return result
    result = result.with_notes(child.text for child in result.findings.children)
    return replace(
        result,
        type=ResultType.READY if intent.held else ResultType.ROLLED_BACK,
        reason=ROLLED_BACK,
        message=f"revision {intent.revision} is applied and ready",
        rolled_out=False,
        rolled_back=True,
    )


def conclude(situation: Situation, done: Result | None, aside: Result | None) -> Result:
    """Join the result of the last intent with the obstacles before it.

    `done` is None if that intent was to do nothing. `aside` is a problem that has stopped nothing:
    a source that is down while its revision is stored, or a mistake in a held Component's spec.
    """
    problems = {obstacle.cause: obstacle.result for obstacle in situation.obstacles}
    if situation.has(Cause.LOST_PIN):
        why = f"judged from the inventory, since {problems[Cause.LOST_PIN].message}"
        return done.with_notes([why]) if done else problems[Cause.RUNNING]
    problems.pop(Cause.RUNNING, None)  # most likely it has the cause of the one before
    if failed_rollback := problems.pop(Cause.ROLLBACK, None):
        done = done.with_input_error(failed_rollback) if done else failed_rollback
    problem = next(iter(problems.values()), aside)
    if problem and aside and situation.has(Cause.UNAPPROVED):
        problem = replace(problem, message=f"{problem.message}. Meanwhile, {aside.message}")
    if not done:
        return problem or Result(ResultType.SUSPENDED, "spec.suspend is set")
    # A failure stays the main thing to report until there is a newer revision to speak of.
    status, waits = situation.status, situation.has(Cause.UNAPPROVED)
    still_latest = status.rejected and status.rejected.revision == status.revision
    if problem and still_latest and not situation.is_held and not waits:
        return done.with_notes([problem.message])
    return done.with_input_error(problem)
