"""The runtime's metrics, under controller-runtime's names wherever it has one."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

RESULTS = ("success", "error", "requeue", "requeue_after")
_DECADES = [10.0**power for power in range(-8, 4)]
_RECONCILE_BUCKETS = [
    *(0.005, 0.01, 0.025),
    *(step / 20 for step in range(1, 11)),
    *(step / 10 for step in range(6, 11)),
    *(1.25, 1.5, 1.75),
    *(step / 2 for step in range(4, 11)),
    *(6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60),
]


@dataclass(frozen=True)
class QueueMetrics:
    """The metrics of one work queue."""

    fresh_depth: Gauge
    backlog_depth: Gauge
    adds: Counter
    retries: Counter
    waited: Histogram
    worked: Histogram
    unfinished: Gauge
    longest: Gauge


@dataclass(frozen=True)
class ControllerMetrics:
    """The metrics of one controller."""

    results: dict[str, Counter]
    errors: Counter
    terminal_errors: Counter
    panics: Counter
    timeouts: Counter
    seconds: Histogram
    workers: Gauge
    active_workers: Gauge
    queue: QueueMetrics


class RuntimeMetrics:
    """The metrics of a manager and of all its controllers."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(name, about, labels, registry=registry)

        def histogram(name: str, about: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, about, labels, registry=registry, buckets=buckets)

        self.leader = gauge("leader_election_master_status", "1 while holding the Lease.", "name")
        self.iterations = counter("holdfast_iterations_total", "Iterations started.")
        self.iteration_failing = gauge(
            "holdfast_iteration_failing", "1 while the iteration health check fails."
        )
        self.feature = gauge("holdfast_feature_active", "1 while a feature is active.", "feature")

        own, by = "controller_runtime_", "controller"
        self._results = counter(f"{own}reconcile_total", "Reconciles by result.", by, "result")
        self._errors = counter(f"{own}reconcile_errors_total", "Failed reconciles.", by)
        self._terminal = counter(
            f"{own}terminal_reconcile_errors_total", "Failures that are not retried.", by
        )
        self._panics = counter(f"{own}reconcile_panics_total", "Unexpected exceptions.", by)
        self._timeouts = counter(f"{own}reconcile_timeouts_total", "Reconciles cut off.", by)
        self._seconds = histogram(
            f"{own}reconcile_time_seconds", "Length of a reconcile.", _RECONCILE_BUCKETS, by
        )
        self._workers = gauge(f"{own}max_concurrent_reconciles", "Workers.", by)
        self._active = gauge(f"{own}active_workers", "Busy workers.", by)

        both = "name", by
        self._depth = gauge("workqueue_depth", "Waiting keys.", *both, "priority")
        self._adds = counter("workqueue_adds_total", "Keys added.", *both)
        self._retries = counter("workqueue_retries_total", "Keys added with a delay.", *both)
        self._waited = histogram(
            "workqueue_queue_duration_seconds", "Time spent waiting.", _DECADES, *both
        )
        self._worked = histogram(
            "workqueue_work_duration_seconds", "Time spent with a worker.", _DECADES, *both
        )
        self._unfinished = gauge(
            "workqueue_unfinished_work_seconds", "Summed age of running work.", *both
        )
        self._longest = gauge(
            "workqueue_longest_running_processor_seconds", "Age of the oldest running work.", *both
        )

    def for_controller(self, name: str) -> ControllerMetrics:
        return ControllerMetrics(
            results={result: self._results.labels(name, result) for result in RESULTS},
            errors=self._errors.labels(name),
            terminal_errors=self._terminal.labels(name),
            panics=self._panics.labels(name),
            timeouts=self._timeouts.labels(name),
            seconds=self._seconds.labels(name),
            workers=self._workers.labels(name),
            active_workers=self._active.labels(name),
            queue=QueueMetrics(
                fresh_depth=self._depth.labels(name, name, "0"),
                backlog_depth=self._depth.labels(name, name, "-100"),
                adds=self._adds.labels(name, name),
                retries=self._retries.labels(name, name),
                waited=self._waited.labels(name, name),
                worked=self._worked.labels(name, name),
                unfinished=self._unfinished.labels(name, name),
                longest=self._longest.labels(name, name),
            ),
        )
