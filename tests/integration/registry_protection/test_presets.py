"""The presets, against the API server's schema and real objects."""

import re
import typing

import pytest

from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.openapi import schema_of
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.path_check import PathFindings, check_paths
from holdfast_common.protection.presets import Preset, preset_rules
from holdfast_common.references.schema_paths import Schema, spelled
from holdfast_common.runtime.resolver import resolve
from tests.support.api import DEPLOYMENT, NAMESPACE, SECRET, SERVICE_ACCOUNT, Kind
from tests.support.deployed import COMPONENT, POD, Deployer, manifest
from tests.support.rules import pod_spec, workload
from tests.support.waiting import eventually

REPLICA_SET = Kind("apps/v1", "replicasets", "ReplicaSet")
VOLUME = Kind("v1", "persistentvolumes", "PersistentVolume", False)
#: How the path to a name of each kind ends.
LOOKS = {
    "secrets": r"[sS]ecret\w*(\[\*\])?\.name|[sS]ecretName",
    "configmaps": r"[cC]onfigMap\w*(\[\*\])?\.name|[cC]onfigMapName",
    "storageclasses": r"[sS]torageClass\w*",
    "priorityclasses": r"[pP]riorityClass\w*",
    "ingressclasses": r"[iI]ngressClass\w*",
}
NO_USE = re.compile(
    r"Node: "  # a removed feature
    r"|CSIStorageCapacity: |VolumeAttachment: .*storageClassName"  # reports about the class
)


async def test_the_presets_know_every_reference_in_the_served_schemas(plane, connect):
    discovery = Discovery(connect(plane.kubeconfig))
    served, _ = await discovery.everything()
    theirs = ("example.com", "solar.opendefense.cloud")
    paths = {
        f"{each.kind}: {spelled(steps)}"
        for each in served
        if "watch" in each.verbs and not each.group.endswith(theirs)
        if each.kind != "CustomResourceDefinition"
        for steps in Schema(*await schema_of(discovery, each)).leaves()
    }
    for preset in typing.get_args(Preset):
        rules, watched = preset_rules(preset, "r", "example.com/f")
        resolution = await resolve(discovery, watched)
        for bound in (BoundRule(each, resolution, ()) for each in rules):
            assert await check_paths(discovery, bound) == PathFindings()
            known = {
                f"{each.resource.kind}: {reference.name.text}"
                for each in bound.referrers
                for reference in each.spec.references
            }
            if looks := LOOKS.get(preset):
                found = {each for each in paths if re.search(f"({looks})$", each)}
                assert found and sorted(e for e in found - known if not NO_USE.match(e)) == []


def test_a_pod_counts_until_it_has_stopped(api, start, new_rule):
    api.create(SERVICE_ACCOUNT, "default")
    for name in ("stopping", "finished", "old", "serving"):
        api.create(SECRET, name)
    for name in ("stopping", "finished"):
        api.create(POD, name, pod_spec(name, nodeName="none"))
    for name in ("old", "serving"):
        api.create(REPLICA_SET, name, {**workload(name, pod_spec(name)), "replicas": 1})
    start()
    (rule := new_rule(preset="secrets")).wait(count=4)

    api.delete(POD, "stopping")
    api.delete(SECRET, "stopping")
    api.wait_event("stopping", "DeletionBlocked", "Pod stopping")
    api.patch(POD, "finished", {"status": {"phase": "Succeeded"}}, "status")
    api.patch(REPLICA_SET, "old", {"spec": {"replicas": 0}})
    rule.wait_holding(SECRET, "stopping", "serving")
    api.request("DELETE", api.path(POD, "stopping"), {"gracePeriodSeconds": 0})
    api.wait_gone(SECRET, "stopping")


def test_an_immutable_secret_is_replaced_through_the_annotation(api, start, new_rule):
    api.create(SECRET, "key", immutable=True, stringData={"v": "1"})
    api.create(DEPLOYMENT, "app", workload("app", pod_spec("key")))
    start()
    (rule := new_rule(preset="secrets")).wait(count=1)
    api.delete(SECRET, "key")
    api.annotate(SECRET, "key", {"holdfast.dev/unprotected": "true"})
    api.wait_gone(SECRET, "key")
    api.create(SECRET, "key", immutable=True, stringData={"v": "2"})
    rule.wait_holding(SECRET, "key")


def test_a_component_renews_a_held_secret_and_goes_though_it_deletes_it_first(
    api, launch, start, new_rule
):
    launch("component-reconciler")
    start()
    (rule := new_rule(preset="secrets")).wait()
    app = Deployer(api)
    puller = manifest(
        SERVICE_ACCOUNT, "puller", {"delete-order": 1}, imagePullSecrets=[{"name": "a"}]
    )
    app.deploy(manifest(SECRET, "a"), puller)
    app.wait("Ready")
    rule.wait_holding(SECRET, "a")
    held = api.uid(SECRET, "a")
    api.delete(SECRET, "a")
    eventually(lambda: api.uid(SECRET, "a") not in (None, held), "it is made anew")
    app.wait("Ready")
    rule.wait_holding(SECRET, "a")
    api.delete(COMPONENT, "app")
    api.wait_gone(COMPONENT, "app")
    api.wait_gone(SECRET, "a")


@pytest.fixture
def volume(api):
    """A retained PersistentVolume that names the Secret storage."""
    secret = {"name": "storage", "namespace": api.namespace}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "example.com", "volumeHandle": "a", "nodeStageSecretRef": secret},
    }
    api.create(VOLUME, api.namespace, spec)
    yield
    api.set_finalizers(VOLUME, api.namespace, None)
    api.delete(VOLUME, api.namespace)


def test_a_namespace_goes_in_spite_of_users_inside_and_outside(
    api, volume, workloads, start, new_rule
):
    for name in ("storage", "mounted", "pull"):
        api.create(SECRET, name)
    api.create(SERVICE_ACCOUNT, "puller", imagePullSecrets=[{"name": "pull"}])
    api.create(DEPLOYMENT, "app", workload("app", pod_spec("mounted")))
    start()
    new_rule(preset="secrets").wait(count=3)
    eventually(lambda: api.names(POD))
    api.delete(SECRET, "storage")
    api.wait_event("storage", "DeletionBlocked", f"PersistentVolume {api.namespace}")
    api.delete(NAMESPACE, api.namespace)
    api.wait_gone(NAMESPACE, api.namespace)
