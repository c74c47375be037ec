"""What a reconcile found, and how it ended."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from holdfast_common.kube.errors import KubeError
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.api.status import AWAITING_APPROVAL, ROLLED_BACK
from holdfast_component_reconciler.errors import (
    AdoptionRefused,
    ComponentError,
    Retriable,
    Unfetchable,
    UnusableKubeconfig,
    join_truncated,
)


class Child(NamedTuple):
    """A nested Component that has been applied, and is not Ready."""

    id: Id
    #: Its name and why, in words.
    text: str
    failed: bool
    #: Nothing waits for it: it is suspended or awaits approval, or spec.wait is false.
    parked: bool
    #: It has never rendered, so nobody knows which objects it is going to ask for.
    unrendered: bool


@dataclass(frozen=True, slots=True)
class Findings:
    """What applying or deleting objects has shown, beyond their items in the inventory."""

    #: For each object that is not ready or not gone yet, why.
    waiting: tuple[str, ...] = ()
    #: Those of them that have failed for good.
    unhealthy: tuple[str, ...] = ()
    #: Objects that only a later wave can make ready, so they hold up nothing but Ready itself.
    pending: tuple[str, ...] = ()
    #: For each object that could not be written, why.
    write_errors: tuple[str, ...] = ()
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
    #: An object of the revision has been written for the first time.
    progressed: bool = False
    #: Seconds until there is something to do even without an event.
    due: float = math.inf
    #: Those of `waiting` that give a Pod's reason. They come first, since only a few are named.
    explained: tuple[str, ...] = ()
    #: The objects that are left alone, since they are paused.
    paused: tuple[str, ...] = ()
    #: One of them lacks a change of the revision.
    behind: bool = False
    #: The ends of the UIDs of others' CRDs that are only used.
    shared: tuple[str, ...] = ()
    #: Their trouble is their own, so it holds up no prune and fails no revision.
    children: tuple[Child, ...] = ()
    #: A later wave waits for one of them.
    awaits_children: bool = False

    @classmethod
    def of(cls, parts: Iterable["Findings"]) -> "Findings":
        listed = list(parts)
        return cls(
            tuple(text for findings in listed for text in findings.waiting),
            tuple(text for findings in listed for text in findings.unhealthy),
            tuple(text for findings in listed for text in findings.pending),
            tuple(text for findings in listed for text in findings.write_errors),
            tuple(text for findings in listed for text in findings.notes),
            tuple(text for findings in listed for text in findings.fights),
            any(findings.poll for findings in listed),
            any(findings.blocked for findings in listed),
            any(findings.starting for findings in listed),
            any(findings.progressed for findings in listed),
            min((findings.due for findings in listed), default=math.inf),
            explained=tuple(text for findings in listed for text in findings.explained),
            paused=tuple(text for findings in listed for text in findings.paused),
            behind=any(findings.behind for findings in listed),
            shared=tuple(uid for findings in listed for uid in findings.shared),
            children=tuple(child for findings in listed for child in findings.children),
            awaits_children=any(findings.awaits_children for findings in listed),
        )

    @property
    def settled(self) -> bool:
        return not (self.waiting or self.pending or self.write_errors)


NOTHING = Findings()


class ResultType(enum.Enum):
    """How a reconcile ended. Each value is a state and reason, and another pair for a deletion."""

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
    """How a reconcile ended, with its message and what it found."""

    type: ResultType
    message: str
    # Replaces the type's usual reason.
    reason: str = ""
    findings: Findings = NOTHING
    #: The longest that the backoff after a failure may get.
    retry_within: float = math.inf
    # The shortest that the backoff may be.
    retry_after: float = 0.0
    #: The revision is applied and ready, although the source or a child is in trouble.
    rolled_out: bool = False
    #: A rollback is applied and ready, whatever else the result is about.
    rolled_back: bool = False
    #: The revision is applied, and only its prune is unfinished.
    pruning: bool = False
    #: The UIDs of other Components' objects that the revision waits for.
    wanted: tuple[str, ...] = ()
    #: A cluster or the source does not answer, which says nothing about the revision.
    outage: bool = False

    @classmethod
    def of_error(cls, error: Exception) -> "Result":
        message = str(error).encode(errors="replace").decode()  # it may quote what is not UTF-8
        if isinstance(error, Retriable):
            return cls(ResultType.RETRIABLE, message, error.reason)
        within = error.retry_within if isinstance(error, ComponentError) else math.inf
        after = error.retry_after if isinstance(error, ComponentError) else 0.0
        wanted = error.wanted if isinstance(error, AdoptionRefused) else ()
        outage = isinstance(error, Unfetchable | UnusableKubeconfig) or (
            isinstance(error, KubeError) and error.transient
        )
        return cls(
            ResultType.FAILED,
            message,
            retry_within=within,
            retry_after=after,
            wanted=wanted,
            outage=outage,
        )

    @classmethod
    def unsettled(cls, findings: Findings, doing: str) -> "Result":
        if findings.write_errors:
            return cls(
                ResultType.FAILED, join_truncated(findings.write_errors, "; "), findings=findings
            )
        if findings.unhealthy:
            return cls(
                ResultType.STALLED,
                join_truncated(sorted(findings.unhealthy), "; "),
                findings=findings,
            )
        first = {*findings.explained, *(child.text for child in findings.children if child.failed)}
        awaited = *findings.waiting, *findings.pending, *(child.text for child in findings.children)
        told = sorted(awaited, key=lambda text: (text not in first, text))
        message = f"{doing} {join_truncated(told, '; ')}"
        return cls(ResultType.UNFINISHED, message, findings=findings)

    def with_input_error(self, problem: "Result | None") -> "Result":
        """Return the inputs' problem with this result's findings added, or else this result."""
        if problem is None:
            return self
        failed = (self.message,) if self.type in (ResultType.FAILED, ResultType.STALLED) else ()
        rolled_out = (self.type is ResultType.READY or self.rolled_out) and not self.rolled_back
        return replace(
            problem, findings=self.findings, rolled_out=rolled_out, rolled_back=self.rolled_back
        ).with_notes(failed)

    def with_notes(self, notes: Iterable[str]) -> "Result":
        return replace(self, findings=replace(self.findings, notes=(*self.findings.notes, *notes)))

    def full_message(self, *more: str) -> str:
        notes = [*sorted({*self.findings.notes, *self.findings.fights}), *more]
        return f"{self.message}. Note: {join_truncated(notes, '; ')}" if notes else self.message
