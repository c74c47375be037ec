"""A new user's first steps on a plain cluster, with the chart's own roles."""

import typing

import pytest
import yaml

from holdfast_cli.catalog import crd_manifests
from holdfast_common.protection.presets import Preset, preset_rules
from holdfast_sandbox.errors import SandboxError
from holdfast_sandbox.workloads import start_workloads
from tests.support.admission import refusal
from tests.support.api import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    PROTECTION_RULE,
    SECRET,
    SERVICE_ACCOUNT,
    Api,
    Kind,
)
from tests.support.chart import KEYS, ROOT, WITH_BIN, route_webhook
from tests.support.data import CLAIM, bound_claim
from tests.support.deployed import POD, manifest
from tests.support.launcher import wait_healthy
from tests.support.rules import RuleObject, pod_spec, resource, workload
from tests.support.solar import Solar
from tests.support.waiting import eventually

WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", "", False)
FOLLOWER = "holdfast-registry-protection-rules.holdfast"


def test_the_defaults_are_ready_without_solar_and_start_with_it(
    plane, api, helm, run_pods, holdfast
):
    helm.with_values("install", {})
    services = run_pods(*KEYS.values())
    for each in services.values():
        wait_healthy(each)
    eventually(lambda: holdfast("doctor", limited=False)[0] == 0, "doctor finds no fault")

    rule = RuleObject(api).create(preset="configmaps")
    rule.wait("RightsMissing", "lacks these rights: get, patch on configmaps.")
    referrer = {**resource(SERVICE_ACCOUNT), "references": [{"name": "metadata.name"}]}
    rule.edit(preset=None, protected=resource(CONFIG_MAP), referrers=[referrer])
    label = "holdfast.dev/aggregate-to-registry-protection"
    rule.wait("RightsMissing", label)
    plane.start_controller_manager(["clusterrole-aggregation"])
    verbs = ["get", "list", "watch", "patch"]
    rights = [{"apiGroups": [""], "resources": ["configmaps", "serviceaccounts"], "verbs": verbs}]
    api.create(CLUSTER_ROLE, "mine", metadata={"labels": {label: "true"}}, rules=rights)
    rule.wait(count=0)  # the chart's ConfigMaps have such names, and are left out

    plane.install_crds(crd_manifests(["solar.opendefense.cloud"]))
    Solar(api).add_protected("shop")
    Solar(api).add_bound("main")


def test_one_rule_refuses_a_person_and_lets_helm_uninstall(plane, api, helm, run_pods, tmp_path):
    values = {"webhook": {"enabled": True}, "registryProtection": {"presetRights": True}}
    helm.with_values("install", values)
    service = run_pods("registry-protection")["registry-protection"]
    start_workloads(plane, "default")
    plane.kubectl("apply", "-f", str(ROOT / "examples" / "protect-secrets.yaml"))
    (rule := RuleObject(user := Api(plane), "secrets")).wait()

    def registered():
        (hook,) = api.get(WEBHOOKS, FOLLOWER)["webhooks"]
        return [each["resources"] for each in hook.get("rules", ())]

    eventually(lambda: registered() == [["secrets"]])

    def certificate():
        (hook,) = api.get(WEBHOOKS, FOLLOWER)["webhooks"]
        secret = api.get(SECRET, "holdfast-registry-protection-webhook")
        return hook["clientConfig"]["caBundle"], secret["data"]

    before = certificate()
    helm.with_values("upgrade", values)
    assert registered() == [["secrets"]] and certificate() == before
    route_to(service, api)

    objects = [
        manifest(SECRET, "password"),
        manifest(SECRET, "pull"),
        manifest(SERVICE_ACCOUNT, "app", imagePullSecrets=[{"name": "pull"}]),
        manifest(DEPLOYMENT, "app", spec=workload("app", pod_spec("password"))),
    ]
    (chart := tmp_path / "app" / "templates").mkdir(parents=True)
    (chart.parent / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (chart / "all.yaml").write_text(yaml.safe_dump_all(objects))
    helm("install", "app", chart.parent, namespace="default")
    rule.wait_holding(SECRET, "password", "pull")
    eventually(lambda: user.names(POD))
    with pytest.raises(SandboxError, match="Secret default/password is used by Deployment app"):
        plane.kubectl("delete", "secret/password", "--namespace=default", "--wait=false")
    assert "annotate it with holdfast.dev/unprotected=true" in refusal(user, SECRET, "password")
    for way_out in ("holdfast.dev/allow-delete", "holdfast.dev/unprotected"):
        user.annotate(SECRET, "password", {way_out: "true"})
        assert refusal(user, SECRET, "password") == ""
        user.annotate(SECRET, "password", {way_out: None})

    helm("uninstall", "app", "--wait", "--timeout=45s", namespace="default")
    assert user.names(SECRET) == []
    api.delete(PROTECTION_RULE, "secrets")
    eventually(lambda: registered() == [])


def test_guards_and_the_bin_need_no_further_switch(plane, api, helm, run_pods, holdfast):
    off = {name: {"enabled": False} for name in ("componentGc", "componentReconciler", "crdwatch")}
    helm.with_values("install", off | WITH_BIN)
    services, user = run_pods("registry-protection", "recycle-bin"), Api(plane)
    route_webhook(api, "holdfast-recycle-bin.holdfast", services["recycle-bin"])
    bound_claim(user)
    for preset in ("namespaces", "crds", "claims"):
        RuleObject(api, preset).create(preset=preset).wait()

    def attributed():
        user.create(SECRET, "db")
        user.delete(SECRET, "db")
        return " admin " in holdfast("deleted", limited=False)[1]

    eventually(attributed, "the bin knows who has asked")
    for service in services.values():
        wait_healthy(service)
        service.kill()
    for kind, name in ((CLAIM, "data"), (CRD, PROTECTION_RULE.crd_name)):
        assert "is guarded by the ProtectionRule" in refusal(user, kind, name)
    account = "--as=system:serviceaccount:holdfast:holdfast-registry-protection"
    with pytest.raises(SandboxError, match="may change only its marks"):
        plane.kubectl("label", "namespace", "default", "a=b", account)


def test_why_and_doctor_learn_from_the_chart(api, helm, holdfast):
    example = yaml.safe_load((ROOT / "examples" / "secrets-used-by-deployments.yaml").read_text())
    off = {name: {"enabled": False} for name in ("componentGc", "componentReconciler", "crdwatch")}
    helm.with_values(
        "install", {**off, "registryProtection": {"config": {"rules": example["rules"]}}}
    )
    assert holdfast("doctor")[1].count("not enabled in the installed chart") == 4
    metadata = {
        "labels": {"holdfast.dev/protect": "true"},
        "finalizers": ["holdfast.dev/used-by-deployment"],
    }
    api.create(SECRET, "db", metadata=metadata)
    api.create(DEPLOYMENT, "app", workload("app", pod_spec("db")))
    assert "kubectl delete deployments.apps/app" in holdfast("why", "secret/db")[1]


def route_to(service, api):
    route_webhook(api, FOLLOWER, service)
    api.create(SECRET, "probe")

    def answers():
        api.request("DELETE", api.path(SECRET, "probe") + "?dryRun=All")
        return service.metric("holdfast_webhook_answers_total", result="allowed")

    eventually(answers, "the API server calls the webhook")


def test_the_switch_gives_every_preset_its_rights(template):
    objects = template({"registryProtection": {"presetRights": True}})
    granted = {
        (verb, f"{plural}.{group}".removesuffix("."))
        for each in objects["ClusterRole/holdfast-registry-protection:holdfast"]["rules"]
        for group in each["apiGroups"]
        for plural in each["resources"]
        for verb in each["verbs"]
    }
    for preset in typing.get_args(Preset):
        rules, watched = preset_rules(preset, "r", "example.com/f")
        needed = {(verb, name) for name in watched for verb in ("list", "watch")}
        needed |= {(verb, each.protected) for each in rules for verb in ("get", "patch")}
        assert needed - granted == set()
