"""Which Pods belong to a workload's new revision, and which of their troubles is told."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import type_of
from holdfast_component_reconciler.health.pods import Trouble, is_mounting, trouble_of

_WITH_PODS = {
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    ("batch", "Job"),
    ("", "Pod"),
}
#: How the Deployment controller names the new ReplicaSet in the Progressing condition.
_NEW_SET = re.compile(r'(?:ReplicaSet|replica set) "[^"]*-([^"-]+)"')
_DAEMON_GENERATION = "deprecated.daemonset.template.generation"


class Workload(NamedTuple):
    """What is needed of a workload to find its Pods."""

    kind: str
    uid: str
    #: What its Pods have among their `owners`.
    owner: str
    #: What its new Pods have as their `revision`. Empty if all count, and None if none does yet.
    revision: str | None
    #: It has fewer Pods than it wants.
    short: bool


class Pod(NamedTuple):
    """What the cache keeps of a Pod."""

    owners: tuple[str, ...]
    revision: str
    created: str
    ended: bool
    mounting: bool
    trouble: Trouble | None


class Warned(NamedTuple):
    """What an Event says."""

    at: str
    trouble: Trouble


def workload_of(obj: Json) -> Workload | None:
    if type_of(obj) not in _WITH_PODS:
        return None
    kind, metadata, status = obj["kind"], obj["metadata"], obj.get("status") or {}
    uid = metadata.get("uid", "")
    seen = kind in ("Job", "Pod") or status.get("observedGeneration") == metadata.get("generation")
    return Workload(
        kind,
        uid,
        f"Deployment {metadata.get('name')}" if kind == "Deployment" else uid,
        _new_revision(obj, status) if seen else None,
        _is_short(kind, obj.get("spec") or {}, status),
    )


def pod_of(obj: Json) -> Pod:
    metadata = obj["metadata"]
    labels = metadata.get("labels") or {}
    owner: Json = next(
        (
            reference
            for reference in metadata.get("ownerReferences", ())
            if reference.get("controller")
        ),
        {},
    )
    owners, revision = [owner.get("uid") or metadata["uid"]], ""
    match owner.get("kind"):
        case "ReplicaSet" if revision := labels.get("pod-template-hash", ""):
            # By name, since the identity may not be allowed to read ReplicaSets.
            owners.append(f"Deployment {owner['name'].removesuffix(f'-{revision}')}")
        case "StatefulSet":
            revision = labels.get("controller-revision-hash", "")
        case "DaemonSet":
            revision = labels.get("pod-template-generation", "")
    leaving = "deletionTimestamp" in metadata
    return Pod(
        tuple(owners),
        revision,
        metadata["creationTimestamp"],
        (obj.get("status") or {}).get("phase") == "Failed",
        not leaving and is_mounting(obj),
        None if leaving else trouble_of(obj),
    )


def reason_of(
    workload: Workload, pods: dict[str, Pod], warnings: Callable[[str], Sequence[Warned]]
) -> str:
    """Say why a workload is not ready, naming no Pod, so that it stays as Pods come and go.

    `pods` has the workload's Pods, and `warnings` gives any object's warnings, both by UID.
    """
    if workload.revision is None:
        return ""
    new, old = list[Trouble](), list[Trouble]()
    for uid, pod in pods.items():
        if pod.ended and workload.kind != "Job":  # an evicted Pod has been replaced
            continue
        found = new if workload.revision in ("", pod.revision) else old
        if pod.trouble and workload.kind != "Pod":  # a bare Pod's own health has said that
            found.append(pod.trouble)
        if pod.mounting and (latest := max(warnings(uid), default=None)):
            found.append(latest.trouble)
    refusal = max(warnings(workload.uid), default=None) if workload.short else None
    if refusal and all(pod.created <= refusal.at for pod in pods.values()):
        new.append(refusal.trouble)
    if new:
        return min(new).text
    # Only a StatefulSet does not replace an old Pod while that is not ready.
    blocked = old and workload.kind == "StatefulSet"
    return f"in a Pod of an earlier revision, {min(old).text}" if blocked else ""


def _new_revision(obj: Json, status: Json) -> str | None:
    match obj["kind"]:
        case "Deployment" if not status.get("updatedReplicas"):
            return None
        case "Deployment":
            progress = find_condition(status, "Progressing") or {}
            return found[1] if (found := _NEW_SET.search(progress.get("message", ""))) else ""
        case "StatefulSet":
            return str(status.get("updateRevision", ""))
        case "DaemonSet":
            return str(annotations_of(obj).get(_DAEMON_GENERATION, ""))
    return ""


def _is_short(kind: str, spec: Json, status: Json) -> bool:
    """Tell whether a workload lacks Pods. Deployments and ReplicaSets say so in a condition."""
    match kind:
        case "StatefulSet":
            return bool(status.get("replicas", 0) < spec.get("replicas", 1))
        case "DaemonSet":
            wanted = status.get("desiredNumberScheduled", 0)
            return bool(status.get("currentNumberScheduled", 0) < wanted)
    return kind == "Job" and not status.get("active")
