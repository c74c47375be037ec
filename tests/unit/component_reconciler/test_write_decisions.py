"""What is done about one object, given its manifest and its live state."""

import copy
import dataclasses
from datetime import UTC, datetime

import pytest

from holdfast_component_reconciler.api.inventory import SCHEDULED, Owner
from holdfast_component_reconciler.api.names import (
    DIGEST,
    IGNORE_FIELDS,
    OPERATOR,
    OWNER_ID,
    PAUSED,
)
from holdfast_component_reconciler.plan.decision import Action, Decision, decide, reapply_in
from tests.unit.component_reconciler.builders import (
    OWNER,
    UPSTREAMS_DIGEST,
    config_map,
    deployed,
    manifests,
    obj,
)

OTHER = Owner.of("cluster", "team/other")
NOW = datetime(2030, 1, 1, 0, 10, tzinfo=UTC)
KEY = ("data", "key")


def manifest_of(body, phase="Ready"):
    (manifest,) = manifests(body)
    return dataclasses.replace(manifest, item=manifest.item.changed(phase=phase))


def field_set(value):
    return {f"f:{k}": field_set(v) for k, v in value.items()} if isinstance(value, dict) else {}


def applied(manifest):
    live = copy.deepcopy(manifest.body)
    entry = {"manager": OPERATOR, "operation": "Apply", "fieldsV1": field_set(live)}
    live["metadata"]["managedFields"] = [entry]
    return live


def edited(live, path, value, manager="kubectl-edit"):
    """The editor takes the field from whoever had it."""
    entries, (*parents, last) = live["metadata"]["managedFields"], path
    container, ours, theirs = live, entries[0]["fieldsV1"], {}
    entries.append({"manager": manager, "operation": "Update", "fieldsV1": theirs})
    for step in parents:
        container, ours, theirs = (
            container[step],
            ours[f"f:{step}"],
            theirs.setdefault(f"f:{step}", {}),
        )
    container[last], theirs[f"f:{last}"] = value, {}
    ours.pop(f"f:{last}", None)
    return live


def annotated(live, name, value):
    return edited(live, ("metadata", "annotations", name), value)


def existing(owner):
    live = config_map("a", "theirs")
    if owner:
        live["metadata"] |= {"labels": {OWNER_ID: owner.label}, "annotations": {OWNER_ID: owner.id}}
    return live


def action(manifest, live, reapply=False):
    return decide(manifest, live, OWNER, reapply=reapply).action


EXPIRING = obj("Job", "a", body={"spec": {"ttlSecondsAfterFinished": 0}})


@pytest.mark.parametrize(
    ("body", "phase", "decision"),
    [
        (config_map("a"), SCHEDULED, Decision(Action.CREATE)),
        (config_map("a"), "Ready", Decision(Action.CREATE, "it was deleted")),
        (
            config_map("a", reconcile_policy="once"),
            "Ready",
            Decision(Action.CREATE, "it was deleted"),
        ),
        (obj("Job", "a"), "Ready", Decision(Action.CREATE, "it was deleted")),
        (EXPIRING, "Ready", Decision(Action.COMPLETE)),
        (EXPIRING, "Creating", Decision(Action.CREATE, "it was deleted")),
        (EXPIRING, SCHEDULED, Decision(Action.CREATE)),
    ],
)
def test_a_missing_object(body, phase, decision):
    assert decide(manifest_of(body, phase), None, OWNER, reapply=False) == decision


@pytest.mark.parametrize(
    ("policy", "write"),
    [
        ("ssa-override", Action.APPLY),
        ("ssa-merge", Action.APPLY),
        ("replace", Action.REPLACE),
        ("recreate", Action.RECREATE),
    ],
)
def test_a_changed_manifest_is_written_by_its_policy_and_only_once(policy, write):
    old, new = (config_map("a", each, update_policy=policy) for each in "12")
    scheduled = manifest_of(new, SCHEDULED)
    assert decide(scheduled, applied(manifest_of(old)), OWNER, reapply=False) == Decision(write)
    assert action(scheduled, applied(scheduled)) is Action.NONE
    assert action(manifest_of(new), applied(scheduled)) is Action.NONE


@pytest.mark.parametrize("kind", ["Namespace", "CustomResourceDefinition"])
def test_what_holds_other_objects_is_never_recreated(kind):
    manifest = manifest_of(obj(kind, "a", update_policy="recreate"), SCHEDULED)
    assert action(manifest, applied(manifest_of(obj(kind, "a")))) is Action.APPLY


@pytest.mark.parametrize(
    ("options", "path", "manager", "repaired"),
    [
        ({}, KEY, "kubectl-edit", True),
        ({}, KEY, "operator", True),
        ({"update_policy": "ssa-merge"}, KEY, "kubectl-edit", True),
        ({"update_policy": "replace"}, KEY, "kubectl-edit", False),
        ({"update_policy": "recreate"}, KEY, "kubectl-edit", False),
        ({"reconcile_policy": "once"}, KEY, "kubectl-edit", False),
        ({}, ("data", "added"), "kubectl-patch", True),
        ({}, ("data", "added"), "operator", False),
        ({"update_policy": "ssa-merge"}, ("data", "added"), "kubectl-patch", False),
    ],
)
def test_which_edits_are_undone(options, path, manager, repaired):
    manifest = manifest_of(config_map("a", **options))
    live = edited(applied(manifest), path, "theirs", manager)
    undo = Decision(Action.APPLY, f"{manager} changed {'.'.join(path)}")
    assert decide(manifest, live, OWNER, reapply=False) == (
        undo if repaired else Decision(Action.NONE)
    )


def test_a_placeholder_that_was_filled_in_is_no_edit():
    manifest = manifest_of(obj("ConfigMap", "a", body={"data": {"key": "", "other": "1"}}))
    assert action(manifest, edited(applied(manifest), KEY, "filled", "injector")) is Action.NONE


@pytest.mark.parametrize("on_live_object", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        (PAUSED, "true", Action.PAUSE),
        (PAUSED, "false", Action.APPLY),
        (IGNORE_FIELDS, "data.key", Action.NONE),
        (IGNORE_FIELDS, "data.other", Action.APPLY),
    ],
)
def test_annotations_that_let_an_edit_stand(name, value, wanted, on_live_object):
    body = config_map("a")
    body["metadata"]["annotations"] = {} if on_live_object else {name: value}
    manifest = manifest_of(body)
    live = edited(applied(manifest), KEY, "theirs")
    assert action(manifest, annotated(live, name, value) if on_live_object else live) is wanted


def test_a_new_manifest_lifts_its_own_pause_but_not_a_users():
    paused, new = config_map("a"), manifest_of(config_map("a", "2"), SCHEDULED)
    paused["metadata"]["annotations"][PAUSED] = "true"
    assert action(new, applied(manifest_of(paused))) is Action.APPLY
    live = annotated(applied(manifest_of(config_map("a"))), PAUSED, "true")
    assert action(new, live, reapply=True) is Action.PAUSE


@pytest.mark.parametrize(
    ("policy", "phase", "stamp", "value", "wanted"),
    [
        ("recreate", SCHEDULED, UPSTREAMS_DIGEST, "1", Action.RESTAMP),
        ("recreate", SCHEDULED, UPSTREAMS_DIGEST, "older", Action.RECREATE),
        ("recreate", "Ready", UPSTREAMS_DIGEST, "1", Action.RESTAMP),
        ("recreate", "Ready", "", "1", Action.RESTAMP),
        ("replace", "Ready", UPSTREAMS_DIGEST, "1", Action.RESTAMP),
        ("ssa-merge", "Ready", UPSTREAMS_DIGEST, "1", Action.APPLY),
        ("ssa-merge", "Ready", "", "1", Action.APPLY),
    ],
)
def test_nothing_is_recreated_for_its_stamp_alone(policy, phase, stamp, value, wanted):
    manifest = manifest_of(config_map("a", update_policy=policy), phase)
    assert (
        action(manifest, edited(annotated(applied(manifest), DIGEST, stamp), KEY, value)) is wanted
    )


@pytest.mark.parametrize(
    ("policy", "owner"),
    [
        ("never", OWNER),
        ("if-unowned", OWNER),
        ("if-unowned", None),
        ("always", None),
        ("always", OTHER),
    ],
)
def test_what_may_be_adopted(policy, owner):
    manifest = manifest_of(config_map("a", adoption_policy=policy), SCHEDULED)
    assert action(manifest, existing(owner)) is Action.APPLY


def test_an_owner_label_that_was_removed_is_put_back_even_under_never():
    manifest = manifest_of(config_map("a", adoption_policy="never"))
    live = edited(applied(manifest), ("metadata", "labels", OWNER_ID), "")
    assert action(manifest, live) is Action.APPLY


@pytest.mark.parametrize(
    ("policy", "write"), [("ssa-merge", Action.APPLY), ("replace", Action.REPLACE)]
)
def test_a_reapply_undoes_nothing(policy, write):
    manifest = manifest_of(config_map("a", update_policy=policy))
    assert decide(manifest, applied(manifest), OWNER, reapply=True) == Decision(write)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, 3000),
        ({"update_policy": "replace"}, 3000),
        ({"update_policy": "recreate"}, None),
        ({"reconcile_policy": "once"}, None),
    ],
)
def test_when_a_reapply_is_due(options, seconds):
    (item,) = deployed(config_map("a", **options), last_applied_at="2030-01-01T00:00:00Z")
    assert reapply_in(item, 3600, NOW) == seconds
