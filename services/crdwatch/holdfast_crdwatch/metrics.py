"""crdwatch's metrics."""

import functools

from prometheus_client import CollectorRegistry, Gauge

from holdfast_common.kube.metrics import zeroed_counter


class Metrics:
    """The counters and the gauge that crdwatch's two controllers share."""

    def __init__(self, registry: CollectorRegistry) -> None:
        counter = functools.partial(zeroed_counter, registry, "holdfast_crdwatch")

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
