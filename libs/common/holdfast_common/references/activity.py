"""For how long a referrer counts."""

from collections.abc import Callable

from holdfast_common.kube.objects import Json, Resource


def is_live(obj: Json) -> bool:
    """Tell whether the object has not been deleted. By default, a referrer counts that long."""
    return "deletionTimestamp" not in obj["metadata"]


def until_stopped(resource: Resource) -> Callable[[Json], bool]:
    """Return the test of whether an object of this kind runs, or may run again.

    Objects of a kind that does not run count until they are deleted.
    """
    return _RUNS.get(resource.group_kind, is_live)


def _pod_runs(pod: Json) -> bool:
    """Tell whether the Pod runs. A deleted one does until the kubelet zeroes its grace period."""
    finished = (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")
    return not finished and pod["metadata"].get("deletionGracePeriodSeconds") != 0


def _job_runs(job: Json) -> bool:
    return is_live(job) and not any(
        condition.get("type") in ("Complete", "Failed") and condition.get("status") == "True"
        for condition in (job.get("status") or {}).get("conditions") or ()
    )


def _replica_set_runs(replica_set: Json) -> bool:
    """Tell whether it has replicas. A Deployment's ten empty ones would pin old configuration."""
    parts = (replica_set.get(part) or {} for part in ("spec", "status"))
    return is_live(replica_set) and any(part.get("replicas") for part in parts)


_RUNS: dict[str, Callable[[Json], bool]] = {
    "Pod": _pod_runs,
    "Job.batch": _job_runs,
    "ReplicaSet.apps": _replica_set_runs,
}
