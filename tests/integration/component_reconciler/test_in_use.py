"""What Pods and workloads use is not pruned."""

from tests.integration.component_reconciler.test_identity import grant
from tests.support.api import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    ROLE,
    SECRET,
    SERVICE_ACCOUNT,
    Api,
    Kind,
)
from tests.support.deployed import COMPONENT, POD, config_map, deployment, manifest
from tests.support.waiting import eventually
from tests.support.workloads import STATEFUL_SET

CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
LISTS = r"GET .*/(pods|podtemplates|cronjobs|replicasets)\?(?!.*(watch=|[sS]elector))"


def message_of(status):
    return status["conditions"][0]["message"]


def pod_spec(settings, **more):
    reads = [{"configMapRef": {"name": settings}}]
    return {"containers": [{"name": "a", "image": "app:1", "envFrom": reads}], **more}


def workload(name, pod, kind=DEPLOYMENT, options=None, **more):
    spec = deployment(name)["spec"] | more
    spec["template"]["spec"] = pod
    return manifest(kind, name, options, spec=spec)


def database(settings):
    on_delete = {"type": "OnDelete"}
    stateful = workload("db", pod_spec(settings), STATEFUL_SET, updateStrategy=on_delete)
    return config_map(settings), stateful


def test_an_old_config_map_stays_until_its_pod_goes(api, app, start, workloads, proxy, holdfast):
    service = start(via=proxy)
    app.deploy(*database("settings-1"))
    app.wait("Ready")
    pod = api.uid(POD, "db-0")
    status = app.update(*database("settings-2"))
    assert f"ConfigMap {api.namespace}/settings-1 for Pod db-0" in message_of(status)
    assert "settings-1: once nothing uses it (now Pod db-0)" in holdfast("diff", "app")[1]

    service.kill()
    eventually(lambda: not proxy.open_watches("/pods"), "its watches have ended")
    proxy.requests.clear()
    start(via=proxy)
    eventually(lambda: proxy.open_watches(r"/pods\?watch"), "the holder is watched")
    assert proxy.writes() == []
    proxy.requests.clear()
    api.annotate(COMPONENT, "app", {"holdfast.dev/confirm-prune": "2"})
    assert message_of(app.pass_once()) == message_of(status)
    assert proxy.seen(LISTS) == []
    assert (app.value("settings-1"), api.uid(POD, "db-0")) == ("1", pod)

    api.delete(POD, "db-0")
    api.wait_gone(CONFIG_MAP, "settings-1")
    eventually(lambda: "kept" not in message_of(app.wait("Ready")), "the note has gone")
    eventually(lambda: not proxy.open_watches("/pods"), "nothing is watched for it")

    assert "settings-2 for Pod db-0" in message_of(app.update(*database("settings-3")))
    app.remove()
    assert api.names(CONFIG_MAP) == []


def test_others_workloads_hold_each_kind_until_the_annotation_names_the_revision(
    api, app, start, workloads
):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    used = {CONFIG_MAP: "settings", SECRET: "pull", SERVICE_ACCOUNT: "robot", CLAIM: "data"}
    objects = [manifest(k, n, **({"spec": size} if k == CLAIM else {})) for k, n in used.items()]
    pod = pod_spec(
        "settings",
        serviceAccountName="robot",
        imagePullSecrets=[{"name": "pull"}],
        volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}],
    )
    start()
    api.create(DEPLOYMENT, "other", workload("other", pod, replicas=0)["spec"])
    app.deploy(*objects, config_map("unused"), config_map("a"), dataPolicy="Delete")
    app.wait("Ready")
    assert message_of(app.update(config_map("a"))).count("for Deployment other") == 4
    assert api.names(CONFIG_MAP) == ["a", "settings"]

    # What is only kept is no deletion of the next revision, to approve or to confirm.
    api.annotate(COMPONENT, "app", {"holdfast.dev/prune-limit": "10%"})
    api.annotate(COMPONENT, "app", {"holdfast.dev/prune-in-use": "2"})
    app.edit(approvalPolicy="Deletions")
    revision = app.update(config_map("a", "2"))["revision"]
    assert all(api.get(kind, name) for kind, name in used.items())

    api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": "1"})
    assert "kept" not in message_of(app.wait("Ready/RolledBack"))
    api.annotate(COMPONENT, "app", {"holdfast.dev/confirm-prune": str(revision)})
    api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": None})
    app.wait("Pending/AwaitingApproval")
    api.annotate(COMPONENT, "app", {"holdfast.dev/approve": str(revision)})
    app.wait("Ready/Ready", f"holdfast.dev/prune-in-use={revision} prunes")
    api.annotate(COMPONENT, "app", {"holdfast.dev/prune-in-use": str(revision)})
    for kind, name in used.items():
        api.wait_gone(kind, name)
    assert app.wait("Ready")["revision"] == revision


def test_a_namespace_is_pruned_once_its_own_pods_have_gone(plane, api, app, start, workloads):
    side = Api(plane, f"{api.namespace}-side")
    inside = config_map("settings"), workload("web", pod_spec("settings"))
    for each in inside:
        each["metadata"]["namespace"] = side.namespace
    # Nothing runs Pods there, and its wave comes after that of what it uses.
    inside[1]["metadata"]["annotations"]["component-operator.cs.sap.com/delete-order"] = "1"
    last = {"delete-order": 1, "delete-policy": "delete"}
    start()
    app.deploy(manifest(NAMESPACE, side.namespace, last), *inside, config_map("a"))
    eventually(lambda: side.names(POD), "it has a Pod")
    side.create(POD, "guest", pod_spec("settings"))
    app.update(config_map("a"))
    status = app.wait("Ready", "settings for Pod guest.")
    assert f"Namespace {side.namespace} stays" in message_of(status)
    assert not side.terminating(NAMESPACE, side.namespace)
    side.patch(POD, "guest", {"status": {"phase": "Succeeded"}}, "status")
    eventually(lambda: len(app.status()["inventory"]) == 1, "all is pruned")
    assert side.get(NAMESPACE, side.namespace) is None


def test_unknown_is_not_unused(api, app, start, proxy):
    grant(api, "tenant", "configmaps")
    forbidden = proxy.inject(r"GET .*/pods\?", status=403)
    start(via=proxy)
    app.deploy(*map(config_map, "bcd"), serviceAccountName="tenant")
    app.wait("Ready")
    assert "b until pods may be listed" in message_of(app.update(*map(config_map, "cd")))
    forbidden.lift()

    # Like Kubernetes's own roles, this has no PodTemplates. It has no watch on Pods either.
    rules = [
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods", "replicationcontrollers"], "verbs": ["list"]},
        {"apiGroups": ["apps", "batch"], "resources": ["*"], "verbs": ["list"]},
    ]
    fault = proxy.inject(r"GET .*/jobs\?", status=500)
    api.patch(ROLE, "tenant", {"rules": rules})
    api.create(POD, "second", pod_spec("c", serviceAccountName="tenant"))
    app.publish(config_map("d"))
    app.wait("Error", "b: its users cannot be counted: jobs.batch")
    assert api.names(CONFIG_MAP) == ["b", "c", "d"]
    fault.lift()
    app.wait("Ready", "c for Pod second")
    api.delete(POD, "second")
    eventually(lambda: api.names(CONFIG_MAP) == ["d"], "both are pruned")
