"""Saying why: the Events, log lines and counters for a rule's decisions."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import structlog

from holdfast_common.kube.events import EventRecorder, ObjectReference
from holdfast_common.kube.objects import Key
from holdfast_common.protection.binding import name_holders
from holdfast_common.protection.metrics import ProtectionMetrics

log = structlog.get_logger()

#: Events expire after an hour, so one about a lasting state is repeated.
REMIND_AFTER = 1800.0
_MOST_HOLDERS_TOLD = 10
_UNKNOWN = "ReferrersUnknown"
_WRITE_FAILED = "WriteFailed"
_DEFERRED = "CollectionDeferred"


class _Said(NamedTuple):
    uid: str
    reason: str
    message: str


def write_failure(error: Exception) -> tuple[str, str]:
    return _WRITE_FAILED, f"The API server refused a request: {error}"


class Reporter:
    """Reports one rule's decisions. A lasting state is repeated only as a reminder."""

    def __init__(self, rule: str, events: EventRecorder, metrics: ProtectionMetrics) -> None:
        self._rule = rule
        self._events = events
        self._metrics = metrics
        self._said: dict[Key, tuple[_Said, float]] = {}

    def problems(self) -> list[str]:
        unknown = (said.message for said, _ in self._said.values() if said.reason == _UNKNOWN)
        return [f"rule {self._rule}: {message}" for message in dict.fromkeys(unknown)][:3]

    def refusal(self) -> str | None:
        """Return the first write that the API server still refuses."""
        return next(
            (
                f"{key}: {said.message}"
                for key, (said, _) in self._said.items()
                if said.reason == _WRITE_FAILED
            ),
            None,
        )

    def deferred_count(self) -> int:
        return sum(said.reason == _DEFERRED for said, _ in self._said.values())

    def settled(self, key: Key) -> None:
        self._said.pop(key, None)

    def blocked(self, subject: ObjectReference, holders: Sequence[ObjectReference]) -> None:
        message = f"Deletion waits while it is used by {name_holders(holders, subject.key)}"
        if not self._say(subject, "DeletionBlocked", message):
            return
        # The object's own namespace may be terminating, and then it takes no Events.
        outsiders = [
            referrer for referrer in holders if referrer.key.namespace != subject.key.namespace
        ]
        for holder in outsiders[:_MOST_HOLDERS_TOLD]:
            self._events.warning(
                holder,
                "BlocksDeletion",
                f"{subject.resource.kind} {subject.key} is being deleted, "
                f"and waits until this {holder.resource.kind} no longer uses it",
            )

    def too_late(self, subject: ObjectReference, holders: Sequence[ObjectReference]) -> None:
        self._say(
            subject,
            "ProtectionTooLate",
            f"Used by {name_holders(holders, subject.key)}, "
            "but an object that is already being deleted takes no new finalizer",
        )

    def unknown(
        self, subject: ObjectReference, why: str, waiting: Sequence[ObjectReference]
    ) -> None:
        message = f"Nothing is released until all referrers can be counted: {why}"
        if self._say(subject, _UNKNOWN, message):
            for referrer in waiting:
                self._events.warning(referrer, _UNKNOWN, message)

    def exempt(self, subject: ObjectReference, annotation: str) -> None:
        message = f"Unused, but kept because of the annotation {annotation}"
        self._say(subject, "CollectionSkipped", message, expected=True)

    def deferred(self, subject: ObjectReference, why: str, *, expected: bool = False) -> None:
        self._say(subject, _DEFERRED, f"Unused, but not collected yet: {why}", expected=expected)

    def write_failed(self, subject: ObjectReference, error: Exception) -> None:
        self._say(subject, *write_failure(error))

    def released(self, why: str) -> None:
        self._metrics.released.labels(self._rule).inc()
        log.info("released", why=why)

    def collected(self, subject: ObjectReference) -> None:
        self._metrics.collected.labels(self._rule).inc()
        log.info("collected", uid=subject.uid)
        self._events.normal(subject, "Collected", "Deleted because nothing uses it any more")

    def restored(
        self,
        subject: ObjectReference,
        holders: Sequence[ObjectReference],
        did: str = "began to use it while it was being collected",
    ) -> None:
        self._metrics.restored.labels(self._rule).inc()
        message = f"Re-created with a new UID: {name_holders(holders, subject.key)} {did}"
        log.warning("restored", message=message)
        self._events.warning(subject, "Restored", message)

    def restore_failed(
        self, subject: ObjectReference, holders: Sequence[ObjectReference], error: Exception
    ) -> None:
        message = f"The collected {subject.resource.kind} {subject.key} cannot be restored: {error}"
        for holder in holders[:_MOST_HOLDERS_TOLD]:
            self._events.warning(holder, "RestoreFailed", message)

    def would(self, action: str, subject: ObjectReference) -> None:
        self._metrics.dry_run.labels(self._rule, action).inc()
        log.info("dry run", would=action, object=f"{subject.resource.kind} {subject.key}")

    def _say(
        self, subject: ObjectReference, reason: str, message: str, *, expected: bool = False
    ) -> bool:
        """Report a lasting state, unless that has just been done."""
        said, now = _Said(subject.uid, reason, message), asyncio.get_running_loop().time()
        before, at = self._said.get(subject.key, (None, 0.0))
        if said == before and now - at < REMIND_AFTER - 1:
            return False
        self._said[subject.key] = said, now
        (log.info if expected else log.warning)(message, reason=reason)
        (self._events.normal if expected else self._events.warning)(subject, reason, message)
        return True
