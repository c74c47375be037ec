"""Rules that refuse: by the webhook while the service runs, and by the policy at all times."""

import contextlib

import pytest

from tests.support.admission import guard_policy_in_force, listener, refusal, registered
from tests.support.api import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    PROTECTION_RULE,
    SECRET,
    Kind,
    Refused,
)
from tests.support.crds import install_kind
from tests.support.data import CLAIM, SIZE, bound_claim
from tests.support.rules import pod_spec, workload
from tests.support.waiting import eventually

ALLOWED = {"holdfast.dev/allow-delete": "true"}


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(plane, api, start, tmp_path, cleanup):
    def run(**options):
        rules = {"protectionRules": {"webhookConfiguration": api.namespace}}
        service = start(config=listener(plane, tmp_path) | rules, **options)
        cleanup.enter_context(registered(api, "registry-protection", service))
        return service

    return run


def mark(api, kind, name):
    annotations = api.get(kind, name)["metadata"].get("annotations", {})
    return annotations.get(f"guard.holdfast.dev/{api.namespace}", "")


def only(*names):
    requirement = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(names)}
    return {"matchExpressions": [requirement]}


def wait_refused(api, kind, name, mentioning):
    eventually(lambda: mentioning in refusal(api, kind, name), f"a refusal with {mentioning!r}")


def test_a_namespace_is_guarded_also_while_the_service_is_down(
    api, new_namespace, serve, new_rule, cleanup, holdfast
):
    empty, unselected, name = new_namespace(), new_namespace(), api.namespace
    for space in (api, unselected):
        bound_claim(space)
    api.create(DEPLOYMENT, "web", workload("web", pod_spec()))
    empty.create(DEPLOYMENT, "idle", workload("idle", pod_spec()) | {"replicas": 0})
    empty.create(CLAIM, "unbound", SIZE)
    service = serve()
    rule = new_rule(preset="namespaces", namespaceSelector=only(name, empty.namespace))
    rule.wait(mentioning="Refuses to delete the namespaces that hold data", count=1)
    loss = "it holds data (PersistentVolumeClaim data) and running workloads (Deployment web)"
    told = f"is guarded by the ProtectionRule {name}: {loss}. To delete it anyway, annotate it with"
    wait_refused(api, NAMESPACE, name, told)
    assert "admission webhook" in refusal(api, NAMESPACE, name, preconditions={})
    assert loss in holdfast("why", f"namespace/{name}")[1]

    cleanup.enter_context(guard_policy_in_force(api))
    service.kill()
    wait_refused(api, NAMESPACE, name, told)
    assert [refusal(api, NAMESPACE, each.namespace) for each in (empty, unselected)] == ["", ""]
    assert refusal(api, CLAIM, "data") == refusal(api, DEPLOYMENT, "web") == ""
    api.annotate(NAMESPACE, name, ALLOWED)
    assert refusal(api, NAMESPACE, name) == ""


def test_the_webhook_asks_the_api_server_and_not_its_cache(api, serve, new_rule, proxy):
    serve(via=proxy)
    new_rule(preset="namespaces", selector=only(api.namespace)).wait(count=0)
    proxy.freeze_watches("persistentvolumeclaims")
    bound_claim(api)
    wait_refused(api, NAMESPACE, api.namespace, "PersistentVolumeClaim data")
    assert mark(api, NAMESPACE, api.namespace) == ""
    api.delete(CLAIM, "data")
    assert refusal(api, NAMESPACE, api.namespace) == ""
    proxy.inject(r"GET .*/statefulsets\?limit", status=403)
    assert "what would be lost cannot be told" in refusal(api, NAMESPACE, api.namespace)


@pytest.mark.parametrize("refuser", ["admission webhook", "ValidatingAdmissionPolicy"])
def test_a_bound_claim_is_guarded_from_tools_but_strands_no_namespace(
    api, serve, new_rule, cleanup, refuser
):
    uid = bound_claim(api)
    api.create(CLAIM, "unbound", SIZE)
    service = serve()
    new_rule(preset="claims").wait(count=1)
    if "Policy" in refuser:
        cleanup.enter_context(guard_policy_in_force(api))
        service.kill()
    wait_refused(api, CLAIM, "data", refuser)
    assert "it is bound to a volume" in refusal(api, CLAIM, "data", preconditions={"uid": uid})
    assert f"PersistentVolumeClaim {api.namespace}/data is guarded" in refusal(api, CLAIM)
    assert refusal(api, CLAIM, "unbound") == "" and api.finalizers(CLAIM, "data") == []
    api.delete(NAMESPACE, api.namespace)
    eventually(lambda: not refusal(api, CLAIM), "the namespace's contents may go")


def test_a_crd_is_guarded_for_as_long_as_it_has_instances(api, serve, new_rule, cleanup):
    kind = Kind(f"{api.namespace}.example.com/v1", "dbs", "Db")
    crd, labels = kind.crd_name, {"of": api.namespace}
    serve()
    rule = new_rule(preset="crds", selector={"matchLabels": labels})
    rule.wait(count=0)
    install_kind(api, kind)
    api.patch(CRD, crd, {"metadata": {"labels": labels}})
    for name in ("a", "b"):
        api.create(kind, name)
    wait_refused(api, CRD, crd, f"every Db would go with it, such as {api.namespace}/a")
    cleanup.enter_context(guard_policy_in_force(api))
    api.delete(kind, "a")
    wait_refused(api, CRD, crd, "ValidatingAdmissionPolicy")
    eventually(lambda: f"{api.namespace}/b" in mark(api, CRD, crd), "the mark names the other")
    api.delete(kind, "b")
    eventually(lambda: not refusal(api, CRD, crd), "it is empty")
    api.create(kind, "c")
    rule.wait(count=1)
    api.delete(PROTECTION_RULE, rule.name)
    api.wait_gone(PROTECTION_RULE, rule.name)
    assert mark(api, CRD, crd) == ""
    api.delete(CRD, crd)


def test_any_rule_can_refuse_and_the_others_only_hold(api, serve, new_rule, cleanup):
    api.create(SECRET, "db")
    api.create(CONFIG_MAP, "settings")
    api.create(DEPLOYMENT, "web", workload("web", pod_spec("db", config_map="settings")))
    serve()
    new_rule("-maps", preset="configmaps").wait(count=1)
    (rule := new_rule(preset="secrets", action="Refuse")).wait(count=1)
    wait_refused(api, SECRET, "db", "it is used by Deployment web")
    assert refusal(api, SECRET, "db", preconditions={"uid": api.uid(SECRET, "db")})
    assert refusal(api, CONFIG_MAP, "settings") == ""

    cleanup.enter_context(guard_policy_in_force(api))
    wait_refused(api, SECRET, "db", "ValidatingAdmissionPolicy")
    api.create(
        CONFIG_MAP,
        "copy",
        metadata={"annotations": api.get(SECRET, "db")["metadata"]["annotations"]},
    )
    assert refusal(api, CONFIG_MAP, "copy") == ""

    rule.edit(action="Hold")
    eventually(lambda: not refusal(api, SECRET, "db"), "it only holds")
    assert rule.held(SECRET) == {"db"}
    rule.edit(action="Refuse")
    wait_refused(api, SECRET, "db", "is guarded")
    api.annotate(SECRET, "db", ALLOWED)
    api.delete(SECRET, "db")
    api.wait_gone(SECRET, "db")


def test_a_rule_that_cannot_refuse_says_so_and_release_takes_its_marks(
    api, start, new_rule, holdfast
):
    with pytest.raises(Refused, match="always refuse"):
        new_rule(preset="claims", action="Hold")
    bound_claim(api)
    service = start()
    new_rule(preset="claims").wait("WebhookMissing", "serves no webhook", count=1)
    service.kill()
    assert holdfast("release", "registry-protection", "--yes")[0] == 0
    assert mark(api, CLAIM, "data") == ""
