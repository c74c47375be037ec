"""What is told of a workload's Pods."""

from datetime import UTC, datetime

import pytest

from holdfast_component_reconciler.api.result import Findings, Result
from holdfast_component_reconciler.apply.applier import with_health
from holdfast_component_reconciler.health.kstatus import assess, with_reason
from holdfast_component_reconciler.health.pods import trouble_in, trouble_of
from holdfast_component_reconciler.health.workloads import Warned, pod_of, reason_of
from holdfast_component_reconciler.redaction.redactor import Redactor
from tests.unit.component_reconciler.builders import config_map, deployed

EARLY, NOW, LATE = (f"2030-01-01T0{hour}:00:00Z" for hour in "123")
KILLED = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
EXITED = {"terminated": {"exitCode": 2, "reason": "Error"}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def running(since):
    return {"running": {"startedAt": since}}


def having(state, last=None, restarts=0, field="containerStatuses", **status):
    container = {"name": "c", "image": "app:2", "state": state, "restartCount": restarts}
    return {"phase": "Pending", field: [container | {"lastState": last or {}}], **status}


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


@pytest.mark.parametrize(
    ("statuses", "told"),
    [
        (
            [
                having(waiting("CrashLoopBackOff", "back-off 10s restarting"), KILLED, 1),
                having(running(NOW), KILLED, 2),
                having(KILLED, KILLED, 2),
                having(waiting("RunContainerError", "task 3f9a"), KILLED, 3),
                having(waiting("CrashLoopBackOff", "back-off 5m0s restarting"), KILLED, 9),
            ],
            "container c is in CrashLoopBackOff after exit code 137 (OOMKilled)",
        ),
        (
            [having(waiting("ErrImagePull", "port 51234")), having(waiting("ImagePullBackOff"))],
            "container c is in ImagePullBackOff: cannot pull app:2",
        ),
        (
            [
                unschedulable("0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu. x: 3"),
                unschedulable("0/9 nodes are available: 4 Too many pods, 5 Insufficient cpu."),
            ],
            "a Pod has no node: Too many pods, Insufficient cpu",
        ),
        (
            [having(waiting("CreateContainerConfigError", 'secret "db" not found'))],
            'container c is in CreateContainerConfigError: secret "db" not found',
        ),
        (
            [having(waiting("CrashLoopBackOff"), EXITED, 4, "initContainerStatuses")],
            "init container c is in CrashLoopBackOff after exit code 2",
        ),
        ([having(EXITED)], "container c ended with exit code 2"),
        (
            [
                {},
                having(waiting("ContainerCreating")),
                having(waiting("PodInitializing")),
                having(running(NOW), EXITED, 1),
                having(running(EARLY), EXITED, 7),
                having({"terminated": {"exitCode": 0}}, EXITED, 3, "initContainerStatuses"),
            ],
            None,
        ),
    ],
)
def test_a_trouble_reads_the_same_through_all_its_states(statuses, told):
    now = datetime(2030, 1, 1, 2, 1, tzinfo=UTC)
    found = (trouble_of({"status": each}, now) for each in statuses)
    assert {each and each.text for each in found} == {told}


def workload(kind, annotations=None, **status):
    metadata = {"name": "web", "uid": "w", "generation": 2, "annotations": annotations or {}}
    api_version = {"Job": "batch/v1", "Pod": "v1"}.get(kind, "apps/v1")
    status = {"observedGeneration": 2, **status}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "status": status}


def pod(kind, status, revision="", **metadata):
    label = {
        "ReplicaSet": "pod-template-hash",
        "DaemonSet": "pod-template-generation",
    }.get(kind, "controller-revision-hash")
    owner = {"kind": kind, "name": f"web-{revision}", "uid": "w", "controller": True}
    own = {"uid": "p", "creationTimestamp": NOW, "labels": {label: revision}}
    return {"metadata": own | {"ownerReferences": [owner]} | metadata, "status": status}


def reason(obj, *pods, **warnings):
    subject = assess(obj).workload
    own = {f"p{at}": e for at, e in enumerate(map(pod_of, pods)) if subject.owner in e.owners}
    return reason_of(subject, own, lambda uid: warnings.get(uid, ()))


CRASHING = having(waiting("CrashLoopBackOff"), EXITED, 4)
PULLING = having(waiting("ErrImagePull"))
CRASH = "container c is in CrashLoopBackOff after exit code 2"
PROGRESS = {"type": "Progressing", "message": 'ReplicaSet "web-3" is progressing.'}
DEPLOYMENT = workload("Deployment", updatedReplicas=1, conditions=[PROGRESS])
STATEFUL_SET = workload("StatefulSet", updateRevision="3")
DAEMON_SET = workload(
    "DaemonSet", {"deprecated.daemonset.template.generation": "3"}, desiredNumberScheduled=1
)


@pytest.mark.parametrize(
    ("obj", "kind"),
    [(DEPLOYMENT, "ReplicaSet"), (STATEFUL_SET, "StatefulSet"), (DAEMON_SET, "DaemonSet")],
)
def test_the_new_revisions_pods_are_told_of(obj, kind):
    assert reason(obj, pod(kind, PULLING, "2"), pod(kind, CRASHING, "3")) == CRASH


def test_an_old_pod_counts_only_where_it_holds_up_the_new_ones():
    assert reason(DEPLOYMENT, pod("ReplicaSet", CRASHING, "2")) == ""
    assert reason(DAEMON_SET, pod("DaemonSet", CRASHING, "2")) == ""
    blocked = reason(STATEFUL_SET, pod("StatefulSet", CRASHING, "2"))
    assert blocked == f"in a Pod of an earlier revision, {CRASH}"


@pytest.mark.parametrize("status", [{"observedGeneration": 1}, {"updatedReplicas": 0}])
def test_no_pod_is_new_before_the_controller_has_made_one(status):
    obj = DEPLOYMENT | {"status": DEPLOYMENT["status"] | status}
    assert reason(obj, pod("ReplicaSet", CRASHING, "3")) == ""


def test_only_a_job_tells_of_pods_that_have_ended():
    ended = having(EXITED, phase="Failed")
    assert reason(workload("Job"), pod("Job", ended)) == "container c ended with exit code 2"
    assert reason(DEPLOYMENT, pod("ReplicaSet", ended, "3")) == ""
    assert reason(DEPLOYMENT, pod("ReplicaSet", CRASHING, "3", deletionTimestamp=NOW)) == ""


def test_a_missing_volume_is_told_of_until_it_is_mounted():
    message = 'MountVolume.SetUp failed for volume "v" : configmap "settings" not found'
    warned = [Warned(NOW, trouble_in({"reason": "FailedMount", "message": message}))]
    creating = having(waiting("ContainerCreating"))
    mounted = creating | {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}
    told = 'a volume cannot be mounted: configmap "settings" not found'
    assert reason(DEPLOYMENT, pod("ReplicaSet", creating, "3"), p0=warned) == told
    assert (
        reason(workload("Pod"), pod("", creating, uid="w", ownerReferences=[]), p0=warned) == told
    )
    assert reason(DEPLOYMENT, pod("ReplicaSet", mounted, "3"), p0=warned) == ""


@pytest.mark.parametrize(("at", "told"), [(LATE, True), (EARLY, False)])
def test_a_refused_pod_is_told_of_until_another_is_created(at, told):
    message = 'Error creating: pods "web-x7" is forbidden: exceeded quota: q, requested: pods=1'
    warned = [Warned(at, trouble_in({"reason": "FailedCreate", "message": message}))]
    found = reason(STATEFUL_SET, pod("StatefulSet", {}, "3"), w=warned)
    assert found == "a Pod cannot be created: exceeded quota: q" * told


@pytest.mark.parametrize("progress", ["ReplicaSetUpdated", "ProgressDeadlineExceeded"])
def test_a_quota_is_named_while_old_pods_make_up_the_number(progress):
    quota = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    obj = workload("Deployment", replicas=1, conditions=[quota, PROGRESS | {"reason": progress}])
    assert "exceeded quota" in assess(obj).why


def test_a_reason_is_masked_and_fails_nothing():
    health, told = assess(STATEFUL_SET), "cannot pull app:Zq7xW2pLk9vB"
    assert with_reason(health, told, Redactor(["Zq7xW2pLk9vB"]))[:2] == (
        "InProgress",
        "0 of 1 replicas are created: cannot pull app:***",
    )
    assert with_reason(health, told, None) == health


def test_the_one_with_a_reason_is_named_however_many_wait():
    *others, last = deployed(*(config_map(f"c{at:02}") for at in range(20)))
    health = assess(STATEFUL_SET)
    found = [with_health(each, health)[1] for each in others]
    found.append(with_health(last, with_reason(health, CRASH, Redactor()))[1])
    assert CRASH in Result.unsettled(Findings.of(found), "waiting for").message
