"""The protection engine's metrics. Each has the label `rule`."""

from prometheus_client import CollectorRegistry, Counter, Gauge

DRY_RUN_ACTIONS = ("protect", "release", "collect", "add-finalizer", "remove-finalizer")


class ProtectionMetrics:
    """The gauges and counters that all rules of a process share."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, about: str) -> Gauge:
            return Gauge(f"holdfast_{name}", about, ["rule"], registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"holdfast_{name}", about, ["rule", *labels], registry=registry)

        self.protected = gauge("protected_objects", "Objects that carry the rule's finalizer.")
        self.blocked = gauge("blocked_objects", "Deleted objects that the finalizer still holds.")
        self.blocked_seconds = gauge(
            "longest_blocked_seconds", "How long the oldest of them has been terminating."
        )
        self.deferred = gauge("deferred_objects", "Unused objects that a brake keeps for now.")
        self.released = counter("released_total", "Finalizers removed without collecting.")
        self.collected = counter("collected_total", "Unused objects that were deleted.")
        self.restored = counter("restored_total", "Collected objects that were re-created.")
        self.live_counts = counter("live_counts_total", "Counts taken on the API server.")
        self.dry_run = counter("dry_run_actions_total", "What a dry run would have done.", "action")

    def drop_gauges(self, rule: str) -> None:
        """Remove the gauges of a rule that has ended."""
        for gauge in (self.protected, self.blocked, self.blocked_seconds, self.deferred):
            gauge.remove(rule)
