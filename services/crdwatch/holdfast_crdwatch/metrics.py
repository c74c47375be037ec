"""crdwatch's metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, label: str, *values: str) -> Counter:
            made = Counter(f"holdfast_crdwatch_{name}_total", about, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        self.triggers = counter(
            "triggers",
            "Changes in a relevant group.",
            "kind",
            "CustomResourceDefinition",
            "APIService",
        )
        self.checks = counter("checks", "Resolutions.", "result", "equal", "changed", "error")
        self.reloads = counter("reloads", "Reloads asked for.", "cause", "changed", "error")
        self.restarts = counter(
            "restarts", "Workloads rolled.", "kind", "Deployment", "StatefulSet", "DaemonSet"
        )
        self.not_ready = Gauge(
            "holdfast_crdwatch_not_ready", "APIWatches that are not Ready.", registry=registry
        )
