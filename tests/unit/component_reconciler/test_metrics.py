import itertools

import pytest
from prometheus_client import CollectorRegistry

from holdfast_component_reconciler.status.history import released
from holdfast_component_reconciler.status.metrics import Metrics, terms_of
from tests.unit.component_reconciler.statuses import held, plan, rejected, status


@pytest.mark.parametrize(
    ("seen", "terms"),
    [
        (status("Ready"), {"Ready"}),
        (status("Error/Timeout"), {"Error", "timed out"}),
        (status("Error/Failed", **rejected()), {"Error", "failed", "rollback failed"}),
        (status("Processing", **rejected("")), {"Processing", "failure"}),
        (status("Error/RolledBack", **rejected("Ready")), {"Error", "failure"}),
        (status("Error", **rejected("Failed")), {"Error", "failed", "failure", "rollback failed"}),
        (status("Ready/RolledBack", **held(1)), {"Ready", "annotation"}),
        (released(status("Pending/Suspended", **held(1))), {"Pending"}),
        (status("Pending/AwaitingApproval", plan=plan(2)), {"Pending", "awaiting approval"}),
        (status("Deleting", plan=plan(2), **held(1)), {"Deleting"}),
    ],
)
def test_the_gauges_that_count_a_component(seen, terms):
    assert set(terms_of(seen)) == terms <= Metrics(CollectorRegistry()).gauges.keys()


def test_each_failure_plan_and_rollback_is_counted_once():
    story = [
        status("Ready"),
        status("Pending/AwaitingApproval", plan=plan(2)),
        status("Error/Timeout", **rejected()),
        status("Processing", **rejected("")),
        status("Error/RolledBack", **rejected("Ready")),
        status("Pending/AwaitingApproval", plan=plan(3), **rejected("Ready")),
        status("Ready/RolledBack", **held(1)),
        released(status("Pending/AwaitingApproval", **held(1))),
        status("Error/Failed", **held(2, "Failed")),
    ]
    metrics = Metrics(registry := CollectorRegistry())
    for before, after in itertools.pairwise(story):
        metrics.count_change(before, after)
        metrics.count_change(after, after)
    counted = {
        (each.name, *each.labels.values()): each.value
        for family in registry.collect()
        for each in family.samples
        if each.name.endswith("_total") and each.value
    }
    assert counted == {
        ("holdfast_held_plans_total",): 2,
        ("holdfast_component_failures_total", "Timeout"): 1,
        ("holdfast_component_failures_total", "Failed"): 1,
        ("holdfast_rollbacks_total", "failure", "ready"): 1,
        ("holdfast_rollbacks_total", "annotation", "ready"): 1,
        ("holdfast_rollbacks_total", "annotation", "failed"): 1,
    }
