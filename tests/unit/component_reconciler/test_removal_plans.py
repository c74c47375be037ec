"""In which order objects are deleted, and which Namespaces and CRDs stay."""

import pytest

from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.apply.planner import plan_removal
from tests.unit.component_reconciler.builders import (
    api_service,
    config_map,
    crd,
    deployed,
    obj,
)

NS, WEB, WIDGET = obj("Namespace", "ns"), obj("Deployment", "web"), obj("Widget", "w")


def outline(plan):
    """`|` waits until all before it is gone, and `>` for the requests before it."""
    return " | ".join(
        " > ".join(" ".join(sorted(each.name for each in group)) for group in stage)
        for stage in plan.stages
    )


def removal(*objects, deleting, home="home"):
    inventory = deployed(*objects) if deleting else deployed(*objects, digest="")
    return plan_removal(inventory, (), home, deleting=deleting)


def spared(plan):
    return [each.name for each in plan.spared]


@pytest.mark.parametrize("deleting", [False, True])
@pytest.mark.parametrize(
    ("objects", "order"),
    [
        ([], ""),
        ([config_map("a", apply_order=1), config_map("b")], "a b"),
        ([config_map("b", delete_order=10), config_map("a", delete_order=9), WEB], "web | a | b"),
        ([WEB, config_map("a", delete_order=-1)], "a | web"),
        ([NS, config_map("a", namespace="ns"), WEB], "web > a | ns"),
        ([crd(), WIDGET], "w | crd"),
        ([NS, crd(), WEB, WIDGET], "w | crd > web | ns"),
        ([api_service(), obj("Service", "svc"), obj("Metric", "m")], "m | api > svc"),
        ([obj("Role", "role"), obj("RoleBinding", "bind"), config_map("a")], "a > bind role"),
    ],
)
def test_the_order_of_removal(objects, order, deleting):
    plan = removal(*objects, deleting=deleting)
    assert (outline(plan), plan.spared, plan.notes) == (order, (), ())


def test_instances_of_additional_types_go_while_their_operator_runs():
    additional = [TypePattern(group="example.com", kind="*")]
    assert (
        outline(plan_removal(deployed(WEB, WIDGET), additional, "home", deleting=True)) == "w | web"
    )


@pytest.mark.parametrize("deleting", [False, True])
@pytest.mark.parametrize(
    ("name", "home", "stays"),
    [
        *[
            (each, None, True)
            for each in ("default", "kube-system", "kube-public", "kube-node-lease")
        ],
        ("home", "home", True),
        ("home", None, False),
        ("kube-flannel", "home", False),
    ],
)
def test_permanent_namespaces_are_orphaned(name, home, stays, deleting):
    plan = removal(obj("Namespace", name), config_map(name), deleting=deleting, home=home)
    policies = {e.kind: e.delete_policy for stage in plan.stages for group in stage for e in group}
    assert policies == {"Namespace": "Orphan" if stays else "Delete", "ConfigMap": "Delete"}
    assert spared(plan) == [name] * stays


@pytest.mark.parametrize(
    ("policy", "on_prune", "on_deletion"),
    [
        ("delete", False, False),
        ("orphan", True, True),
        ("orphan-on-apply", True, False),
        ("orphan-on-delete", False, True),
    ],
)
def test_an_orphan_keeps_its_namespace_and_its_crd(policy, on_prune, on_deletion):
    objects = NS, obj("Namespace", "other"), crd(), obj("Widget", "w", "ns", delete_policy=policy)
    assert spared(removal(*objects, deleting=False)) == ["ns", "crd"] * on_prune
    assert spared(removal(*objects, deleting=True)) == ["ns", "crd"] * on_deletion


def test_an_orphan_that_was_purged_keeps_nothing():
    purged = deployed(obj("Job", "job", "ns", delete_policy="orphan"), phase="Completed")
    assert spared(plan_removal(deployed(NS).updated(purged), (), "home", deleting=True)) == []


@pytest.mark.parametrize(
    ("obsolete", "kept", "order", "notes"),
    [
        (WEB, WIDGET, "web", []),
        (NS, WIDGET, "ns", []),
        (crd(), WEB, "crd", []),
        (
            NS,
            obj("Widget", "w", "ns"),
            "",
            ["Namespace ns is not pruned while it holds Widget ns/w"],
        ),
        (
            crd(),
            WIDGET,
            "",
            ["CustomResourceDefinition crd is not pruned while it holds Widget home/w"],
        ),
    ],
)
def test_a_prune_takes_nothing_that_is_still_rendered(obsolete, kept, order, notes):
    inventory = deployed(kept).updated(deployed(obsolete, digest=""))
    plan = plan_removal(inventory, (), "home", deleting=False)
    assert (outline(plan), list(plan.notes), plan.spared) == (order, notes, ())
    everything = plan_removal(inventory, (), "home", deleting=True)
    assert sum(len(group) for stage in everything.stages for group in stage) == 2
