"""Who holds an obsolete object."""

import pytest

from holdfast_common.references.pod_specs import WORKLOADS
from holdfast_component_reconciler.api.inventory import Id, Inventory
from holdfast_component_reconciler.api.names import PAUSED
from holdfast_component_reconciler.plan.referrers import holders, referrer_of
from tests.unit.component_reconciler.builders import deployed, obj

POD_SPEC = {"serviceAccountName": "robot", "volumes": [{"configMap": {"name": "old"}}]}


def user(kind, name, owner=None, status=None, **metadata):
    workload = next(each for each in WORKLOADS if each.resource.kind == kind)
    body = POD_SPEC
    for step in reversed(workload.pod_spec.split(".")):
        body = {step: body}
    metadata |= {"name": name, "namespace": "home", "uid": name}
    metadata["ownerReferences"] = (
        [{"apiVersion": "v1", "kind": "Any", "name": owner, "uid": owner}] if owner else []
    )
    return referrer_of(workload, body | {"metadata": metadata, "status": status or {"replicas": 1}})


def names(users, inventory=None):
    return [
        str(each)
        for each in holders(Id("", "ConfigMap", "home", "old"), users, inventory or Inventory())
    ]


@pytest.mark.parametrize("kind", [each.resource.kind for each in WORKLOADS])
def test_every_kind_names_what_its_pod_spec_does(kind):
    assert user(kind, "a").uses == {
        Id("", "ConfigMap", "home", "old"),
        Id("", "ServiceAccount", "home", "robot"),
    }


def test_a_pod_counts_until_it_has_stopped():
    assert user("Pod", "a", deletionTimestamp="now", deletionGracePeriodSeconds=30)
    assert not user("Pod", "a", status={"phase": "Failed"})


def test_an_owner_stands_for_what_it_made_unless_it_is_the_revisions_own():
    family = [user("Pod", "p", "r"), user("ReplicaSet", "r", "web"), user("Deployment", "web")]
    assert names([user("Pod", "alone"), *family]) == ["Deployment web", "Pod alone"]
    assert names(family, deployed(obj("Deployment", "web"))) == ["ReplicaSet r"]
    assert names([user("Pod", "a", "b"), user("Pod", "b", "a")]) == ["Pod a", "Pod b"]


def test_an_own_workload_holds_only_if_the_revision_does_not_decide_its_template():
    web, inventory = user("Deployment", "web"), deployed(obj("Deployment", "web"), obj("Pod", "p"))
    assert names([web], inventory) == []
    assert names([user("Pod", "p")], inventory) == ["Pod p"]
    assert names([user("Deployment", "web", annotations={PAUSED: "true"})], inventory)
    assert names([web], deployed(obj("Deployment", "web", reconcile_policy="once")))
    assert names([web], deployed(obj("Deployment", "web"), digest=""))
