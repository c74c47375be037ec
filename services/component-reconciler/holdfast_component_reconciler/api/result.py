"""What a reconcile found, and how it ended."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from holdfast_component_reconciler.api.errors import (
    AdoptionRefused,
    AwaitingApproval,
    ComponentError,
    Retriable,
    some_of,
)
from holdfast_component_reconciler.api.status import AWAITING_APPROVAL, ROLLED_BACK


@dataclass(frozen=True, slots=True)
class Findings:
    """What applying or deleting objects has shown, beyond their items in the inventory."""

    #: For each object that is not ready or not gone yet, why.
    waiting: tuple[str, ...] = ()
    #: Those of them that have failed for good.
    failed: tuple[str, ...] = ()
    #: Objects that only a later wave can make ready, so they hold up nothing but Ready itself.
    pending: tuple[str, ...] = ()
    #: For each object that could not be written, why.
    failures: tuple[str, ...] = ()
    #: What users should know even of a Ready Component.
    notes: tuple[str, ...] = ()
    #: Objects that someone changes back as fast as they are repaired.
    fights: tuple[str, ...] = ()
    #: No watch will report the end of what is being waited for.
    poll: bool = False
    #: Someone else has to act, such as by deleting an instance of a CRD.
    blocked: bool = False
    #: A workload has no Pod yet.
    starting: bool = False
    #: Seconds until there is something to do even without an event.
    due: float = math.inf
    #: Those of `waiting` that give a Pod's reason. They come first, since only a few are named.
    explained: tuple[str, ...] = ()

    @classmethod
    def of(cls, parts: Iterable["Findings"]) -> "Findings":
        listed = list(parts)
        return cls(
            tuple(text for each in listed for text in each.waiting),
            tuple(text for each in listed for text in each.failed),
            tuple(text for each in listed for text in each.pending),
            tuple(text for each in listed for text in each.failures),
            tuple(text for each in listed for text in each.notes),
            tuple(text for each in listed for text in each.fights),
            any(each.poll for each in listed),
            any(each.blocked for each in listed),
            any(each.starting for each in listed),
            min((each.due for each in listed), default=math.inf),
            explained=tuple(text for each in listed for text in each.explained),
        )

    @property
    def settled(self) -> bool:
        return not (self.waiting or self.pending or self.failures)


NOTHING = Findings()


class ResultType(enum.Enum):
    """Each has a state and reason, and another pair for a Component that is being deleted."""

    READY = ("Ready", "Ready"), None
    SUSPENDED = ("Pending", "Suspended"), None
    UNAPPROVED = ("Pending", AWAITING_APPROVAL), None
    #: The last Ready revision is ready again, in place of one that has failed.
    ROLLED_BACK = ("Error", ROLLED_BACK), None
    UNFINISHED = ("Processing", "Processing"), ("Deleting", "DeletionProcessing")
    #: An object has failed for good. Otherwise like UNFINISHED: work and countdown go on.
    STALLED = ("Error", "Failed"), ("Deleting", "DeletionBlocked")
    BLOCKED = None, ("Deleting", "DeletionBlocked")
    RETRIABLE = ("Pending", "Retrying"), ("DeletionPending", "DeletionRetrying")
    FAILED = ("Error", "Error"), ("Error", "Error")


@dataclass(frozen=True)
class Result:
    type: ResultType
    message: str
    #: In place of the type's usual reason.
    reason: str = ""
    findings: Findings = NOTHING
    #: The longest that the backoff after a failure may get.
    retry_within: float = math.inf
    #: And the shortest.
    retry_after: float = 0.0
    #: The revision is applied and ready, although the result is a failure of the source.
    rolled_out: bool = False
    #: A rollback is applied and ready, whatever else the result is about.
    rolled_back: bool = False
    #: The UIDs of other Components' objects that the revision waits for.
    wanted: tuple[str, ...] = ()

    @classmethod
    def of_error(cls, error: Exception) -> "Result":
        message = str(error).encode(errors="replace").decode()  # it may quote what is not UTF-8
        if isinstance(error, AwaitingApproval):
            return cls(ResultType.UNAPPROVED, message)
        if isinstance(error, Retriable):
            return cls(ResultType.RETRIABLE, message, error.reason)
        within = error.retry_within if isinstance(error, ComponentError) else math.inf
        after = error.retry_after if isinstance(error, ComponentError) else 0.0
        wanted = error.wanted if isinstance(error, AdoptionRefused) else ()
        return cls(
            ResultType.FAILED, message, retry_within=within, retry_after=after, wanted=wanted
        )

    @classmethod
    def unsettled(cls, findings: Findings, doing: str) -> "Result":
        if findings.failures:
            return cls(ResultType.FAILED, some_of(findings.failures, "; "), findings=findings)
        if findings.failed:
            return cls(
                ResultType.STALLED, some_of(sorted(findings.failed), "; "), findings=findings
            )
        first = set(findings.explained)
        told = sorted((*findings.waiting, *findings.pending), key=lambda e: (e not in first, e))
        message = f"{doing} {some_of(told, '; ')}"
        return cls(ResultType.UNFINISHED, message, findings=findings)

    def despite(self, problem: "Result | None") -> "Result":
        """The problem with the inputs, if there is one, with what this result adds to it."""
        if problem is None:
            return self
        failed = (self.message,) if self.type in (ResultType.FAILED, ResultType.STALLED) else ()
        rolled_out = self.type is ResultType.READY and not self.rolled_back
        return replace(
            problem, findings=self.findings, rolled_out=rolled_out, rolled_back=self.rolled_back
        ).noting(failed)

    def noting(self, notes: Iterable[str]) -> "Result":
        return replace(self, findings=replace(self.findings, notes=(*self.findings.notes, *notes)))

    def with_notes(self, *more: str) -> str:
        notes = [*sorted({*self.findings.notes, *self.findings.fights}), *more]
        return f"{self.message}. Note: {some_of(notes, '; ')}" if notes else self.message
