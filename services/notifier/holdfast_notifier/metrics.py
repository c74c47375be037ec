"""notifier's own metrics."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Gauge

from holdfast_common.kube.metrics import zeroed_counter


class Metrics:
    """What has been sent and received, and how many Notifiers work."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.deliveries = zeroed_counter(
            registry, "holdfast", "deliveries", "Messages and statuses.", "result", "sent", "failed"
        )
        results = "polled", "unused", "refused", "limited"
        self.pushes = zeroed_counter(
            registry, "holdfast", "pushes", "Webhooks.", "result", *results
        )
        self._notifiers = Gauge("holdfast_notifiers", "Notifiers.", ["ready"], registry=registry)
        self.count_notifiers(list)

    def count_notifiers(self, verdicts: Callable[[], list[str]]) -> None:
        """Count by the status of each Notifier's condition Ready."""
        self._notifiers.labels("true").set_function(lambda: verdicts().count("True"))
        self._notifiers.labels("false").set_function(lambda: verdicts().count("False"))
