"""component-reconciler's metrics."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from holdfast_common.kube.metrics import zeroed_counter
from holdfast_component_reconciler.api.history import FAILED, READY, Rollback
from holdfast_component_reconciler.api.status import STATES, TIMEOUT, Status
from holdfast_component_reconciler.status.history import released

_BUCKETS = (1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_FAILURES = "Error", "Failed", TIMEOUT
_TRIGGERS = "failure", "annotation"


def terms_of(status: Status) -> tuple[str, ...]:
    """Return the keys of `Metrics.gauges` under which the Component counts."""
    rollback, reason = status.rollback, status.ready.reason
    if status.state in ("Deleting", "DeletionPending"):  # its plan or rollback no longer matters
        return (status.state,)
    stranded = (
        rollback.result == FAILED if rollback else status.rejected and status.state == "Error"
    )
    terms = {
        status.state: True,
        "timed out": reason == TIMEOUT,
        "failed": reason in ("Error", "Failed"),
        "awaiting approval": status.plan,
        "rollback failed": stranded,
        "paused objects": status.bookkeeping.paused,
    }
    if rollback and (rollback.held or status.rejected):  # a released hold has neither trigger
        terms[_trigger(rollback)] = True
    return tuple(sys.intern(term) for term, applies in terms.items() if applies)


def _trigger(rollback: Rollback) -> str:
    return _TRIGGERS[rollback.held]


def _ending(status: Status) -> tuple[int, str, str] | None:
    """Return the revision, trigger and result of a rollback that has ended."""
    rollback = status.rollback
    return (
        (rollback.revision, _trigger(rollback), rollback.result)
        if rollback and rollback.result
        else None
    )


def labels_of(status: Status) -> tuple[str, str, str, str]:
    """Return the labels of a Component's own series, after its namespace and name."""
    terms = terms_of(status)
    rollback = (
        "failed" if "rollback failed" in terms else next((t for t in _TRIGGERS if t in terms), "")
    )
    return _shared(
        (status.state, status.ready.reason, rollback, "awaited" * ("awaiting approval" in terms))
    )


@functools.lru_cache(256)
def _shared(labels: tuple[str, str, str, str]) -> tuple[str, str, str, str]:
    """Let the Components in one state share their labels in the cache."""
    return labels


class ByName(Collector):
    """A series for each Component and set, made when it is scraped."""

    def __init__(self) -> None:
        self.components: Callable[[], Iterable[Sequence[str]]] = tuple
        self.sets: Callable[[], Iterable[Sequence[str]]] = tuple

    def collect(self) -> Iterator[Metric]:
        # Prometheus gives the label `namespace` to the service's own.
        place = "exported_namespace", "name", "state"
        for name, labels, rows in (
            ("component", (*place, "reason", "rollback", "approval"), self.components()),
            ("component_set", place, self.sets()),
        ):
            family = GaugeMetricFamily(f"holdfast_{name}_state", "1 for its state.", labels=labels)
            for row in rows:
                family.add_metric(row, 1)
            yield family


class Metrics:
    """The service's gauges, counters and histogram."""

    def __init__(self, registry: CollectorRegistry, *, by_name: bool = True) -> None:
        self.by_name = ByName()
        if by_name:
            registry.register(self.by_name)
        counter = functools.partial(zeroed_counter, registry, "holdfast")

        def gauge(suffix: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"holdfast_components{suffix}", about, labels, registry=registry)

        states = gauge("", "Deployed Components.", "state")
        rolled_back = gauge("_rolled_back", "Those that run an earlier revision.", "trigger")
        #: The numbers of Components, by `terms_of`.
        self.gauges = {
            **{state: states.labels(state) for state in STATES},
            **{trigger: rolled_back.labels(trigger) for trigger in _TRIGGERS},
            "timed out": gauge("_timed_out", "Those with the reason Timeout."),
            "failed": gauge("_failed", "Those with the reason Failed or Error."),
            "awaiting approval": gauge("_awaiting_approval", "Those with a held plan."),
            "paused objects": gauge("_with_paused_objects", "Those with an object that is paused."),
            "rollback failed": gauge(
                "_rollback_failed", "Those whose rollback has failed, or cannot begin."
            ),
        }
        sets = Gauge("holdfast_component_sets", "ComponentSets.", ["state"], registry=registry)
        self.sets = {
            state: sets.labels(state) for state in ("Ready", "Pending", "Processing", "Error")
        }
        self.set_removals = Gauge(
            "holdfast_component_set_removals",
            "Members that are no longer generated, and stay until their removal is confirmed.",
            registry=registry,
        )
        self._rollbacks = Counter(
            "holdfast_rollbacks_total",
            "Rollbacks that have ended.",
            ["trigger", "result"],
            registry=registry,
        )
        for labels in itertools.product(_TRIGGERS, (READY, FAILED)):
            self._rollbacks.labels(*map(str.lower, labels))
        self._failures = counter(
            "component_failures", "Times that a Component began to fail.", "reason", *_FAILURES
        )
        self._held_plans = Counter(
            "holdfast_held_plans_total", "Revisions that were held for approval.", registry=registry
        )
        self.longest_deletion = Gauge(
            "holdfast_component_longest_deletion_seconds",
            "How long the oldest terminating Component has been so.",
            registry=registry,
        )
        self.retained = Gauge(
            "holdfast_retained_objects",
            "Objects that have left their source, and stay since they are data.",
            registry=registry,
        )
        self.left_behind = Gauge(
            "holdfast_left_behind_claims",
            "Claims that deleted Components have left behind.",
            registry=registry,
        )
        self.time_to_ready = Histogram(
            "holdfast_component_time_to_ready_seconds",
            "From the start of a countdown to Ready.",
            buckets=_BUCKETS,
            registry=registry,
        )
        self.changes = counter(
            "dependent_changes",
            "Writes to dependents.",
            "reason",
            "Created",
            "Updated",
            "Deleted",
            "DriftCorrected",
            "Retained",
            "Orphaned",
        )
        self.renders = counter(
            "renders", "Revisions rendered, or used again.", "result", "rendered", "cached"
        )
        self.programs = counter(
            "program_runs", "Programs started.", "program", "git", "helm", "kustomize", "sops"
        )
        self.notifications = counter(
            "notifications", "Events for Flux.", "result", "sent", "failed", "dropped"
        )
        self.cached_bytes = Gauge(
            "holdfast_artifact_cache_bytes", "Artifacts on the disk.", registry=registry
        )

    def count_change(self, before: Status, status: Status) -> None:
        """Count what differs from the stored status, so that a restart counts nothing again."""
        if (reason := status.ready.reason) in _FAILURES and reason != before.ready.reason:
            self._failures.labels(reason).inc()
        if status.plan and status.plan.revision != (before.plan and before.plan.revision):
            self._held_plans.inc()
        counted = _ending(before), _ending(released(before))
        if (ending := _ending(status)) and ending not in counted:
            _, trigger, result = ending
            self._rollbacks.labels(trigger, result.lower()).inc()
