"""helm against the real API server, and the rendered Deployments with their real tokens."""

import base64
import io
import shutil
import ssl

import pytest
import urllib3
import yaml
from rich.console import Console

from holdfast_cli.catalog import crd_manifests
from holdfast_cli.commands.demo import CHAPTERS
from holdfast_cli.demo.stage import Stage
from holdfast_cli.local import Cluster
from holdfast_sandbox.control_plane import clean_environment
from holdfast_sandbox.errors import SandboxError
from tests.support.api import API_WATCH, CONFIG_MAP, CRD, DEPLOYMENT, LEASE, SECRET, Kind, Refused
from tests.support.chart import CHART, KEYS, ROOT, WITH_BIN, HelmFailed, known_to_helm
from tests.support.deployed import BLUEPRINT, COMPONENT, Deployer, config_map, deployment, manifest
from tests.support.solar import Solar
from tests.support.waiting import eventually

POD = Kind("v1", "pods", "Pod")
WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", "", False)
SOLAR = {"crds": {"solar": True}}


def refusals(process):
    try:
        return process.metric("rest_client_requests_total", code="403")
    except KeyError:
        return 0


def may(plane, component, *action):
    account = f"--as=system:serviceaccount:holdfast:holdfast-{component}"
    try:
        return plane.kubectl("auth", "can-i", account, *action).strip() == "yes"
    except SandboxError:  # kubectl's way to say no
        return False


def test_install_upgrade_and_uninstall(plane, api, helm, run_pods, holdfast, tmp_path):
    def generations():
        return {e["metadata"]["name"]: e["metadata"]["generation"] for e in api.list(DEPLOYMENT)}

    closed = {"enabled": True, "failurePolicy": "Fail"}  # and no Pod answers it
    options = {"webhook": closed, "networkPolicy": {"enabled": True}}
    values = SOLAR | options | {"crdwatch": {"replicaCount": 2}}
    assert "crds.solar is on" in helm.with_values("install", values)
    plane.start_controller_manager(["deployment", "replicaset", "garbagecollector"])
    eventually(lambda: len(api.names(POD)) == 6, "the restricted namespace admits all Pods")
    for pod in api.list(POD):
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    running = run_pods("component-reconciler", "component-gc")
    app = Deployer(api)
    app.deploy(config_map("kept"))
    app.wait("Ready")
    eventually(lambda: len(api.names(API_WATCH)) == 2, "both have registered")

    newer = shutil.copytree(CHART, tmp_path / "newer")
    file = newer / "files" / "crds" / "holdfast.dev_apiwatches.yaml"
    file.write_text(
        file.read_text().replace("    singular:", "    categories: [new]\n    singular:")
    )
    before, holder = (
        generations(),
        api.get(LEASE, "holdfast-component-gc")["spec"]["holderIdentity"],
    )
    values |= {"componentGc": {"config": {"gracePeriod": "1m"}}}
    helm.with_values("upgrade", values, chart=newer)
    assert [name for name, at in generations().items() if at != before[name]] == [
        "holdfast-component-gc"
    ]
    assert api.get(CRD, API_WATCH.crd_name)["spec"]["names"]["categories"] == ["new"]
    assert api.get(LEASE, "holdfast-component-gc")["spec"]["holderIdentity"] == holder

    crds = api.names(CRD)
    (solar := Solar(api)).add_protected("shop")
    with pytest.raises(Refused, match="failed calling webhook"):
        api.delete(solar.component, "shop")
    helm("uninstall", "holdfast")
    for process in running.values():
        process.stop()
    eventually(lambda: not api.names(POD) + api.names(API_WATCH), "nothing is left")
    assert api.names(LEASE) == api.names(WEBHOOKS) == []
    assert api.names(SECRET) == Deployer(api).store()  # which belongs to a Component that stays
    assert "holdfast" not in plane.kubectl("get", "clusterroles,clusterrolebindings", "-o=name")
    assert api.names(CRD) == crds and api.finalizers(COMPONENT, "app")
    for service in KEYS.values():
        if service not in ("crdwatch", "notifier"):  # those set no finalizer
            assert holdfast("release", service, "--yes", limited=False)[0] == 0
    assert api.finalizers(COMPONENT, "app") == api.finalizers(BLUEPRINT, "app") == []
    assert app.value("kept") == "1"
    api.delete(solar.component, "shop")
    assert api.get(solar.component, "shop") is None
    helm.with_values("install", values)  # over the CRDs that it kept


def test_installing_over_crds_that_are_already_there(plane, api, helm):
    older = crd_manifests(["core.cs.sap.com", "holdfast.dev"]).replace("name: Age", "name: Old")
    plane.install_crds(older)
    uid = Deployer(api).create()["metadata"]["uid"]
    with pytest.raises(HelmFailed, match="exists and cannot be imported"):
        helm.with_values("install", {})
    notes = helm.with_values("install", {"crds": {"componentOperator": False, "holdfast": False}})
    assert "SolAr's CRDs were not installed" in notes
    adopting = known_to_helm("--take-ownership", "--force-conflicts")
    helm.with_values("upgrade", {}, "--reset-values", *adopting)
    (served,) = api.get(CRD, COMPONENT.crd_name)["spec"]["versions"]
    assert served["additionalPrinterColumns"][-1]["name"] == "Age"
    helm("uninstall", "holdfast")
    assert api.uid(COMPONENT, "app") == uid


@pytest.mark.timeout(300)
def test_the_demos_story_needs_no_right_that_the_chart_lacks(plane, helm, run_pods):
    rights = {"crdwatch": {"restartWorkloads": True}, "registryProtection": {"presetRights": True}}
    helm.with_values("install", SOLAR | WITH_BIN | rights)
    services = run_pods(*KEYS.values(), "recycle-bin")
    stage = Stage(Cluster(plane, services, clean_environment()), Console(file=io.StringIO()))
    for tell in CHAPTERS:
        tell(stage)
    assert {name: refusals(each) for name, each in services.items()} == dict.fromkeys(services, 0)
    assert may(plane, "component-gc", "delete", "components.solar.opendefense.cloud")
    assert not may(plane, "component-gc", "get", "secrets")
    assert not may(plane, "component-gc", "list", "secrets")
    assert not may(plane, "component-gc", "delete", "registries")
    assert not may(plane, "component-gc", "update", "leases/holdfast-crdwatch", "-n=holdfast")


def test_tenants_shards_rules_and_the_webhook(plane, api, helm, run_pods):
    example = yaml.safe_load((ROOT / "examples" / "secrets-used-by-deployments.yaml").read_text())
    values = {
        "multitenancy": {"enabled": True, "defaultServiceAccount": "tenant"},
        "webhook": {"enabled": True},
        "componentGc": {"enabled": False},
        "componentReconciler": {"shards": [{"name": "a"}]},
        "registryProtection": {"config": {k: example[k] for k in ("registryRule", "rules")}},
    }
    helm.with_values("install", values)
    plane.kubectl("create", "role", "own", "-n=holdfast", "--verb=*", "--resource=configmaps")
    binding = "--role=own", "--serviceaccount=holdfast:tenant"
    plane.kubectl("create", "rolebinding", "own", "-n=holdfast", *binding)
    services = run_pods(
        "component-reconciler", "component-reconciler-a", "registry-protection", "crdwatch"
    )
    app = Deployer(api)
    for name in ("a", "unknown"):
        app.deploy(config_map(name), name=name, metadata={"labels": {"holdfast.dev/shard": name}})
        app.wait("Ready", name=name)
    for name in ("component-reconciler", "component-reconciler-a"):
        assert len(services[name].logged("dependent changed")) == 1

    api.create(SECRET, "used", metadata={"labels": {"holdfast.dev/protect": "true"}})
    user = deployment("user")["spec"]
    user["template"]["spec"]["imagePullSecrets"] = [{"name": "used"}]
    api.create(DEPLOYMENT, "user", user)
    api.wait_finalizers(SECRET, "used", ["holdfast.dev/used-by-deployment"])
    (hook,) = api.get(WEBHOOKS, "holdfast-registry-protection.holdfast")["webhooks"]
    assert [each["resources"] for each in hook["rules"]] == [["secrets"]]
    authority = base64.b64decode(hook["clientConfig"]["caBundle"]).decode()
    pool = urllib3.HTTPSConnectionPool(
        "127.0.0.1",
        services["registry-protection"].port("webhook"),
        ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        ca_cert_data=authority,
        server_hostname="localhost",
    )
    request = {
        "uid": "1",
        "operation": "DELETE",
        "kind": {"kind": "Secret"},
        "resource": {"group": "", "version": "v1", "resource": "secrets"},
        "userInfo": {"username": "someone"},
        "oldObject": api.get(SECRET, "used"),
    }
    answer = pool.request(
        "POST", hook["clientConfig"]["service"]["path"], json={"request": request}
    )
    assert answer.json()["response"]["allowed"] is False
    assert {name: refusals(each) for name, each in services.items()} == dict.fromkeys(services, 0)

    app.deploy(manifest(SECRET, "forbidden"))
    app.wait("Error", 'User "system:serviceaccount:holdfast:tenant" cannot')
    assert not may(plane, "component-reconciler", "create", CONFIG_MAP.plural)


def test_upgrades_to_a_dry_run_or_another_lease_can_be_undone(api, helm, run_pods):
    helm.with_values("install", {})
    run_pods("component-reconciler")
    uid = api.uid(LEASE, name := "holdfast-component-reconciler")
    values = {
        "componentGc": {"config": {"dryRun": True}},
        "componentReconciler": {"config": {"namespace": "default"}},
    }
    helm.with_values("upgrade", values)
    assert api.get(DEPLOYMENT, "holdfast-component-gc")["spec"]["strategy"] == {"type": "Recreate"}
    eventually(lambda: api.uid(LEASE, name) not in (uid, None), "the old leader makes it again")
    helm.with_values("upgrade", {}, "--reset-values")
    assert api.get(DEPLOYMENT, "holdfast-component-gc")["spec"]["strategy"]["rollingUpdate"]
