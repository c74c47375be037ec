"""What the presets read out of objects, and for how long."""

import pytest

from holdfast_common.kube.discovery import Location, State
from holdfast_common.kube.objects import Resource
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.presets import preset_rules
from holdfast_common.runtime.resolver import Resolution

KINDS = {"pods": "Pod", "jobs": "Job", "replicasets": "ReplicaSet"}
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
PULLS = {"imagePullSecrets": [{"name": "a"}]}


def bound_rules(preset):
    rules, watched = preset_rules(preset, "r", "example.com/f")

    def served(each):
        namespaced = not each.resources.endswith(("classes", "volumes", "clusterissuers"))
        kind = KINDS.get(each.resources, each.resources)
        found = Resource(each.candidates[0], each.resources, kind, namespaced, verbs=("watch",))
        return Location(State.SERVED, found)

    resolution = Resolution(watched, {name: served(each) for name, each in watched.items()})
    return [BoundRule(each, resolution, ()) for each in rules]


def used(preset, plural, spec, metadata=None, **rest):
    obj = {"metadata": {"namespace": "n", **(metadata or {})}, "spec": spec, **rest}
    return sorted(
        str(key)
        for bound in bound_rules(preset)
        for each in bound.referrers
        if each.resource.plural == plural
        for key in each.uses(obj)
    )


@pytest.mark.parametrize(
    ("plural", "spec", "metadata", "status", "counts"),
    [
        ("pods", {}, {}, {"phase": "Pending"}, True),
        ("pods", {}, {**DELETED, "deletionGracePeriodSeconds": 30}, {"phase": "Running"}, True),
        ("pods", {}, {**DELETED, "deletionGracePeriodSeconds": 0}, {"phase": "Running"}, False),
        ("pods", {}, {}, {"phase": "Failed"}, False),
        ("jobs", {"suspend": True}, {}, {}, True),
        ("jobs", {}, {}, {"conditions": [{"type": "Complete", "status": "False"}]}, True),
        ("jobs", {}, {}, {"conditions": [{"type": "Failed", "status": "True"}]}, False),
        ("replicasets", {"replicas": 0}, {}, {"replicas": 1}, True),
        ("replicasets", {"replicas": 0}, {}, {"replicas": 0}, False),
        ("deployments", {"replicas": 0}, {}, {}, True),
        ("deployments", {}, DELETED, {}, False),
    ],
)
def test_how_long_a_workload_counts(plural, spec, metadata, status, counts):
    spec = {**spec, **PULLS, "template": {"spec": PULLS}}
    assert used("secrets", plural, spec, metadata, status=status) == ["n/a"] * counts


def test_a_gateway_names_secrets_by_default_and_config_maps_by_kind():
    refs = [
        {"name": "plain"},
        {"name": "far", "namespace": "other", "kind": "Secret", "group": ""},
        {"name": "foreign", "kind": "Secret", "group": "example.com"},
    ]
    validation = {"caCertificateRefs": [{"name": "ca", "kind": "ConfigMap", "group": ""}]}
    spec = {
        "listeners": [{"name": "http"}, {"tls": {"certificateRefs": refs}}],
        "tls": {"frontend": {"default": {"validation": validation}}},
    }
    assert used("secrets", "gateways", spec) == ["n/plain", "other/far"]
    assert used("configmaps", "gateways", spec) == ["n/ca"]


def test_a_deleted_component_keeps_only_its_kubeconfig():
    spec = {
        "kubeConfig": {"secretRef": {"name": "cluster"}},
        "valuesFrom": [{"name": "secret"}, {"name": "map", "kind": "ConfigMap"}],
    }
    assert used("secrets", "components", spec) == ["n/cluster", "n/secret"]
    assert used("configmaps", "components", spec) == ["n/map"]
    assert used("secrets", "components", spec, DELETED) == ["n/cluster"]


def test_secrets_of_cluster_scoped_referrers_are_found_in_the_right_namespace():
    assert used("secrets", "clusterissuers", {"ca": {"secretName": "a"}}) == ["cert-manager/a"]
    volume = {"azureFile": {"secretName": "a"}, "claimRef": {"namespace": "claims"}}
    assert used("secrets", "persistentvolumes", volume, DELETED) == ["claims/a"]
    assert used("secrets", "certificates", {"secretName": "an-output"}) == []


@pytest.mark.parametrize(
    ("reference", "wanted"),
    [
        ({}, ["n/a"]),
        ({"kind": "ClusterIssuer", "group": "cert-manager.io"}, ["a"]),
        ({"kind": "Issuer", "group": "example.com"}, []),
    ],
)
def test_an_issuer_is_told_from_its_namesakes(reference, wanted):
    preset = "cert-manager-issuers"
    assert used(preset, "certificates", {"issuerRef": {"name": "a", **reference}}) == wanted
    annotations = {f"cert-manager.io/issuer-{key}": value for key, value in reference.items()}
    annotations["cert-manager.io/issuer"] = "a"
    assert used(preset, "ingresses", {}, {"annotations": annotations}) == wanted


@pytest.mark.parametrize(
    ("preset", "metadata"),
    [
        ("configmaps", {"name": "kube-root-ca.crt"}),
        ("secrets", {"name": "a", "annotations": {"helm.sh/hook": "pre-upgrade"}}),
        ("priorityclasses", {"name": "system-node-critical"}),
        ("secrets", {"name": "a", "annotations": {"kubernetes.io/service-account.name": "a"}}),
    ],
)
def test_what_a_finalizer_cannot_help_is_left_out(preset, metadata):
    (bound,) = bound_rules(preset)
    assert not bound.rule.covers({"metadata": metadata})
    assert bound.rule.covers({"metadata": {"name": "other"}})


@pytest.mark.parametrize(
    ("tool", "hook", "policy", "covered"),
    [
        ("helm.sh", "pre-delete", "hook-succeeded", False),
        ("helm.sh", "pre-install", "hook-failed, before-hook-creation", False),
        ("helm.sh", "pre-install", "hook-failed", True),
        ("argocd.argoproj.io", "PreSync", None, False),
        ("argocd.argoproj.io", "PreSync", "HookSucceeded", False),
        ("argocd.argoproj.io", "PreSync", "HookFailed", True),
        ("argocd.argoproj.io", "Skip", None, True),
    ],
)
def test_a_hook_whose_deletion_its_tool_waits_for_is_left_out(tool, hook, policy, covered):
    annotations = {f"{tool}/hook": hook}
    annotations |= {f"{tool}/hook-delete-policy": policy} if policy else {}
    (bound,) = bound_rules("secrets")
    assert bound.rule.covers({"metadata": {"name": "a", "annotations": annotations}}) == covered
