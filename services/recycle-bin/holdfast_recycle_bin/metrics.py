"""recycle-bin's own metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from holdfast_recycle_bin.checkpoint import DOWN, ERASED, EVICTED, MISSED


class Metrics:
    """What the bin has recorded, holds and has lost."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"holdfast_bin_{name}", text, registry=registry)

        self.recorded = Counter(
            "holdfast_bin_recorded_total", "Deleted objects that were stored.", registry=registry
        )
        self.gaps = Counter(
            "holdfast_bin_gaps_total",
            "Occasions on which records may have been lost.",
            ["reason"],
            registry=registry,
        )
        for reason in (DOWN, MISSED, EVICTED, ERASED):
            self.gaps.labels(reason)
        self.size = gauge("size_bytes", "What the records take of maxSize.")
        self.watched = gauge("watched_resources", "Resources whose deletions are being read.")
        self.kept_volumes = gauge("kept_volumes", "Volumes of deleted claims that are kept.")
