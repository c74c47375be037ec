"""What a Component's deletion waits for, in which order it goes, and when it deletes nothing."""

import pytest

from tests.integration.component_reconciler.test_data import child
from tests.integration.component_reconciler.test_identity import grant
from tests.integration.component_reconciler.test_in_use import pod_spec, workload
from tests.support.api import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Kind,
)
from tests.support.crds import install_kind
from tests.support.data import PASSWORD, is_left_behind, password
from tests.support.deployed import (
    BLUEPRINT,
    COMPONENT,
    JOB,
    chart,
    config_map,
    deployment,
    files_of,
    manifest,
)
from tests.support.hooks import chart_of, hook
from tests.support.waiting import eventually
from tests.support.workloads import complete_job, wait_all_ready


def test_a_deletion_waits_for_outside_users_but_not_for_its_own(api, app, start):
    start()
    app.deploy(config_map("used"), config_map("own"), workload("web", pod_spec("own")))
    wait_all_ready(app)
    api.create(DEPLOYMENT, "other", workload("other", pod_spec("used"))["spec"])
    api.delete(COMPONENT, "app")
    app.wait("Deleting/DeletionBlocked", "used for Deployment other")
    assert api.names(CONFIG_MAP) == ["used"]
    api.delete(DEPLOYMENT, "other")
    api.wait_gone(COMPONENT, "app")
    assert api.names(CONFIG_MAP) == []


def test_a_namespaces_deletion_waits_for_no_user_and_no_kubeconfig(
    plane, api, app, start, new_namespace
):
    elsewhere = new_namespace()
    elsewhere.create(DEPLOYMENT, "other", workload("other", pod_spec("used"))["spec"])
    start()
    app.secret("cluster", value=plane.kubeconfig.read_text())
    app.deploy(config_map("used"), config_map("unused"), namespace=elsewhere.namespace)
    remote = {"kubeConfig": {"secretRef": {"name": "cluster"}}, "namespace": elsewhere.namespace}
    app.deploy(config_map("remote"), name="far", **remote)
    wait_all_ready(app)
    api.delete(NAMESPACE, api.namespace)
    api.delete(SECRET)
    api.delete(COMPONENT)
    eventually(lambda: not api.names(COMPONENT), "both Components are gone")
    assert elsewhere.names(CONFIG_MAP) == ["remote", "used"]
    assert is_left_behind(elsewhere, CONFIG_MAP, "used")


@pytest.mark.parametrize("while_down", [False, True])
def test_cascade_orphan_leaves_all_for_the_next_component(
    api, app, start, controller_manager, while_down
):
    controller_manager("garbage-collector-controller")
    service = start()
    doomed = config_map("a", options={"example.com/any": "1"})
    files = chart({"db.yaml": PASSWORD, **files_of(doomed, hook("install", "pre-install"))})
    app.deploy(files=files)
    wait_all_ready(app)
    first, before = password(api), api.uid(JOB, "install")
    if while_down:
        service.kill()
    api.request("DELETE", api.path(COMPONENT, "app"), {"propagationPolicy": "Orphan"})
    if while_down:
        eventually(lambda: "orphan" not in api.finalizers(COMPONENT, "app"), "it is orphaned")
        start()
    api.wait_gone(COMPONENT, "app")
    assert app.value("a")
    app.create()
    history = app.wait("Ready")["history"]
    assert (password(api), api.uid(JOB, "install")) == (first, before)
    assert [entry["revision"] for entry in history] == [2, 1]
    app.remove()
    assert api.names(CONFIG_MAP) == api.names(SECRET) == []


def test_an_object_with_a_finalizer_goes_before_its_operator(api, app, start):
    widget = Kind(f"{api.namespace}.example.com/v1", "widgets", "Widget")
    install_kind(api, widget)
    start()
    app.deploy(deployment("web"), manifest(SERVICE_ACCOUNT, "operator"), manifest(widget, "w"))
    wait_all_ready(app)
    api.set_finalizers(widget, "w", ["example.com/clean-up"])
    api.delete(COMPONENT, "app")
    app.wait("Deleting", "held by example.com/clean-up")
    assert app.image() and api.get(SERVICE_ACCOUNT, "operator")
    api.set_finalizers(widget, "w", [])
    api.wait_gone(COMPONENT, "app")
    assert api.names(DEPLOYMENT) == api.names(SERVICE_ACCOUNT) == []


@pytest.mark.parametrize("apart", [False, True])
def test_a_child_goes_before_its_account(api, app, start, apart):
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "deployer"}
    subjects = [{"kind": "ServiceAccount", "name": "deployer", "namespace": api.namespace}]
    rights = [
        manifest(SERVICE_ACCOUNT, "deployer"),
        manifest(ROLE, "deployer", rules=rules),
        manifest(ROLE_BINDING, "deployer", roleRef=role, subjects=subjects),
    ]
    start()
    app.publish(*rights, name="rights")
    app.publish(config_map("inner"), name="tenant")
    tenant = child("tenant", serviceAccountName="deployer")
    app.deploy(config_map("a"), tenant, *([child("rights")] if apart else rights))
    app.wait("Ready")
    api.set_finalizers(CONFIG_MAP, "inner", ["example.com/slow"])
    app.publish(config_map("a"))
    app.wait("Deleting", "example.com/slow", name="tenant")
    if apart:
        app.wait("Deleting/DeletionBlocked", "for Component", name="rights")
    assert api.get(ROLE_BINDING, "deployer")
    api.set_finalizers(CONFIG_MAP, "inner", [])
    eventually(lambda: api.names(COMPONENT) == ["app"], "the children are gone")
    eventually(lambda: not api.names(ROLE_BINDING), "the rights are gone")


def test_the_service_looks_for_users_where_the_account_may_not(api, app, start):
    grant(api, "tenant", "configmaps")
    start()
    api.create(DEPLOYMENT, "private", workload("private", pod_spec("used"))["spec"])
    app.deploy(*map(config_map, ("used", "unused", "a")), serviceAccountName="tenant")
    app.wait("Ready")
    message = app.update(config_map("a"))["conditions"][0]["message"]
    assert "used for a Deployment that the Component's account may not list" in message
    assert api.names(CONFIG_MAP) == ["a", "used"] and "private" not in message


def test_a_lost_revision_skips_no_delete_hook(api, app, start):
    service = start()
    app.deploy(files=chart_of(hook("backup", "pre-delete")))
    app.wait("Ready")
    service.kill()
    app.lose_store()
    app.publish(files={"all.yaml": "{{ broken"})
    api.delete(COMPONENT, "app")
    start()
    app.wait("Deleting/DeletionBlocked", "its delete hooks are lost with its revision")
    app.publish(files=chart_of(hook("backup", "pre-delete")))
    app.wait("Deleting", "waiting for the pre-delete hook")
    assert app.value("main")
    complete_job(api, "backup")
    api.wait_gone(COMPONENT, "app")
    assert app.value("main") is None and api.get(BLUEPRINT, "app")
