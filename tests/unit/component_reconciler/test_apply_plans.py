"""In which order objects are applied, and what a plan makes of the inventory."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.inventory import SCHEDULED, Inventory
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.plan.planner import plan_apply, plan_repair
from tests.unit.component_reconciler.builders import (
    UPSTREAMS_DIGEST,
    api_service,
    config_map,
    crd,
    deployed,
    manifests,
    obj,
)

A, B = config_map("a"), config_map("b")
EDITED = config_map("a", "2")
THEN = "2030-01-01T00:00:00Z"


def outline(plan):
    """`|` waits for readiness, `>` for the writes before it, and `-x` purges x."""
    return " | ".join(
        " > ".join(" ".join(sorted(each.item.name for each in group)) for group in step.groups)
        + "".join(f" -{each.name}" for each in step.purge)
        for step in plan.steps
    )


@pytest.mark.parametrize(
    ("objects", "order"),
    [
        ([], ""),
        ([B, A, obj("Secret", "c")], "a b c"),
        ([config_map("c", apply_order=10), config_map("b", apply_order=9), A], "a | b | c"),
        ([A, obj("Deployment", "early", apply_order=-1)], "early | a"),
        ([obj("Deployment", "web"), A, obj("Namespace", "ns")], "ns > a > web"),
        ([obj("Job", "job"), obj("RoleBinding", "bind"), obj("Role", "role")], "role > bind > job"),
        ([obj("Pod", "pod"), obj("ServiceAccount", "account")], "account > pod"),
        ([obj("Pod", "pod"), obj("ValidatingWebhookConfiguration", "hook")], "pod > hook"),
        ([obj("Widget", "w"), obj("Deployment", "web")], "w web"),
        ([obj("Widget", "w"), obj("Deployment", "web"), crd()], "crd > web | w"),
        ([obj("Metric", "m"), api_service(), obj("Service", "svc")], "svc | api | m"),
        ([obj("Widget", "w"), config_map("a", apply_order=1), crd()], "crd | w | a"),
    ],
)
def test_waves_stages_and_ranks(objects, order):
    assert outline(plan_apply(manifests(*objects), Inventory(), ())) == order


@pytest.mark.parametrize(
    ("group", "kind", "order"),
    [
        ("example.com", "Widget", "web | w"),
        ("example.com", "*", "web | w"),
        ("*.com", "Widget", "web | w"),
        ("*", "Widget", "web | w"),
        ("*.example.com", "Widget", "w web"),
        ("example.com", "Gadget", "w web"),
    ],
)
def test_instances_of_additional_types_come_last(group, kind, order):
    wanted = manifests(obj("Widget", "w"), obj("Deployment", "web"))
    assert outline(plan_apply(wanted, Inventory(), [TypePattern(group=group, kind=kind)])) == order


@pytest.mark.parametrize(
    ("purge_order", "order"),
    [
        (-5, "job -job | crd | w | z"),
        (-1, "job -job | crd | w | z"),
        (0, "job | crd | w -job | z"),
        (5, "job | crd | w | z -job"),
        (99, "job | crd | w | z -job"),
    ],
)
def test_an_object_is_purged_after_the_whole_wave_of_its_purge_order(purge_order, order):
    job = obj("Job", "job", apply_order=-5, purge_order=purge_order)
    wanted = manifests(job, crd(), obj("Widget", "w"), config_map("z", apply_order=5))
    assert outline(plan_apply(wanted, Inventory(), ())) == order


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["Secret", "Job", "Role", "Widget"]),
            st.integers(0, 3),
            st.none() | st.integers(0, 3),
        ),
        max_size=8,
    )
)
def test_any_plan_applies_each_object_once_by_wave_and_purges_on_time(drawn):
    objects = [
        obj(kind, f"n{at}", apply_order=wave, purge_order="" if stay is None else wave + stay)
        for at, (kind, wave, stay) in enumerate(drawn)
    ]
    wanted = manifests(crd(), *objects)
    plan = plan_apply(wanted, Inventory(), ())
    assert sorted(e.item.id for e in plan.manifests) == sorted(e.item.id for e in wanted)
    waves = [{e.item.apply_order for group in step.groups for e in group} for step in plan.steps]
    assert all(len(each) == 1 for each in waves) and waves == sorted(waves, key=min)
    for each in wanted:
        purges = [at for at, step in enumerate(plan.steps) if each.item.id in step.purge]
        last = each.options.purge_order
        assert purges == ([] if last is None else [sum(min(e) <= last for e in waves) - 1])


@pytest.mark.parametrize(
    ("before", "wanted", "rebuilt", "phase", "changed"),
    [
        ({}, A, False, "Ready", False),
        ({}, EDITED, False, SCHEDULED, True),
        ({"phase": "Creating"}, A, False, "Creating", False),
        ({"phase": SCHEDULED, "status": ""}, A, False, SCHEDULED, False),
        ({"phase": SCHEDULED, "status": ""}, EDITED, False, SCHEDULED, True),
        ({"phase": ""}, A, False, SCHEDULED, True),
        ({"phase": "Completed"}, A, False, "Completed", False),
        ({"phase": "Completed"}, EDITED, False, SCHEDULED, True),
        ({"phase": "Completed"}, EDITED, True, "Completed", False),
        ({"phase": "Completing"}, EDITED, True, "Completing", False),
        ({}, EDITED, True, SCHEDULED, True),
        ({"digest": UPSTREAMS_DIGEST}, A, False, "Ready", False),
        ({"digest": UPSTREAMS_DIGEST, "phase": "Completed"}, A, False, "Completed", False),
        ({"digest": "", "phase": "Deleting"}, A, False, SCHEDULED, True),
    ],
)
def test_an_object_keeps_its_phase_while_it_is_the_same(before, wanted, rebuilt, phase, changed):
    (manifest,) = manifests(wanted)
    plan = plan_apply([manifest], deployed(A, last_applied_at=THEN, **before), (), rebuilt=rebuilt)
    (item,) = plan.inventory
    assert (item.phase, plan.changed, plan.new) == (phase, changed, ())
    assert (item.digest, item.last_applied_at) == (manifest.item.digest, THEN)
    assert [each.item for each in plan.manifests] == [item]


@pytest.mark.parametrize(
    ("policy", "value", "inputs", "changed"),
    [
        ("on-object-change", "1", "second", False),
        ("on-object-change", "2", "first", True),
        ("on-object-or-component-change", "1", "first", False),
        ("on-object-or-component-change", "1", "second", True),
        ("on-object-or-component-change", "2", "first", True),
        ("once", "2", "second", False),
    ],
)
def test_the_reconcile_policy_says_what_is_a_change(policy, value, inputs, changed):
    before, after = (config_map("a", each, reconcile_policy=policy) for each in ("1", value))
    wanted = manifests(after, inputs=inputs)
    assert plan_apply(wanted, deployed(before), ()).changed is changed


def test_what_upstream_applied_for_an_older_revision_is_written_again():
    inventory = deployed(A, digest=UPSTREAMS_DIGEST).superseded()
    assert [each.phase for each in plan_apply(manifests(A), inventory, ()).inventory] == [SCHEDULED]


@pytest.mark.parametrize(
    ("before", "after", "new", "obsolete"),
    [
        ([A], [A, B], ["b"], []),
        ([A, B], [A], [], ["b"]),
        ([A], [config_map("a", namespace="other")], ["a"], ["a"]),
        ([A], [obj("Secret", "a")], ["a"], ["a"]),
        ([obj("Widget", "w")], [obj("Widget", "w") | {"apiVersion": "example.com/v2"}], [], []),
    ],
)
def test_new_and_obsolete_objects_are_told_by_identity_and_once(before, after, new, obsolete):
    plan = plan_apply(manifests(*after), deployed(*before), ())
    assert plan.changed and [each.item.name for each in plan.new] == new
    assert [(e.name, e.phase) for e in plan.inventory.obsolete] == [
        (name, "ScheduledForDeletion") for name in obsolete
    ]
    again = plan_apply(manifests(*after), plan.inventory, ())
    assert (again.changed, again.new, again.inventory) == (False, (), plan.inventory)


def test_a_deletion_under_way_is_not_scheduled_again():
    inventory = deployed(A).updated(deployed(B, digest="", phase="Deleting"))
    plan = plan_apply(manifests(A), inventory, ())
    assert plan.inventory == inventory and not plan.changed


@pytest.mark.parametrize(
    ("objects", "order"),
    [
        ([A, B], "a b"),
        ([A], "a"),
        ([EDITED, B], "b"),
        ([A, config_map("new")], "a"),
        ([config_map("going")], ""),
    ],
)
def test_a_repair_covers_only_what_runs_and_leaves_the_inventory(objects, order):
    inventory = deployed(A, B).updated(deployed(config_map("going"), digest=""))
    plan = plan_repair(manifests(*objects), inventory, ())
    assert outline(plan) == order and plan.inventory == inventory
    assert plan.repair_only and not plan.changed and not plan.new


def test_a_repair_keeps_the_policies_of_the_inventory():
    wanted = manifests(A, updatePolicy="Recreate", adoptionPolicy="Always")
    assert [e.item for e in plan_repair(wanted, deployed(A), ()).manifests] == list(deployed(A))
