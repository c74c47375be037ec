import pytest
import yaml

from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import (
    CONFIG_MAP,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Api,
)
from tests.support.chart import Helm
from tests.support.deployed import COMPONENT, POD, Deployer, config_map, deployment, manifest
from tests.support.waiting import eventually
from tests.support.workloads import STATEFUL_SET

PEEK = "{{ (lookup `v1` `Secret` namespace `private`).data.k }}"


def grant(api, account, *resources):
    rules = [{"apiGroups": [""], "resources": list(resources), "verbs": ["*"]}]
    if api.get(ROLE, account):
        api.patch(ROLE, account, {"rules": rules})
        return
    api.create(SERVICE_ACCOUNT, account)
    bind(api, account, rules)


def bind(api, account, rules):
    api.create(ROLE, account, rules=rules)
    api.create(
        ROLE_BINDING,
        account,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": account},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": api.namespace}],
    )


@pytest.fixture
def start_multitenant(plane, api, new_namespace, start, tmp_path):
    """Starts the service with exactly the rights that the chart gives it under multitenancy."""
    values = {
        "multitenancy": {"enabled": True},
        "componentReconciler": {"config": {"namespace": api.namespace}},
    }
    objects = Helm(tmp_path).template(values)
    # Its account and Lease get their own namespace, so that tenants' roles stay apart from its own.
    home, account = new_namespace(), "holdfast-component-reconciler"
    token = home.token_with(account, objects[f"ClusterRole/{account}:holdfast"]["rules"])
    bind(home, account, objects[f"Role/{account}"]["rules"])
    kubeconfig = plane.write_kubeconfig(tmp_path / "multitenant.kubeconfig", token=token)
    lease = f"--leader-election-namespace={home.namespace}"
    return lambda *flags: start(lease, *flags, via=kubeconfig, elect=True)


def test_a_tenant_creates_only_what_its_account_may(api, app, start_multitenant, new_namespace):
    other = new_namespace()
    grant(api, "tenant", "configmaps")
    start_multitenant("--default-service-account=tenant")
    app.deploy(config_map("a"))
    app.wait("Ready")
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "1")
    refused = f'User "system:serviceaccount:{api.namespace}:tenant" cannot'
    app.deploy(manifest(SECRET, "s"), name="secret")
    app.deploy(config_map("a"), name="abroad", namespace=other.namespace)
    for name in ("secret", "abroad"):
        app.wait("Error", refused, name=name)
    assert api.names(SECRET) == app.store() and other.names(CONFIG_MAP) == []
    app.remove("secret")


@pytest.mark.parametrize("function", ["lookup", "localLookup"])
def test_a_tenant_reads_only_what_its_account_may_even_through_a_cached_render(
    api, app, start_multitenant, function
):
    grant(api, "trusted", "configmaps", "secrets")
    grant(api, "tenant", "configmaps")
    app.secret("private", k="hush")
    start_multitenant()
    app.deploy(
        config_map("{{ name }}", PEEK.replace("lookup", function)), serviceAccountName="trusted"
    )
    app.wait_value("app", "aHVzaA==")
    app.create("tenant", sourceRef={"blueprint": {"name": "app"}}, serviceAccountName="tenant")
    app.wait("Error", 'cannot get resource "secrets"', name="tenant")
    assert app.value("tenant") is None
    grant(api, "trusted", "configmaps")
    api.delete(CONFIG_MAP, "app")
    app.wait("Error", 'cannot get resource "secrets"')


def test_a_kubeconfig_deploys_to_another_cluster(api, app, start):
    with ControlPlane() as second:
        remote = Api(second, api.namespace)
        start()
        app.secret("remote", value=second.kubeconfig.read_text())
        app.deploy(config_map("a"), config_map("b"), kubeConfig={"secretRef": {"name": "remote"}})
        app.wait("Ready")
        remote.delete(CONFIG_MAP, "a")
        Deployer(remote).wait_value("a", "1")
        app.update(config_map("a"))
        assert (api.names(CONFIG_MAP), remote.names(CONFIG_MAP)) == ([], ["a"])
        api.delete(SECRET, "remote")
        api.delete(COMPONENT, "app")
        app.wait("DeletionPending", "remote does not exist")
        app.secret("remote", value=second.kubeconfig.read_text())
        api.wait_gone(COMPONENT, "app")
        assert remote.names(CONFIG_MAP) == []


def test_a_failing_component_keeps_only_its_latest_kubeconfig(plane, app, start, tmp_path):
    def kept():
        return [file.read_text() for file in (tmp_path / "work").rglob("kubeconfig")]

    first, second = (f"{plane.kubeconfig.read_text()}\n# {each}" for each in "12")
    app.secret("remote", value=first)
    start()
    app.deploy(config_map("Bad_Name"), kubeConfig={"secretRef": {"name": "remote"}})
    app.wait("Error", "Bad_Name")
    assert kept() == [first]
    app.secret("remote", value=second)
    assert app.pass_once()["state"] == "Error"
    eventually(lambda: kept() == [second], "the first connection is closed")


def test_a_kubeconfig_may_neither_run_programs_nor_name_files(plane, app, start, tmp_path):
    witness = tmp_path / "ran"
    run = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "touch",
        "args": [str(witness)],
    }
    start()
    app.deploy(config_map("a"), kubeConfig={"secretRef": {"name": "remote"}})
    for user, complaint in [
        ({"exec": run}, "exec is refused; kubeConfigs.allowExec"),
        ({"tokenFile": str(plane.kubeconfig)}, "tokenFile is refused; kubeConfigs.allowFiles"),
    ]:
        document = yaml.safe_load(plane.kubeconfig.read_text())
        document["users"][0]["user"] = user
        app.secret("remote", value=yaml.safe_dump(document))
        app.wait("Error", complaint)
    assert not witness.exists()


def test_a_tenant_that_deploys_its_own_rights_can_be_deleted(api, app, start_multitenant):
    grant(api, "tenant", "configmaps")
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    api.patch(ROLE, "tenant", {"rules": everything})
    start_multitenant()
    app.deploy(api.get(ROLE_BINDING, "tenant"), config_map("a"), serviceAccountName="tenant")
    app.wait("Ready")
    app.remove()
    assert api.names(CONFIG_MAP) == api.names(ROLE_BINDING) == []


def test_a_tenant_with_managed_types_can_be_deleted(api, app, start_multitenant):
    grant(api, "tenant", "configmaps")
    start_multitenant()
    types = [{"group": "absent.example.com", "kind": "*"}]
    app.deploy(config_map("a"), serviceAccountName="tenant", additionalManagedTypes=types)
    app.wait("Ready")
    app.remove()
    assert api.names(CONFIG_MAP) == []


def test_orphan_is_the_way_out_of_a_deletion_without_access(
    plane, api, app, start_multitenant, holdfast
):
    grant(api, "tenant", "configmaps")
    app.secret("remote", value=plane.kubeconfig.read_text())
    start_multitenant()
    app.deploy(config_map("a"), name="a", serviceAccountName="tenant")
    app.deploy(config_map("b"), name="b", kubeConfig={"secretRef": {"name": "remote"}})
    for name in "ab":
        app.wait("Ready", name=name)
    api.delete(ROLE_BINDING, "tenant")
    api.delete(SECRET, "remote")
    api.delete(COMPONENT)
    for name, state in (("a", "Error"), ("b", "DeletionPending")):
        app.wait(state, "spec.deletePolicy Orphan would leave", name=name)
        if name == "b":  # now its Secret cannot be made again
            api.delete(NAMESPACE, api.namespace)
            assert f"Component {api.namespace}/b" in holdfast("why", f"ns/{api.namespace}")[1]
        app.edit(name, deletePolicy="Orphan")
        api.wait_gone(COMPONENT, name)
    assert api.names(CONFIG_MAP) == ["a", "b"]


def test_a_fix_names_the_stuck_pod_that_its_account_may_not_delete(api, app, start):
    def database(tag):
        return manifest(STATEFUL_SET, "db", spec=deployment("db", tag)["spec"])

    rules = [
        {"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
    ]
    api.create(SERVICE_ACCOUNT, "tenant")
    bind(api, "tenant", rules)
    start()
    app.deploy(database("broken"), serviceAccountName="tenant", rollbackPolicy="OnFailure")
    app.wait("Processing", "StatefulSet")
    # No controller runs, so the test makes the Pod and reports the revisions.
    template, uid = database("broken")["spec"]["template"], api.uid(STATEFUL_SET, "db")
    metadata = {
        "labels": template["metadata"]["labels"] | {"controller-revision-hash": "broken"},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid}
        ],
    }
    api.create(POD, "db-0", template["spec"] | {"serviceAccountName": "tenant"}, metadata)
    app.publish(database("fixed"))
    app.wait("Processing", "StatefulSet", revision=2)
    status = {"observedGeneration": 2, "replicas": 1, "updateRevision": "fixed"}
    api.patch(STATEFUL_SET, "db", {"status": status}, "status")
    app.wait("Processing", "delete that Pod: the Component's identity may not")
