"""In which order objects are deleted."""

import pytest

from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.plan import order
from holdfast_component_reconciler.plan.planner import removal_stages
from tests.unit.component_reconciler.builders import api_service, config_map, crd, deployed, obj

NS, WEB, WIDGET = obj("Namespace", "ns"), obj("Deployment", "web"), obj("Widget", "w")
CHILD, ROLE = obj("Component", "child"), obj("Role", "role")


def outline(inventory, *, deleting=True, additional=(), **finalizers):
    """`|` waits until all before it is gone, and `>` for the requests before it."""
    held = {item.id: [finalizers[item.name]] for item in inventory if item.name in finalizers}
    return " | ".join(
        " > ".join(" ".join(sorted(e.name for e in group)) for group in order.delete_groups(step))
        for stage in removal_stages(inventory, additional, deleting=deleting)
        for step in order.finalizer_steps(stage, held)
    )


@pytest.mark.parametrize("deleting", [False, True])
@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([], ""),
        ([config_map("a", apply_order=1), config_map("b")], "a b"),
        ([config_map("b", delete_order=10), config_map("a", delete_order=9), WEB], "web | a | b"),
        ([WEB, config_map("a", delete_order=-1)], "a | web"),
        ([NS, config_map("a", namespace="ns"), WEB], "web > a | ns"),
        ([crd(), WIDGET], "w | crd"),
        ([NS, crd(), WEB, WIDGET], "w | crd > web | ns"),
        ([api_service(), obj("Service", "svc"), obj("Metric", "m")], "m | api > svc"),
        ([ROLE, obj("RoleBinding", "bind"), config_map("a")], "a | bind role"),
        ([obj("PersistentVolumeClaim", "data"), WEB], "web > data"),
        ([ROLE, CHILD, WEB], "child | web | role"),
    ],
)
def test_the_order_of_removal(objects, expected, deleting):
    inventory = deployed(*objects) if deleting else deployed(*objects, digest="")
    assert outline(inventory, deleting=deleting) == expected


def test_instances_of_additional_types_go_while_their_operator_runs():
    additional = [TypePattern(group="example.com", kind="*")]
    assert outline(deployed(WEB, WIDGET), additional=additional) == "w | web"


@pytest.mark.parametrize(
    ("finalizers", "expected"),
    [
        ({}, "child | other w web > data > a | role"),
        ({"w": "example.com/f"}, "other w | child | web > data > a | role"),
        ({"a": "example.com/f"}, "other w > a | child | web > data | role"),
        ({"a": "protection.holdfast.dev/f"}, "child | other w web > data > a | role"),
        ({"data": "example.com/f"}, "child | other w web > data > a | role"),
    ],
)
def test_what_a_finalizer_may_need_goes_after_its_object(finalizers, expected):
    others = obj("Widget", "other"), obj("PersistentVolumeClaim", "data"), config_map("a")
    assert outline(deployed(WEB, WIDGET, CHILD, ROLE, *others), **finalizers) == expected


def test_a_prune_takes_only_what_is_obsolete():
    inventory = deployed(WIDGET).updated(deployed(WEB, digest=""))
    assert outline(inventory, deleting=False) == "web"
