"""Rolling other people's controllers."""

from datetime import UTC, datetime

import pytest

from holdfast_cli.demo.props import plain_deployment
from tests.support.api import CLUSTER_ROLE, DEPLOYMENT, SERVICE_ACCOUNT, Kind
from tests.support.apiwatch import API_WATCH
from tests.support.launcher import wait_exit, wait_healthy
from tests.support.waiting import eventually

POD = Kind("v1", "pods", "Pod")
KINDS = [
    DEPLOYMENT,
    Kind("apps/v1", "statefulsets", "StatefulSet"),
    Kind("apps/v1", "daemonsets", "DaemonSet"),
]


def add_workload(api, name="app", kind=DEPLOYMENT, follows="w"):
    spec = plain_deployment(name, "image")["spec"]
    del spec["replicas"]
    annotations = {"holdfast.dev/restart-on": follows} if follows else {}
    api.create(kind, name, spec, {"annotations": annotations})


def wait_followed(routes, name="app", kind=DEPLOYMENT):
    """Returns the Pod template's annotations once the workload has seen the current resolution."""

    def followed():
        workload = routes.api.get(kind, name)
        seen = workload["metadata"]["annotations"].get("holdfast.dev/seen-resolution", "")
        return seen == f"w@{routes.status().get('digest')}" and workload

    return eventually(followed)["spec"]["template"]["metadata"].get("annotations")


def rolls(proxy):
    return [
        each
        for each in proxy.seen("PATCH /apis/apps")
        if "spec" in each.body and each.status == 200
    ]


def test_each_kind_is_rolled_once_per_change_but_not_at_first_or_on_an_error(
    api, routes, start, proxy
):
    routes.install()
    routes.watch(optional=False)
    for kind in KINDS:
        add_workload(api, kind=kind)
    add_workload(api, "bystander", follows="")
    add_workload(api, "lost", follows="nothing")
    start(via=proxy)
    assert [wait_followed(routes, kind=kind) for kind in KINDS] == [None] * 3
    routes.wait_reason("Following", kind="WorkloadRestarts")
    api.wait_event("lost", "APIWatchMissing")

    routes.serve()
    routes.wait_reason("RequiredResourceMissing")
    routes.serve("v1")
    routes.wait_version("v1")
    assert all(wait_followed(routes, kind=kind) for kind in KINDS)
    api.wait_event("app", "Restarted", "APIWatch w changed")
    assert len(rolls(proxy)) == 3 and not proxy.seen("PATCH .*/(bystander|lost)")


def test_the_first_resolution_rolls_only_pods_older_than_the_crd(api, routes, start):
    def add_pod(name):
        pod = api.create(
            POD, name, {"containers": [{"name": "a", "image": "a"}]}, {"labels": {"app": name}}
        )
        add_workload(api, name)
        return datetime.fromisoformat(pod["metadata"]["creationTimestamp"])

    api.create(SERVICE_ACCOUNT, "default")
    created = add_pod("old")
    eventually(
        lambda: (datetime.now(UTC) - created).total_seconds() > 1
    )  # timestamps are whole seconds
    routes.install()
    add_pod("new")
    routes.watch()
    start()
    assert wait_followed(routes, "old") and not wait_followed(routes, "new")
    api.wait_event("old", "Restarted", f"older than the CRD {routes.crd}")


@pytest.mark.parametrize("instant", ["before", "after"])
def test_a_crash_neither_loses_nor_repeats_a_restart(api, routes, start, proxy, instant):
    routes.watch()
    add_workload(api)
    service = start(via=proxy)
    wait_followed(routes)
    fault = {"before": service.kill, "reset": True}
    if instant == "after":
        fault = {"after": lambda: service.send(9), "lose_reply": True}
    proxy.inject("PATCH /apis/apps", times=1, **fault)
    routes.install()
    wait_exit(service)
    successor = start(via=proxy)
    assert wait_followed(routes)
    eventually(lambda: successor.metric("holdfast_crdwatch_checks_total") >= 4)
    assert len(rolls(proxy)) == 1


def test_a_cooldown_merges_rapid_changes_even_across_a_restart(api, routes, start, proxy):
    routes.watch()
    add_workload(api)
    service = start({"restartCooldown": "1h"}, via=proxy)
    wait_followed(routes)
    routes.install()
    routes.wait_version("v1beta1")
    wait_followed(routes)
    routes.serve("v1")
    routes.wait_version("v1")
    service.kill()
    service = start({"restartCooldown": "1h"}, via=proxy)
    routes.serve()
    routes.wait_version(None)
    assert len(rolls(proxy)) == 1
    service.kill()
    start({"restartCooldown": "3s"}, via=proxy)
    wait_followed(routes)
    assert len(rolls(proxy)) == 2


@pytest.mark.parametrize(
    ("verbs", "reason"),
    [(["get"], "CannotWatchWorkloads"), (["get", "list", "watch"], "Forbidden")],
)
def test_without_the_rights_it_says_so_and_does_the_rest(
    api, routes, start, plane, tmp_path, verbs, reason
):
    groups = ["", "holdfast.dev", "apiextensions.k8s.io", "apiregistration.k8s.io"]
    rules = [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["*"], "verbs": verbs},
    ]
    routes.watch()
    add_workload(api)
    service = start(
        via=plane.write_kubeconfig(tmp_path / "limited", token=api.token_with("cw", rules))
    )
    assert routes.wait_reason(reason, kind="WorkloadRestarts")["status"] == "False"
    routes.install()
    routes.wait_version("v1beta1")
    wait_healthy(service)

    rules[1]["verbs"] = ["*"]
    api.patch(CLUSTER_ROLE, f"{api.namespace}-cw", {"rules": rules})
    routes.wait_reason("Following", kind="WorkloadRestarts")


def test_neither_an_undo_nor_an_edit_of_the_apiwatch_rolls_again(api, routes, start, proxy):
    routes.watch()
    add_workload(api)
    start(via=proxy)
    wait_followed(routes)
    old = api.get(DEPLOYMENT, "app")["metadata"]["annotations"]
    routes.install()
    before = routes.wait_version("v1beta1")
    wait_followed(routes)

    api.annotate(DEPLOYMENT, "app", old)  # as `kubectl rollout undo` does, from the ReplicaSet
    wait_followed(routes)
    watched = api.get(API_WATCH, "w")["spec"]["watchedResources"]
    absent = {"resources": "others", "apiVersion": f"{routes.group}/v1", "optional": True}
    edited = {"routes": None, "renamed": watched["routes"], "others": absent}
    api.patch(API_WATCH, "w", {"spec": {"watchedResources": edited}})
    routes.wait(unavailable=["others"], revision=before["revision"], digest=before["digest"])
    assert len(rolls(proxy)) == 1
