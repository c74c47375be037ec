"""What becomes of a claim, a volume and a restored object."""

from datetime import UTC, datetime

import pytest

from holdfast_common import Key
from holdfast_common.kube.objects import CLAIMS, PODS, SECRETS, Entry, Resource
from holdfast_recycle_bin.noise import is_noise
from holdfast_recycle_bin.restore.bodies import body_of, dropped_fields
from holdfast_recycle_bin.restore.steps import decide, decide_claim, step_of
from holdfast_recycle_bin.volumes import Volume, next_for_claim, next_for_volume

KEY, NOW = Key("shop", "data"), datetime(2030, 1, 1, tzinfo=UTC)
JOBS = Resource("batch/v1", "jobs", "Job")
PLAIN = Volume("Delete", "Bound", KEY, "uid")
KEPT = PLAIN._replace(policy="Retain", own_policy="Delete")


def state(metadata=None, **fields):
    return {"metadata": {**KEY._asdict(), "uid": "uid", **(metadata or {})}, **fields}


@pytest.mark.parametrize(
    ("claim", "volume", "step"),
    [
        ("", PLAIN, "ADD_FINALIZER"),
        ("held", PLAIN, "NONE"),
        ("", None, "NONE"),
        ("held", PLAIN._replace(policy="Retain"), "REMOVE_FINALIZER"),
        ("held deleted", PLAIN, "RETAIN_VOLUME"),
        ("deleted", PLAIN, "RETAIN_VOLUME"),
        ("held deleted", KEPT, "REMOVE_FINALIZER"),
        ("held deleted", KEPT._replace(policy="Delete"), "REMOVE_FINALIZER"),
        ("held deleted", None, "REMOVE_FINALIZER"),
        ("held deleted", PLAIN._replace(claim_uid="another"), "REMOVE_FINALIZER"),
        ("", KEPT, "ADD_FINALIZER"),
        ("held", KEPT, "GIVE_POLICY_BACK"),
        ("held", KEPT._replace(phase="Available"), "NONE"),
        ("held off", PLAIN, "REMOVE_FINALIZER"),
        ("held deleted off", PLAIN, "REMOVE_FINALIZER"),
        ("off", KEPT, "GIVE_POLICY_BACK"),
    ],
)
def test_a_claim_goes_only_once_its_volume_is_safe(claim, volume, step):
    finalizers = ("holdfast.dev/keep-volume",) * ("held" in claim)
    entry = Entry(KEY, "uid", "1", 0, "then" if "deleted" in claim else None, finalizers, "pv")
    assert next_for_claim(entry, volume, enabled="off" not in claim).name == step


@pytest.mark.parametrize(
    ("changes", "step"),
    [
        ({}, "GIVE_POLICY_BACK"),
        ({"kept_until": None}, "START_CLOCK"),
        ({"kept_until": NOW.replace(year=2031)}, "WAIT"),
        ({"claim_uid": ""}, "NONE"),
        ({"phase": "Bound"}, "NONE"),
        ({"own_policy": ""}, "NONE"),
    ],
)
def test_only_a_released_volume_whose_time_is_over_is_reclaimed(changes, step):
    volume = KEPT._replace(phase="Released", kept_until=NOW)._replace(**changes)
    assert next_for_volume(volume, NOW).name == step


@pytest.mark.parametrize(
    ("policy", "reference", "action"),
    [
        ("Retain", {"uid": "uid"}, "create"),
        ("Retain", {}, "create"),
        ("Delete", {"uid": "uid"}, "lost"),
        ("Retain", {"uid": "another"}, "lost"),
        ("Retain", {"name": "another"}, "lost"),
    ],
)
def test_a_claim_comes_back_only_with_its_own_volume(policy, reference, action):
    spec = {"persistentVolumeReclaimPolicy": policy, "claimRef": KEY._asdict() | reference}
    step = step_of(CLAIMS, state(spec={"volumeName": "pv"}))
    assert decide_claim(step, None, {"metadata": {}, "spec": spec}).action.value == action


@pytest.mark.parametrize(
    ("resource", "status", "action"),
    [
        (JOBS, {"conditions": [{"type": "Complete", "status": "True"}]}, "skip"),
        (JOBS, {"conditions": [{"type": "Failed", "status": "True"}]}, "skip"),
        (JOBS, {"conditions": [{"type": "Suspended", "status": "True"}]}, "create"),
        (PODS, {"phase": "Succeeded"}, "skip"),
        (PODS, {"phase": "Running"}, "create"),
    ],
)
def test_nothing_that_has_finished_runs_again(resource, status, action):
    assert decide(step_of(resource, state(status=status)), None).action.value == action


def test_a_body_has_nothing_that_only_held_for_the_old_object():
    marks = {"holdfast.dev/allow-delete": "true", "guard.holdfast.dev/a": "b", "team": "a"}
    finalizers = ["orphan", "protection.holdfast.dev/a", "example.com/operator"]
    old = {"annotations": marks, "finalizers": finalizers, "resourceVersion": "7"}
    token = state(old, type="kubernetes.io/service-account-token", data={"token": "a", "b": "c"})
    body = body_of(SECRETS, token)
    assert body["metadata"] == KEY._asdict() | {
        "labels": {},
        "annotations": {"team": "a", "holdfast.dev/restored-from": "uid"},
        "finalizers": ["example.com/operator"],
    }
    assert body["data"] == {"b": "c"} and "token" in token["data"]


@pytest.mark.parametrize(
    ("resource", "controller", "noise"),
    [
        (PODS, "ReplicaSet", True),
        (PODS, None, False),
        (JOBS, "CronJob", True),
        (JOBS, "Db", False),
        (SECRETS, "Db", False),
        (CLAIMS, "StatefulSet", False),
    ],
)
def test_only_what_a_controller_makes_again_is_noise(resource, controller, noise):
    owners = [{"kind": controller, "name": "a", "controller": True}] if controller else []
    assert is_noise(resource, state({"ownerReferences": owners})) is noise


def test_fields_that_a_new_schema_drops_are_named():
    sent = {"status": {"id": 1}, "spec": {"a": 1, "b": 2, "none": None, "list": [{"c": 3}]}}
    stored = {"spec": {"a": 1, "list": [{}]}}
    assert list(dropped_fields(sent, stored)) == ["spec.b", "spec.list[0].c"]
