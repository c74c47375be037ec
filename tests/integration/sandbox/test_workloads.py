"""The stand-in kubelet, under Kubernetes's own controllers."""

import pytest

from holdfast_sandbox.pod_status import FAILING, NEVER_READY
from tests.support.api import DEPLOYMENT, NAMESPACE, Kind
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.usefixtures("workloads")

POD = Kind("v1", "pods", "Pod")
CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUME = Kind("v1", "persistentvolumes", "PersistentVolume", False)
STATEFUL_SET = Kind("apps/v1", "statefulsets", "StatefulSet")
DAEMON_SET = Kind("apps/v1", "daemonsets", "DaemonSet")
JOB = Kind("batch/v1", "jobs", "Job")


def pod(image="app:1", **spec):
    return {"containers": [{"name": "main", "image": image}], **spec}


def workload(name, image="app:1", **spec):
    labels = {"app": name}
    on_linux = pod(image, nodeSelector={"kubernetes.io/os": "linux"})
    template = {"metadata": {"labels": labels}, "spec": on_linux}
    return {"selector": {"matchLabels": labels}, "template": template, **spec}


def wait_rolled_out(api, kind, name):
    target = f"{kind.plural}/{name}"
    api.plane.kubectl("rollout", "status", target, "-n", api.namespace, f"--timeout={PATIENCE}s")


def wait_status(api, kind, name, **wanted):
    def reached():
        status = api.get(kind, name)["status"]
        return wanted.items() <= status.items() and status

    return eventually(reached, f"{name} has {wanted}")


def true_conditions(status):
    return {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}


def images(api):
    return [each["spec"]["containers"][0]["image"] for each in api.list(POD)]


def test_each_kind_becomes_ready_and_finishes_a_rolling_update(api):
    kinds = {"web": DEPLOYMENT, "db": STATEFUL_SET, "agent": DAEMON_SET}
    for name, kind in kinds.items():
        api.create(kind, name, workload(name) | ({} if kind is DAEMON_SET else {"replicas": 2}))
    for image in ("app:1", "app:2"):
        for name, kind in kinds.items():
            api.patch(kind, name, {"spec": workload(name, image)})
        for name, kind in kinds.items():
            wait_rolled_out(api, kind, name)
        eventually(lambda image=image: images(api) == [image] * 5, f"only {image} is left")
    statuses = [each["status"] for each in api.list(POD)]
    assert len({each["podIP"] for each in statuses}) == 5
    assert all(each["containerStatuses"][0]["ready"] for each in statuses)


def test_a_job_ends_as_its_image_says(api):
    ends = {
        "hangs": (f"app:{NEVER_READY}", "Never", None),
        "once": ("app:1", "Never", "Complete"),
        "retried": (f"{FAILING}:5000/{FAILING}", "OnFailure", "Complete"),
        "fails": (f"app:{FAILING}", "Never", "Failed"),
        "crashes": (f"registry:5000/app:{FAILING}", "OnFailure", "Failed"),
    }
    for name, (image, policy, _) in ends.items():
        template = {"spec": pod(image, restartPolicy=policy)}
        api.create(JOB, name, {"template": template, "backoffLimit": 0})
    for name, (*_, end) in ends.items():
        if end:
            eventually(lambda n=name, e=end: e in true_conditions(api.get(JOB, n)["status"]), name)
    assert not true_conditions(wait_status(api, JOB, "hangs", active=1))


@pytest.mark.parametrize(("tag", "state"), [(NEVER_READY, "running"), (FAILING, "waiting")])
def test_a_bad_image_holds_a_rollout_until_it_is_replaced(api, tag, state):
    api.create(DEPLOYMENT, "web", workload("web"))
    wait_rolled_out(api, DEPLOYMENT, "web")
    api.patch(DEPLOYMENT, "web", {"spec": workload("web", f"app:{tag}")})
    (bad,) = eventually(
        lambda: [
            container
            for each in api.list(POD)
            for container in each["status"].get("containerStatuses", ())
            if container["image"] == f"app:{tag}"
        ]
    )
    assert (bad["ready"], list(bad["state"])) == (False, [state])
    wait_status(api, DEPLOYMENT, "web", replicas=2, updatedReplicas=1, readyReplicas=1)
    api.patch(DEPLOYMENT, "web", {"spec": workload("web", "app:2")})
    wait_rolled_out(api, DEPLOYMENT, "web")
    eventually(lambda: images(api) == ["app:2"])


def test_init_containers_come_first_and_a_sidecar_does_not_outlive_its_pod(api):
    def create(name, image, policy, **init):
        inits = [{"name": "init", "image": image, **init}]
        api.create(POD, name, pod(restartPolicy=policy, initContainers=inits))

    create("held", f"app:{NEVER_READY}", "Always")
    create("broken", f"app:{FAILING}", "Never")
    create("fine", "app:1", "Always")
    create("sidecar", "app:1", "Never", restartPolicy="Always")
    wait_status(api, POD, "broken", phase="Failed")
    assert "Ready" in true_conditions(wait_status(api, POD, "fine", phase="Running"))
    (sidecar,) = wait_status(api, POD, "sidecar", phase="Succeeded")["initContainerStatuses"]
    assert "terminated" in sidecar["state"]
    held = wait_status(api, POD, "held", phase="Pending", hostIP="127.0.0.1")
    assert true_conditions(held) == {"PodScheduled"}
    api.delete(POD)
    eventually(lambda: not api.list(POD))


def test_a_claim_is_bound_and_its_volume_goes_with_the_namespace(api):
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": wish}]
    api.create(STATEFUL_SET, "db", workload("db", volumeClaimTemplates=claims))
    wait_rolled_out(api, STATEFUL_SET, "db")
    wait_status(api, CLAIM, "data-db-0", phase="Bound", capacity={"storage": "3Gi"})
    volume = api.get(CLAIM, "data-db-0")["spec"]["volumeName"]
    assert api.get(VOLUME, volume)
    api.delete(NAMESPACE, api.namespace)
    api.wait_gone(VOLUME, volume)
    api.wait_gone(NAMESPACE, api.namespace)


def test_other_namespaces_are_left_alone(api, new_namespace):
    other = new_namespace()
    other.create(DEPLOYMENT, "web", workload("web"))
    eventually(lambda: other.list(POD))
    api.create(POD, "later", pod())
    wait_status(api, POD, "later", phase="Running")
    (outside,) = other.list(POD)
    assert "nodeName" not in outside["spec"] and outside["status"]["phase"] == "Pending"
