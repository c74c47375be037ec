"""Whether an object is ready, by the conventions of kstatus."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json, split_api_version
from holdfast_component_reconciler.api.names import OPERATOR

_NO_DEADLINE = 2**31 - 1


class Health(NamedTuple):
    #: One of kstatus's words: Current, InProgress, Failed, Terminating, NotFound or Unknown.
    status: str
    why: str = ""

    @property
    def ready(self) -> bool:
        return self.status == "Current"


CURRENT = Health("Current")
MISSING = Health("NotFound", "it does not exist")
TERMINATING = Health("Terminating", "it is being deleted")


@dataclass(frozen=True)
class Hints:
    observed_generation: bool = False
    conditions: tuple[str, ...] = ()


def parse_hints(annotations: Json) -> Hints:
    """Raises ValueError."""
    generation, conditions = False, []
    for hint in filter(
        None, map(str.strip, annotations.get(f"{OPERATOR}/status-hint", "").split(","))
    ):
        name, _, value = hint.partition("=")
        match name.replace("-", "").lower(), bool(value):
            case "hasobservedgeneration", False:
                generation = True
            case "hasreadycondition", False:
                conditions.append("Ready")
            case "conditions", True:
                conditions += filter(None, map(str.strip, value.split(";")))
            case _:
                raise ValueError(
                    f"status-hint {hint!r} is not has-observed-generation, has-ready-condition "
                    "or conditions=A;B"
                )
    return Hints(generation, tuple(conditions))


def assess(obj: Json) -> Health:
    metadata, spec, status = obj["metadata"], _section(obj, "spec"), _section(obj, "status")
    if "deletionTimestamp" in metadata:
        return TERMINATING
    try:
        hints = parse_hints(metadata.get("annotations") or {})
    except ValueError as error:
        return Health("Unknown", str(error))
    observed = status.get("observedGeneration", -1 if hints.observed_generation else None)
    if (
        observed is not None
        and "generation" in metadata
        and str(observed) != str(metadata["generation"])
    ):
        return _waiting(f"its controller has not seen generation {metadata['generation']}")
    for kind, word in (("Reconciling", "InProgress"), ("Stalled", "Failed")):
        if _is(status, kind):
            return Health(word, _told(status, kind))
    rule = _RULES.get((split_api_version(obj["apiVersion"])[0], obj["kind"]), _ready_condition)
    return rule(spec, status) or _needs(status, *hints.conditions) or CURRENT


def _section(obj: Json, name: str) -> Json:
    return found if isinstance(found := obj.get(name), dict) else {}


def _waiting(why: str) -> Health:
    return Health("InProgress", why)


def _is(status: Json, kind: str) -> bool:
    return (find_condition(status, kind) or {}).get("status") == "True"


def _told(status: Json, kind: str) -> str:
    found = find_condition(status, kind)
    if found is None:
        return f"it has no {kind} condition"
    because = found.get("message") or found.get("reason")
    return f"{kind} is {found.get('status')}" + (f": {str(because)[:300]}" if because else "")


def _needs(status: Json, *kinds: str) -> Health | None:
    return next((_waiting(_told(status, kind)) for kind in kinds if not _is(status, kind)), None)


def _short_of(wanted: int, status: Json, noun: str, **counts: str) -> Health | None:
    for word, field in counts.items():
        if (count := status.get(field, 0)) < wanted:
            return _waiting(f"{count} of {wanted} {noun} are {word}")
    return None


def _surplus(wanted: int, status: Json) -> Health | None:
    extra = status.get("replicas", 0) - wanted
    return _waiting(f"{extra} old replicas are still there") if extra > 0 else None


def _ready_condition(_: Json, status: Json) -> Health | None:
    return _needs(status, "Ready") if find_condition(status, "Ready") else None


def _deployment(spec: Json, status: Json) -> Health | None:
    progress, wanted = find_condition(status, "Progressing") or {}, spec.get("replicas", 1)
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return Health("Failed", _told(status, "Progressing"))
    rolled_out = spec.get("progressDeadlineSeconds", _NO_DEADLINE) == _NO_DEADLINE or (
        progress.get("status") == "True" and progress.get("reason") == "NewReplicaSetAvailable"
    )
    counts = {
        "created": "replicas",
        "updated": "updatedReplicas",
        "available": "availableReplicas",
        "ready": "readyReplicas",
    }
    if _is(status, "ReplicaFailure") and status.get("replicas", 0) < wanted:
        return _waiting(_told(status, "ReplicaFailure"))
    return (
        _short_of(wanted, status, "replicas", **counts)
        or _surplus(wanted, status)
        or (None if rolled_out else _waiting("its new ReplicaSet is not available yet"))
        or _needs(status, "Available")
    )


def _stateful_set(spec: Json, status: Json) -> Health | None:
    strategy, wanted = spec.get("updateStrategy") or {}, spec.get("replicas", 1)
    if strategy.get("type") == "OnDelete":
        return None
    partition = (strategy.get("rollingUpdate") or {}).get("partition")
    if verdict := (
        _short_of(wanted, status, "replicas", created="replicas", ready="readyReplicas")
        or _surplus(wanted, status)
    ):
        return verdict
    if partition is not None:
        return _short_of(wanted - partition, status, "replicas", updated="updatedReplicas")
    if status.get("currentRevision") != status.get("updateRevision"):
        return _waiting("its new revision is still rolling out")
    return _short_of(wanted, status, "replicas", current="currentReplicas")


def _daemon_set(_: Json, status: Json) -> Health | None:
    if "observedGeneration" not in status:
        return _waiting("its controller has not seen it")
    counts = {
        "scheduled": "currentNumberScheduled",
        "updated": "updatedNumberScheduled",
        "available": "numberAvailable",
        "ready": "numberReady",
    }
    return _short_of(status.get("desiredNumberScheduled", 0), status, "Pods", **counts)


def _replica_set(spec: Json, status: Json) -> Health | None:
    if _is(status, "ReplicaFailure"):
        return _waiting(_told(status, "ReplicaFailure"))
    wanted = spec.get("replicas", 1)
    counts = {
        "labelled": "fullyLabeledReplicas",
        "available": "availableReplicas",
        "ready": "readyReplicas",
    }
    return _short_of(wanted, status, "replicas", **counts) or _surplus(wanted, status)


def _pod(_: Json, status: Json) -> Health | None:
    if status.get("phase") in ("Succeeded", "Failed") or _is(status, "Ready"):
        return None
    for container in status.get("containerStatuses") or ():
        if reason := container.get("state", {}).get("waiting", {}).get("reason"):
            word = "Failed" if reason == "CrashLoopBackOff" else "InProgress"
            return Health(word, f"container {container['name']} is in {reason}")
    if find_condition(status, "PodScheduled") and (verdict := _needs(status, "PodScheduled")):
        return verdict
    return _waiting(f"it is {status.get('phase', 'Pending')} and not ready")


def _job(_: Json, status: Json) -> Health | None:
    if _is(status, "Failed"):
        return Health("Failed", _told(status, "Failed"))
    return None if _is(status, "Complete") else _waiting("it has not completed")


def _claim(_: Json, status: Json) -> Health | None:
    return None if status.get("phase") == "Bound" else _waiting("it is not bound")


def _service(spec: Json, _: Json) -> Health | None:
    unassigned = spec.get("type") == "LoadBalancer" and not spec.get("clusterIP")
    return _waiting("it has no cluster IP") if unassigned else None


_RULES: dict[tuple[str, str], Callable[[Json, Json], Health | None]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("batch", "Job"): _job,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): lambda _, status: _needs(
        status, "NamesAccepted", "Established"
    ),
    ("apiregistration.k8s.io", "APIService"): lambda _, status: _needs(status, "Available"),
}
