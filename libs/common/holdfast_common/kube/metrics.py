"""Metrics of requests, watches and Events."""

from prometheus_client import CollectorRegistry, Counter, Gauge


def zeroed_counter(
    registry: CollectorRegistry, prefix: str, name: str, about: str, label: str, *values: str
) -> Counter:
    """Make a counter whose series exist from the start, so `rate` sees their first increase."""
    made = Counter(f"{prefix}_{name}_total", about, [label], registry=registry)
    for value in values:
        made.labels(value)
    return made


class KubeMetrics:
    """The metrics of a process's traffic with the API server."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.requests = Counter(
            "rest_client_requests_total",
            "Requests to the API server.",
            ["code", "method", "host"],
            registry=registry,
        )
        self.watch_failures = Counter(
            "holdfast_watch_failures_total",
            "Lists and watches that ended badly: expired, stalled or error.",
            ["resource", "reason"],
            registry=registry,
        )
        self.watch_contact = Gauge(
            "holdfast_watch_last_contact_timestamp_seconds",
            "When a watch last showed a sign of life.",
            ["resource"],
            registry=registry,
        )
        self.events = Counter(
            "holdfast_events_total",
            "Kubernetes Events by their fate: written, refused or dropped.",
            ["result"],
            registry=registry,
        )
