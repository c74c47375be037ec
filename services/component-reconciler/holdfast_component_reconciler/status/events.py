"""Telling what has happened to a Component: in Events, the log, metrics, and to Flux."""

from collections.abc import Sequence
from datetime import UTC, datetime

import structlog

from holdfast_common.kube.events import EventRecorder, ObjectReference
from holdfast_component_reconciler.api.history import Action
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.status.actions import in_words
from holdfast_component_reconciler.status.metrics import Metrics
from holdfast_component_reconciler.status.notifications import FluxForwarder

log = structlog.get_logger()


def tell_actions(
    events: EventRecorder,
    subject: ObjectReference,
    before: Sequence[Action],
    after: Sequence[Action],
) -> None:
    for action in reversed([action for action in after if action not in before]):
        reason, message = in_words(action)
        events.normal(subject, reason, message)
        log.info("someone has acted", message=message)


class Reporter:
    """Reports changes of a status or of a dependent."""

    def __init__(self, events: EventRecorder, forwarder: FluxForwarder, metrics: Metrics) -> None:
        self.events = events
        self._forwarder = forwarder
        self._metrics = metrics

    def status_written(self, component: ObjectReference, before: Status, status: Status) -> None:
        old, new = before.ready, status.ready
        self._metrics.count_change(before, status)
        if status.state == "Ready" and before.processing_since:
            took = datetime.now(UTC) - datetime.fromisoformat(before.processing_since)
            self._metrics.time_to_ready.observe(max(took.total_seconds(), 0))
        tell_actions(self.events, component, before.actions, status.actions)
        if (old.reason, old.message) == (new.reason, new.message):
            return
        record = self.events.warning if status.state == "Error" else self.events.normal
        record(component, new.reason, new.message)
        entered = (before.state, old.reason) != (status.state, new.reason)
        if entered or status.state in ("Error", "Ready"):
            self._forwarder.send(component, status)
            log.info("state changed", state=status.state, reason=new.reason, message=new.message)

    def dependent_changed(
        self,
        component: ObjectReference,
        dependent: ObjectReference,
        reason: str,
        message: str,
        *,
        quiet: bool,
    ) -> None:
        """Report a write to a dependent. With `quiet`, the dependent itself gets no Event."""
        name = f"{dependent.resource.kind} {dependent.key}"
        self._metrics.changes.labels(reason).inc()
        log.info("dependent changed", object=name, reason=reason, message=message)
        if reason in ("DriftCorrected", "Retained", "Orphaned"):
            self.events.normal(component, reason, f"{name}: {message}")
        if quiet or reason == "DriftCorrected":
            return
        if reason in ("Retained", "Orphaned"):  # it outlives its Component, and that one's Events
            self.events.normal(dependent, reason, f"Component {component.key}: {message}")
        else:
            self.events.minor(dependent, reason, f"{message} by Component {component.key}")
