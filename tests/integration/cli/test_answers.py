"""`impact` and `unused`, and what `why`, `doctor` and `release` learn from the cluster."""

import json

from tests.support.api import (
    API_SERVICE,
    API_WATCH,
    CONFIG_MAP,
    DEPLOYMENT,
    LEASE,
    NAMESPACE,
    PROTECTION_RULE,
    SECRET,
    SERVICE_ACCOUNT,
    STORAGE_CLASS,
    Kind,
)
from tests.support.crds import install_kind
from tests.support.deployed import BLUEPRINT, COMPONENT, POD, Deployer, config_map, crd_of, manifest
from tests.support.rules import pod_spec, resource, workload
from tests.support.solar import COMPONENT_REF, REGISTRY_REF
from tests.support.waiting import eventually

REPLICA_SET = Kind("apps/v1", "replicasets", "ReplicaSet")
STATEFUL_SET = Kind("apps/v1", "statefulsets", "StatefulSet")
CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUME = "spec.template.spec.volumes[*].secret.secretName"
OTHER = "example.com/other"
DEPLOYED = "components.core.cs.sap.com"


def owned_by(owner):
    identity = {name: owner["metadata"][name] for name in ("name", "uid")}
    header = {name: owner[name] for name in ("apiVersion", "kind")}
    return {"ownerReferences": [{**header, **identity, "controller": True}]}


def mid_rollout(api):
    """The Deployment web has moved from the Secret old to new, and its two old Pods still run."""
    api.create(SERVICE_ACCOUNT, "default")
    for name in ("old", "new"):
        api.create(SECRET, name)
    web = api.create(DEPLOYMENT, "web", workload("web", pod_spec("new")))
    old = api.create(REPLICA_SET, "web-1", workload("web", pod_spec("old")), owned_by(web))
    for name in ("web-1-a", "web-1-b"):
        api.create(POD, name, pod_spec("old"), owned_by(old))


def file_rule(path):
    referrers = [{**resource(DEPLOYMENT), "references": [{"name": path}]}]
    rule = {"name": "mine", "protected": resource(SECRET), "referrers": referrers}
    return {"rules": [{**rule, "finalizer": "holdfast.dev/mine"}]}


def test_impact_leads_through_to_the_workloads(api, holdfast):
    mid_rollout(api)
    here = api.namespace
    api.create(SERVICE_ACCOUNT, "puller", imagePullSecrets=[{"name": "old"}])
    api.create(DEPLOYMENT, "job", workload("job", pod_spec(serviceAccountName="puller")))
    assert holdfast("impact", "secret/old") == (
        0,
        f"Secret {here}/old\n"
        f"├── Deployment {here}/web (only through 1 ReplicaSet, 2 Pods)\n"
        f"└── ServiceAccount {here}/puller\n"
        f"    └── Deployment {here}/job\n",
        "",
    )
    tree = json.loads(holdfast("impact", "secret", "old", "-ojson")[1])
    assert [e["name"] for e in tree["usedBy"][0]["owns"][0]["owns"]] == ["web-1-a", "web-1-b"]
    assert (
        f"Deployment {here}/web (with 1 ReplicaSet, 2 Pods)" in holdfast("impact", "sa/default")[1]
    )
    api.create(CONFIG_MAP, "idle")
    assert holdfast("impact", "cm/idle")[1].endswith("Nothing uses it.\n")
    status, _, err = holdfast("impact", "deploy/web")
    assert status == 2 and "nothing tells what uses deployments.apps" in err


def test_unused_leaves_records_out_and_says_what_it_could_not_see(api, holdfast, proxy):
    def unused(kind, **options):
        status, out, _ = holdfast("unused", kind, "-ojson", **options)
        return status, [each["name"] for each in json.loads(out)["unused"]]

    mid_rollout(api)
    api.create(SECRET, "idle")
    api.create(SECRET, "record", type="helm.sh/release.v1")
    for own in ("revision", "set-revision", "deleted"):
        api.create(SECRET, own, type=f"holdfast.dev/{own}")
    assert unused("secrets") == (0, ["idle"])
    assert holdfast("unused", "secret")[1].splitlines()[1].split()[:2] == [api.namespace, "idle"]

    api.create(SECRET, "tls", metadata={"annotations": {"cert-manager.io/certificate-name": "web"}})
    assert "made by Certificate web" in holdfast("unused", "secrets")[1]
    api.delete(SECRET, "tls")
    assert "extension-apiserver" not in holdfast("unused", "cm", "-n", "kube-system")[1]

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    templates = [{"metadata": {"name": "data"}, "spec": claim}]
    api.create(
        STATEFUL_SET, "db", {**workload("db", pod_spec()), "volumeClaimTemplates": templates}
    )
    for name in ("data-db-0", "data-db-1"):
        api.create(CLAIM, name, claim)
    assert unused("pvc") == (0, ["data-db-1"])

    proxy.inject(r"/deployments\?", status=403)
    assert unused("secrets", via=proxy) == (1, ["idle", "new"])
    assert (
        "may be in use: deployments.apps cannot be listed"
        in holdfast("unused", "secrets", via=proxy)[2]
    )


def test_why_and_doctor_know_a_protection_rule_and_release_ends_it(api, launch, new_rule, holdfast):
    mid_rollout(api)
    service, here = launch("registry-protection"), api.namespace
    (rule := new_rule(preset="secrets")).wait(count=2)
    api.delete(SECRET, "old")
    text = holdfast("why", "secret/old")[1]
    assert f"finalizer {rule.finalizer} (registry-protection)" in text
    assert text.split("\n\n")[1:] == [
        f"It waits for:\n  Deployment {here}/web to finish its rollout",
        f"To force it:\n  kubectl annotate secrets/old -n {here} holdfast.dev/unprotected=true"
        f" --kubeconfig={api.plane.kubeconfig}    # it goes at once, though it is in use\n",
    ]
    report = holdfast("doctor", "--service=registry-protection")[1]
    assert f"ok     ProtectionRule {rule.name}: protects 2" in report
    assert "used by ReplicaSet web-1, Pod web-1-a" in report

    rule.edit(selector={"matchLabels": {"not a label": "a"}})
    rule.wait("Invalid")
    assert "its ProtectionRule is not Ready" in holdfast("why", "secret/new")[1]
    assert f"FAULT  ProtectionRule {rule.name}: Invalid" in holdfast("doctor")[1]
    service.stop()
    assert holdfast("release", "registry-protection", "--yes", "--force")[0] == 0
    assert api.names(SECRET) == ["new"]
    assert api.finalizers(SECRET, "new") == api.finalizers(PROTECTION_RULE, rule.name) == []


def test_why_warns_that_a_partition_brings_an_old_pod_back(api, new_rule, holdfast):
    rule = new_rule(preset="secrets")
    api.create(SERVICE_ACCOUNT, "default")
    api.create(SECRET, "old", metadata={"finalizers": [rule.finalizer]})
    db = api.create(STATEFUL_SET, "db", workload("db", pod_spec("new")))
    api.create(POD, "db-0", pod_spec("old"), owned_by(db))
    assert "# if StatefulSet db has a partition above it" in holdfast("why", "secret/old")[1]


def test_the_rules_of_a_running_services_file_need_no_flag(api, launch, holdfast):
    mid_rollout(api)
    service = launch("registry-protection", config=file_rule(VOLUME))
    api.wait_finalizers(SECRET, "new", ["holdfast.dev/mine"])
    eventually(lambda: api.names(API_WATCH))
    assert f"used by Deployment {api.namespace}/web" in holdfast("why", "secret/new")[1]
    service.stop()

    status, report, _ = holdfast("doctor", config=file_rule(VOLUME + "x"))
    assert status == 1 and f"the nearest path that can is {VOLUME}" in report
    assert "nothing uses it" not in report
    api.delete(API_WATCH)
    text = holdfast("why", "secret/new")[1]
    assert "pass --config" in text and "Other controllers" not in text


def test_why_sums_up_a_long_list_without_reading_it_again(api, solar, holdfast, proxy):
    solar.add_registry("main", finalizers=[REGISTRY_REF])
    for number in range(30):
        solar.add_binding(f"pull-{number}", "main")
    lines = holdfast("why", "reg/main", via=proxy)[1].splitlines()
    assert len(lines) < 30 and "    └── and 20 more: 20 RegistryBinding" in lines
    assert not proxy.seen("/registrybindings/")
    assert len(json.loads(holdfast("why", "reg/main", "-ojson")[1])["toDelete"]) == 30


def test_why_advises_what_works_for_components(api, launch, holdfast):
    thing, here = Kind(f"{api.namespace}.example.com/v1", "things", "Thing"), api.namespace
    launch("component-reconciler")
    app = Deployer(api)
    app.deploy(crd_of(thing), *(config_map(f"map-{each}") for each in range(12)), name="db")
    app.deploy(config_map("held"), name="web", dependencies=[{"name": "db"}])
    app.wait("Ready", name="web")
    for subject in (f"{DEPLOYED}/db", f"{BLUEPRINT.plural}/web"):
        command = f"kubectl delete {DEPLOYED}/web -n {here} --kubeconfig={api.plane.kubeconfig}"
        warning = f"{command}    # this deletes what it deployed"
        assert warning in holdfast("why", subject)[1]

    api.set_finalizers(CONFIG_MAP, "held", [OTHER])
    api.delete(COMPONENT)
    app.wait("Deleting", OTHER, name="web")
    text = holdfast("why", f"{DEPLOYED}/db")[1]
    assert "kubectl delete" not in text
    assert text.endswith(f"Other controllers have to remove: {OTHER} on ConfigMap {here}/held\n")

    api.create(thing, "mine")
    api.set_finalizers(CONFIG_MAP, "held", None)
    api.wait_gone(COMPONENT, "web")
    api.wait_event("db", "DeletionBlocked", "Thing")
    lines = holdfast("why", f"{DEPLOYED}/db")[1].splitlines()
    assert lines[2].endswith(f"used by Thing {here}/mine") and len(lines) < 12
    where = f"-n {here} --kubeconfig={api.plane.kubeconfig}"
    assert lines[-1] == f"  kubectl delete {thing.crd_name}/mine {where}"


def test_why_names_what_a_foreign_finalizer_holds_in_a_namespace(api, holdfast):
    api.create(CONFIG_MAP, "held", metadata={"finalizers": [OTHER]})
    api.delete(NAMESPACE, api.namespace)
    text = holdfast("why", f"ns/{api.namespace}")[1]
    assert f"remove: {OTHER} on ConfigMap {api.namespace}/held" in text


def test_release_finds_a_lease_that_the_chart_has_renamed(api, solar, holdfast):
    solar.add_component("shop", finalizers=[COMPONENT_REF])
    settings = {
        "kind": "ComponentGCConfiguration",
        "namespace": api.namespace,
        "leaderElection": {"resourceName": api.namespace},
    }
    labels = {"labels": {"app.kubernetes.io/component": "component-gc"}}
    held = {"leaseDurationSeconds": 15, "renewTime": "2999-01-01T00:00:00.000000Z"}
    api.create(LEASE, api.namespace, held | {"holderIdentity": "leader"})
    api.create(CONFIG_MAP, "gc", metadata=labels, data={"config.yaml": json.dumps(settings)})
    status, _, err = holdfast("release", "component-gc", "--yes")
    api.delete(CONFIG_MAP, "gc")  # later tests would take the chart to be installed
    assert status == 1 and f"leader holds the Lease {api.namespace}/{api.namespace}" in err
    assert solar.protected("shop")


def test_a_user_from_outside_holds_nothing_in_a_deleted_namespace(api, new_rule, holdfast):
    def told():
        released = json.loads(holdfast("release", "registry-protection", "-ojson")[1])["objects"]
        (result,) = (row["result"] for row in released if row["name"] == "login")
        return "used by StorageClass" in holdfast("why", "secret/login")[1], result

    api.create(SECRET, "login", metadata={"finalizers": [new_rule(preset="secrets").finalizer]})
    key = "csi.storage.k8s.io/provisioner-secret"
    parameters = {f"{key}-name": "login", f"{key}-namespace": api.namespace}
    api.create(STORAGE_CLASS, api.namespace, provisioner="example.com/a", parameters=parameters)
    try:
        api.delete(SECRET, "login")
        assert told() == (True, "left")
        api.delete(NAMESPACE, api.namespace)
        assert told() == (False, "planned")
    finally:
        api.delete(STORAGE_CLASS, api.namespace)


def test_why_names_the_objects_that_keep_an_api_service(api, launch, holdfast, proxy):
    """It has no backend, so a CRD serves the objects of its group, in another version."""
    group, app = f"{api.namespace}.example.com", Deployer(api)
    install_kind(api, thing := Kind(f"{group}/v1", "things", "Thing"))
    api.create(thing, "mine")
    spec = {
        "group": group,
        "version": "v2",
        "service": {"namespace": api.namespace, "name": "none"},
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    proxy.inject(f"GET /apis/{group}/v2", status=404)
    service = launch("component-reconciler")
    app.deploy(manifest(API_SERVICE, f"v2.{group}", spec=spec))
    try:
        app.wait("Processing", "APIService")
        service.kill()
        api.delete(COMPONENT, "app")
        text = holdfast("why", f"{DEPLOYED}/app", via=proxy)[1]
    finally:
        api.set_finalizers(API_SERVICE, f"v2.{group}", None)
        api.delete(API_SERVICE, f"v2.{group}")
    assert f"used by Thing {api.namespace}/mine" in text
    assert f"kubectl delete {thing.crd_name}/mine" in text
