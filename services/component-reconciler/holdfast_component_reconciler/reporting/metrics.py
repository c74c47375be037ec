"""component-reconciler's metrics."""

import functools

from prometheus_client import CollectorRegistry, Gauge, Histogram

from holdfast_common.kube.metrics import zeroed_counter

_BUCKETS = (1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = functools.partial(zeroed_counter, registry, "holdfast")

        self.components = Gauge(
            "holdfast_components", "Deployed Components.", ["state"], registry=registry
        )
        self.timed_out = Gauge(
            "holdfast_components_timed_out", "Those with the reason Timeout.", registry=registry
        )
        self.longest_deletion = Gauge(
            "holdfast_component_longest_deletion_seconds",
            "How long the oldest terminating Component has been so.",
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
        )
        self.renders = counter(
            "renders", "Revisions rendered, or used again.", "result", "rendered", "cached"
        )
        self.programs = counter(
            "program_runs", "Programs started.", "program", "helm", "kustomize", "sops"
        )
        self.notifications = counter(
            "notifications", "Events for Flux.", "result", "sent", "failed", "dropped"
        )
        self.cached_bytes = Gauge(
            "holdfast_artifact_cache_bytes", "Artifacts on the disk.", registry=registry
        )
