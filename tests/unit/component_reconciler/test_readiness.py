import pytest

from holdfast_component_reconciler.health.kstatus import assess


def conditions(**states):
    return {"conditions": [{"type": name, "status": each} for name, each in states.items()]}


SET = {"replicas": 1, "readyReplicas": 1, "currentReplicas": 1, "currentRevision": "a"}
STUCK = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
CRASHING = {"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


@pytest.mark.parametrize(
    ("kind", "status", "verdict"),
    [
        ("v1 ConfigMap", {}, "Current"),
        ("a.b/v1 Thing", "not a mapping", "Current"),
        ("a.b/v1 Thing", {"observedGeneration": 1}, "InProgress"),
        ("a.b/v1 Thing", conditions(Ready="False"), "InProgress"),
        ("a.b/v1 Thing", conditions(Ready="True", Reconciling="True"), "InProgress"),
        ("a.b/v1 Thing", conditions(Stalled="True"), "Failed"),
        ("apps/v1 Deployment", {}, "InProgress"),
        ("apps/v1 Deployment", {"conditions": [STUCK]}, "Failed"),
        ("apps/v1 StatefulSet", {**SET, "updateRevision": "a"}, "Current"),
        ("apps/v1 StatefulSet", {**SET, "updateRevision": "b"}, "InProgress"),
        ("apps/v1 DaemonSet", {}, "InProgress"),
        ("apps/v1 DaemonSet", {"observedGeneration": 2, "desiredNumberScheduled": 0}, "Current"),
        ("batch/v1 Job", {"active": 1}, "InProgress"),
        ("batch/v1 Job", conditions(Complete="True"), "Current"),
        ("batch/v1 Job", conditions(Failed="True"), "Failed"),
        ("v1 Pod", {"containerStatuses": [CRASHING]}, "Failed"),
        ("v1 Pod", conditions(Ready="True"), "Current"),
        ("v1 PersistentVolumeClaim", {"phase": "Pending"}, "InProgress"),
        ("apiregistration.k8s.io/v1 APIService", conditions(Available="False"), "InProgress"),
    ],
)
def test_readiness(kind, status, verdict):
    header = dict(zip(("apiVersion", "kind"), kind.split(), strict=True))
    found = assess({**header, "metadata": {"generation": 2}, "status": status})
    assert found.status == verdict and bool(found.why) != found.ready


def judged(kind, spec, status, **metadata):
    header = dict(zip(("apiVersion", "kind"), kind.split(), strict=True))
    found = assess(
        {**header, "metadata": {"generation": 2, **metadata}, "spec": spec, "status": status}
    )
    assert found.why or found.ready
    return found


AVAILABLE = {"type": "Available", "status": "True"}
ROLLED_OUT = {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}
ROLLING = {**ROLLED_OUT, "reason": "ReplicaSetUpdated"}
#: For each workload, the counts that have to reach the number wanted, and the rest of its status.
WORKLOADS = {
    "Deployment": (
        ["replicas", "updatedReplicas", "availableReplicas", "readyReplicas"],
        {"conditions": [AVAILABLE, ROLLED_OUT]},
    ),
    "StatefulSet": (
        ["replicas", "readyReplicas", "currentReplicas"],
        {"currentRevision": "a", "updateRevision": "a"},
    ),
    "ReplicaSet": (["replicas", "fullyLabeledReplicas", "availableReplicas", "readyReplicas"], {}),
    "DaemonSet": (
        ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"],
        {"desiredNumberScheduled": 3},
    ),
}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
PARTITIONED = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}
DEADLINE = {"progressDeadlineSeconds": 600}


def workload(kind, spec, status):
    """One of three replicas that is ready, but for what is given."""
    counts, rest = WORKLOADS[kind]
    ready = {"observedGeneration": 2, **dict.fromkeys(counts, 3), **rest}
    return judged(f"apps/v1 {kind}", {"replicas": 3, **spec}, ready | status)


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (kind, count)
        for kind, (counts, _) in WORKLOADS.items()
        for count in counts
        if (kind, count) != ("ReplicaSet", "replicas")
    ],
)
def test_a_workload_waits_for_each_count(kind, count):
    assert workload(kind, {}, {}).ready
    found = workload(kind, {}, {count: 2})
    assert found.status == "InProgress" and found.why.startswith("2 of 3 ")


@pytest.mark.parametrize(
    ("kind", "spec", "status", "verdict"),
    [
        *[(kind, {}, {"observedGeneration": 1}, "InProgress") for kind in WORKLOADS],
        *[(kind, {}, {"replicas": 4}, "InProgress") for kind in WORKLOADS if kind != "DaemonSet"],
        ("Deployment", DEADLINE, {}, "Current"),
        ("Deployment", DEADLINE, {"conditions": [AVAILABLE, ROLLING]}, "InProgress"),
        ("Deployment", DEADLINE, {"conditions": [ROLLED_OUT]}, "InProgress"),
        ("Deployment", DEADLINE, {"conditions": [AVAILABLE, STUCK]}, "Failed"),
        ("Deployment", DEADLINE, {"conditions": [STUCK], "observedGeneration": 1}, "InProgress"),
        (
            "Deployment",
            {"progressDeadlineSeconds": 2**31 - 1},
            conditions(Available="True"),
            "Current",
        ),
        ("Deployment", {"replicas": 0}, {}, "InProgress"),
        ("Deployment", {"replicas": 0}, dict.fromkeys(WORKLOADS["Deployment"][0], 0), "Current"),
        ("StatefulSet", ON_DELETE, {"updateRevision": "b"}, "Current"),
        ("StatefulSet", PARTITIONED, {"updateRevision": "b", "updatedReplicas": 1}, "Current"),
        ("StatefulSet", PARTITIONED, {"updateRevision": "b"}, "InProgress"),
        ("StatefulSet", PARTITIONED, {"updatedReplicas": 1, "readyReplicas": 2}, "InProgress"),
        ("ReplicaSet", {}, conditions(ReplicaFailure="True"), "InProgress"),
    ],
)
def test_rollouts(kind, spec, status, verdict):
    assert workload(kind, spec, status).status == verdict


CRD = "apiextensions.k8s.io/v1 CustomResourceDefinition"


@pytest.mark.parametrize(
    ("kind", "spec", "status", "ready"),
    [
        ("v1 Pod", {}, {}, False),
        ("v1 Pod", {}, {"phase": "Running", **conditions(Ready="False")}, False),
        ("v1 Pod", {}, {"phase": "Succeeded", **conditions(Ready="False")}, True),
        ("batch/v1 Job", {}, {"succeeded": 1, **conditions(SuccessCriteriaMet="True")}, False),
        ("batch/v1 CronJob", {}, {}, True),
        ("v1 PersistentVolumeClaim", {}, {"phase": "Bound"}, True),
        ("v1 PersistentVolumeClaim", {}, {"phase": "Lost"}, False),
        ("v1 Service", {"type": "ExternalName"}, {}, True),
        ("v1 Service", {"type": "LoadBalancer"}, {}, False),
        ("v1 Service", {"type": "LoadBalancer", "clusterIP": "10.0.0.9"}, {}, True),
        (CRD, {}, {}, False),
        (CRD, {}, conditions(NamesAccepted="True", Established="False"), False),
        (CRD, {}, conditions(NamesAccepted="False", Established="True"), False),
        (CRD, {}, conditions(NamesAccepted="True", Established="True"), True),
        ("apiregistration.k8s.io/v1 APIService", {}, {}, False),
        ("apiregistration.k8s.io/v1 APIService", {}, conditions(Available="True"), True),
        ("a.b/v1 Deployment", {}, {}, True),
        ("a.b/v1 Thing", {}, conditions(Ready="Unknown"), False),
        ("a.b/v1 Thing", {}, conditions(Ready="True", Stalled="False", Reconciling="False"), True),
        ("a.b/v1 Thing", {}, {"observedGeneration": "2"}, True),
        ("a.b/v1 Thing", None, {"conditions": ["odd", None]}, True),
    ],
)
def test_other_kinds(kind, spec, status, ready):
    assert judged(kind, spec, status).ready is ready


QUOTA = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
PULLING = {"name": "c", "state": {"waiting": {"reason": "ImagePullBackOff"}}}


@pytest.mark.parametrize(
    ("kind", "status", "cause"),
    [
        ("apps/v1 Deployment", {"conditions": [QUOTA]}, "exceeded quota"),
        ("v1 Pod", {"conditions": [UNSCHEDULABLE]}, "Unschedulable"),
        ("v1 Pod", {"containerStatuses": [PULLING]}, "container c is in ImagePullBackOff"),
    ],
)
def test_the_cause_is_named(kind, status, cause):
    assert cause in judged(kind, {}, status).why


def test_an_object_that_is_being_deleted_is_not_ready():
    found = judged("v1 Pod", {}, conditions(Ready="True"), deletionTimestamp="2030-01-01T00:00:00Z")
    assert found.status == "Terminating"


@pytest.mark.parametrize(
    ("hint", "status", "verdict"),
    [
        ("", {}, "Current"),
        ("has-observed-generation", {}, "InProgress"),
        ("has-observed-generation", {"observedGeneration": 2}, "Current"),
        ("has-ready-condition", {}, "InProgress"),
        ("has-ready-condition", conditions(Ready="True"), "Current"),
        ("conditions=A;B", conditions(A="True"), "InProgress"),
        ("conditions=A;B", conditions(A="True", B="False"), "InProgress"),
        ("conditions=A;B", conditions(A="True", B="True"), "Current"),
        ("conditions=A", conditions(A="True", Ready="False"), "InProgress"),
        ("has-ready-condition, conditions=A", conditions(A="True"), "InProgress"),
        ("has-ready-condition, conditions=A", conditions(A="True", Ready="True"), "Current"),
        *[(each, {}, "Unknown") for each in ("ready", "conditions=", "has-ready-condition=yes")],
    ],
)
def test_hints(hint, status, verdict):
    annotations = {"component-operator.cs.sap.com/status-hint": hint}
    assert judged("a.b/v1 Thing", {}, status, annotations=annotations).status == verdict
