"""Whether an object is ready, by the conventions of kstatus."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import COMPONENT, COMPONENT_SET, CRD, RUNS, type_of
from holdfast_component_reconciler.api.names import HELM_HOOK, OPERATOR
from holdfast_component_reconciler.api.status import AWAITING_APPROVAL
from holdfast_component_reconciler.health.pods import trouble_of
from holdfast_component_reconciler.health.workloads import Workload, workload_of
from holdfast_component_reconciler.redaction.redactor import Redactor

_NO_DEADLINE = 2**31 - 1
_LONGEST_QUOTE = 340
_NO_SECRETS = Redactor()
_WORKLOADS = [("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")]


class Health(NamedTuple):
    """Whether an object is ready, and why not."""

    #: One of kstatus's words: Current, InProgress, Failed, Terminating, NotFound or Unknown.
    status: str
    #: Why it is not ready. For one that is ready, what users should know all the same.
    why: str = ""
    #: It is a workload whose controller has not made a Pod yet.
    starting: bool = False
    #: It is a claim that cannot be bound until a Pod uses it.
    awaits_consumer: bool = False
    #: `why` has text from the object, which has yet to be masked and shortened.
    quotes: bool = False
    #: It is not ready, and its Pods may tell why.
    workload: Workload | None = None
    #: `why` ends in what they tell.
    explained: bool = False
    #: It could not be assessed, and another try is due in so many seconds.
    retry_after: float = 0.0
    #: It is a Component that is suspended or awaits approval.
    parked: bool = False
    #: It is a Component that has neither a revision nor a plan.
    unrendered: bool = False

    @property
    def ready(self) -> bool:
        return self.status == "Current"


CURRENT = Health("Current")
MISSING = Health("NotFound", "it does not exist")
TERMINATING = Health("Terminating", "it is being deleted")


@dataclass(frozen=True)
class Hints:
    """What an object's `status-hint` annotation asks to wait for."""

    observed_generation: bool = False
    conditions: tuple[str, ...] = ()


def parse_hints(annotations: Json) -> Hints:
    """Parse the `status-hint` annotation, or raise ValueError."""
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


def assess(
    obj: Json, redactor: Redactor | None = _NO_SECRETS, verdict: Health | None = None
) -> Health:
    """Judge an object's health.

    If `redactor` is None, the secrets are not known, so what the object's status says is left out.

    The `verdict` of an expression takes the place of the rules for the object's kind.
    """
    health = _assess(obj, verdict)
    if health.quotes:
        why = redactor(health.why, _LONGEST_QUOTE) if redactor else "its status says why"
        health = Health(health.status, why, parked=health.parked)
    if health.ready:
        return health
    if type_of(obj) == COMPONENT:
        status = _section(obj, "status")
        return health._replace(
            unrendered=not any(map(status.get, ("inventory", "history", "plan")))
        )
    workload = None if health is TERMINATING else workload_of(obj)
    return _with_starting(health._replace(workload=workload), obj)


def with_reason(health: Health, reason: str, redactor: Redactor | None) -> Health:
    """Add the reason that a workload's Pods give to its health."""
    if not reason or not redactor:
        return health
    return health._replace(
        why=f"{health.why.rstrip('.')}: {redactor(reason, _LONGEST_QUOTE)}", explained=True
    )


def with_condition(health: Health, obj: Json, named: Container[str]) -> Health:
    """Add the words of a condition that an expression has named, or else those of Ready."""
    status = _section(obj, "status")
    conditions = {
        k: v for k, v in _conditions(status).items() if v.get("message") or v.get("reason")
    }
    kinds = [kind for kind in conditions if kind in named]
    kinds += ["Ready"] if "Ready" in conditions and not _is(status, "Ready") else []
    if not kinds:
        return health
    return Health(health.status, f"{health.why}: {_told('', status, kinds[0]).why}", quotes=True)


def _with_starting(health: Health, obj: Json) -> Health:
    if type_of(obj) not in _WORKLOADS:
        return health
    spec, status = _section(obj, "spec"), _section(obj, "status")
    pods = status.get("replicas") or status.get("currentNumberScheduled")
    return health._replace(starting=not pods and spec.get("replicas") != 0)


def _assess(obj: Json, verdict: Health | None) -> Health:
    metadata, spec, status = obj["metadata"], _section(obj, "spec"), _section(obj, "status")
    if "deletionTimestamp" in metadata:
        return TERMINATING
    annotations = metadata.get("annotations") or {}
    try:
        hints = parse_hints(annotations)
    except ValueError as error:
        return Health("Unknown", str(error), quotes=True)
    # helm waits for no other hook, which may need an object of a later wave to become ready.
    is_hook = {HELM_HOOK, f"{OPERATOR}/apply-order"} <= annotations.keys()
    if is_hook and type_of(obj) not in (*RUNS, CRD) and not verdict:
        return CURRENT
    observed = status.get("observedGeneration")
    if observed is None and hints.observed_generation:
        conditions = _conditions(status)
        found = (conditions.get(kind, {}) for kind in ("Ready", *hints.conditions))
        observed = next(
            (
                condition["observedGeneration"]
                for condition in found
                if "observedGeneration" in condition
            ),
            -1,
        )
    # Some controllers put a hash there, which is a reason to write an expression.
    comparable = type(observed) is int if verdict else observed is not None
    if comparable and str(observed) != str(metadata.get("generation", observed)):
        return _waiting(f"its controller has not seen generation {metadata['generation']}")
    if verdict:
        return (_needs(status, *hints.conditions) if verdict.ready else None) or verdict
    for kind, word in (("Reconciling", "InProgress"), ("Stalled", "Failed")):
        if _is(status, kind):
            return _told(word, status, kind)
    rules = _HOOK_RULES if HELM_HOOK in annotations else _RULES
    health = rules.get(type_of(obj), _ready_condition)(spec, status) or CURRENT
    return (_needs(status, *hints.conditions) if health.ready else None) or health


def has_ended(obj: Json) -> bool:
    """Tell whether a Job or Pod has completed or failed."""
    status = _section(obj, "status")
    return (
        status.get("phase") in ("Succeeded", "Failed")
        or _is(status, "Complete")
        or _is(status, "Failed")
    )


def _section(obj: Json, name: str) -> Json:
    return found if isinstance(found := obj.get(name), dict) else {}


def _waiting(why: str) -> Health:
    return Health("InProgress", why)


def _is(status: Json, kind: str) -> bool:
    return (find_condition(status, kind) or {}).get("status") == "True"


def _conditions(status: Json) -> dict[str, Json]:
    """Return the first condition of each type."""
    listed = found if isinstance(found := status.get("conditions"), list) else []
    return {str(entry.get("type")): entry for entry in reversed(listed) if isinstance(entry, dict)}


def _told(word: str, status: Json, kind: str) -> Health:
    found = find_condition(status, kind)
    if found is None:
        return Health(word, f"it has no {kind} condition", quotes=True)
    because = found.get("message") or found.get("reason")
    why = f"{kind} is {found.get('status')}" + (f": {because}" if because else "")
    return Health(word, why, quotes=True)


def _needs(status: Json, *kinds: str) -> Health | None:
    conditions = _conditions(status)
    unmet = (kind for kind in kinds if conditions.get(kind, {}).get("status") != "True")
    return next((_told("InProgress", status, kind) for kind in unmet), None)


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
    if spec.get("paused"):  # no rollout goes on, so only the Pods that there are can count
        paused = Health("Current", "it is paused, so no change rolls out")
        there = status.get("replicas", 0)
        return _short_of(there, status, "replicas", available="availableReplicas") or paused
    # In a rolling update, the old Pods make up the number while the new ones are refused.
    refused = _is(status, "ReplicaFailure") and status.get("updatedReplicas", 0) < wanted
    if progress.get("reason") == "ProgressDeadlineExceeded":
        failed = _told("Failed", status, "Progressing")
        cause = f": {_told('', status, 'ReplicaFailure').why}" if refused else ""
        return failed._replace(why=failed.why.rstrip(".") + cause) if cause else failed
    rolled_out = spec.get("progressDeadlineSeconds", _NO_DEADLINE) == _NO_DEADLINE or (
        progress.get("status") == "True" and progress.get("reason") == "NewReplicaSetAvailable"
    )
    counts = {
        "created": "replicas",
        "updated": "updatedReplicas",
        "available": "availableReplicas",
        "ready": "readyReplicas",
    }
    if refused:
        return _told("InProgress", status, "ReplicaFailure")
    return (
        _short_of(wanted, status, "replicas", **counts)
        or _surplus(wanted, status)
        or (None if rolled_out else _waiting("its new ReplicaSet is not available yet"))
        or _needs(status, "Available")
    )


def _stateful_set(spec: Json, status: Json) -> Health | None:
    strategy, wanted = spec.get("updateStrategy") or {}, spec.get("replicas", 1)
    partition = (strategy.get("rollingUpdate") or {}).get("partition")
    if verdict := (
        _short_of(wanted, status, "replicas", created="replicas", ready="readyReplicas")
        or _surplus(wanted, status)
    ):
        return verdict
    if strategy.get("type") == "OnDelete":
        return _on_delete(wanted, status.get("updatedReplicas", 0))
    if partition is not None:
        return _short_of(wanted - partition, status, "replicas", updated="updatedReplicas")
    if status.get("currentRevision") != status.get("updateRevision"):
        return _waiting("its new revision is still rolling out")
    return _short_of(wanted, status, "replicas", current="currentReplicas")


def _on_delete(wanted: int, updated: int) -> Health | None:
    old = f"{wanted - updated} of its Pods are updated only once you delete them"
    return Health("Current", old) if updated < wanted else None


def _daemon_set(spec: Json, status: Json) -> Health | None:
    if "observedGeneration" not in status:
        return _waiting("its controller has not seen it")
    counts = {
        "scheduled": "currentNumberScheduled",
        "updated": "updatedNumberScheduled",
        "available": "numberAvailable",
        "ready": "numberReady",
    }
    wanted = status.get("desiredNumberScheduled", 0)
    if (spec.get("updateStrategy") or {}).get("type") != "OnDelete":
        return _short_of(wanted, status, "Pods", **counts)
    updated = status.get(counts.pop("updated"), 0)
    return _short_of(wanted, status, "Pods", **counts) or _on_delete(wanted, updated)


def _replica_set(spec: Json, status: Json) -> Health | None:
    if _is(status, "ReplicaFailure"):
        return _told("InProgress", status, "ReplicaFailure")
    wanted = spec.get("replicas", 1)
    counts = {
        "labelled": "fullyLabeledReplicas",
        "available": "availableReplicas",
        "ready": "readyReplicas",
    }
    return _short_of(wanted, status, "replicas", **counts) or _surplus(wanted, status)


def _pod(_: Json, status: Json) -> Health | None:
    trouble = trouble_of({"status": status})
    if status.get("phase") == "Failed":
        cause = status.get("message") or status.get("reason") or (trouble and trouble.text)
        cause = cause or "a container ended with an error"
        return Health("Failed", f"it has failed: {cause}", quotes=True)
    if status.get("phase") == "Succeeded" or _is(status, "Ready"):
        return None
    if trouble:
        states = (container.get("state", {}) for container in status.get("containerStatuses") or ())
        looping = any(
            state.get("waiting", {}).get("reason") == "CrashLoopBackOff" for state in states
        )
        return Health("Failed" if looping else "InProgress", trouble.text, quotes=True)
    return _waiting(f"it is {status.get('phase', 'Pending')} and not ready")


def _hook_pod(spec: Json, status: Json) -> Health | None:
    ended = status.get("phase") == "Succeeded"
    return _pod(spec, status) or (None if ended else _waiting("it has not completed"))


def _hook_job(spec: Json, status: Json) -> Health | None:
    health = _job(spec, status)
    if health and health.ready:  # what follows a hook relies on its having run
        return _waiting("it is suspended; it runs once its spec.suspend is false")
    return health


def _job(spec: Json, status: Json) -> Health | None:
    if _is(status, "Failed"):
        return _told("Failed", status, "Failed")
    if _is(status, "Complete"):
        return None
    if spec.get("suspend"):
        return Health("Current", "it is suspended, and runs once its spec.suspend is false")
    return _waiting("it has not completed")


def _definition(_: Json, status: Json) -> Health | None:
    if (find_condition(status, "NamesAccepted") or {}).get("status") == "False":
        return _told("Failed", status, "NamesAccepted")
    return _needs(status, "NamesAccepted", "Established")


def _component(spec: Json, status: Json) -> Health | None:
    if spec.get("suspend"):
        return Health("InProgress", "it is suspended", parked=True)
    if _is(status, "Ready"):
        return None
    ready = find_condition(status, "Ready") or {}
    why = f"it is {status.get('state') or 'not seen yet'}"
    why += f" ({ready.get('reason')}): {ready.get('message')}" if ready else ""
    word = "Failed" if status.get("state") == "Error" else "InProgress"
    return Health(word, why, quotes=True, parked=ready.get("reason") == AWAITING_APPROVAL)


def _component_set(spec: Json, status: Json) -> Health | None:
    """Judge a set like a Component, but park it while it rolls out, which may take days."""
    health = _component(spec, status)
    return health and health._replace(parked=health.parked or status.get("state") == "Processing")


def _claim(_: Json, status: Json) -> Health | None:
    if status.get("phase") == "Lost":
        return Health("Failed", "its volume is lost")
    return None if status.get("phase") == "Bound" else _waiting("it is not bound")


def _service(spec: Json, _: Json) -> Health | None:
    unassigned = spec.get("type") == "LoadBalancer" and not spec.get("clusterIP")
    return _waiting("it has no cluster IP") if unassigned else None


_RULES: dict[tuple[str, str], Callable[[Json, Json], Health | None]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("batch", "Job"): _job,
    ("", "Pod"): _pod,
    COMPONENT: _component,
    COMPONENT_SET: _component_set,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apiregistration.k8s.io", "APIService"): lambda _, status: _needs(status, "Available"),
}
_HOOK_RULES = _RULES | {("batch", "Job"): _hook_job, ("", "Pod"): _hook_pod}
