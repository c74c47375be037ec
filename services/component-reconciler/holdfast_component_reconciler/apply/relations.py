"""What the other objects of a revision mean for each one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Pod")
_WEBHOOKS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


class Relations(NamedTuple):
    #: An autoscaler targets it.
    autoscaled: bool = False
    #: It is a claim that a workload mounts.
    mounted: bool = False
    #: It is a workload that serves none of the revision's webhooks, so those may see its Pods.
    follows_webhooks: bool = False
    #: The Component has taken over a Helm release, which may have made it.
    from_helm: bool = False


UNRELATED = Relations()


def relations_of(bodies: Sequence[Json], *, from_helm: bool) -> list[Relations]:
    """For objects that have been given their namespace. They are not validated yet."""
    scaled, mounted = set(), set()
    for body in bodies:
        if target := _dig(body, "spec", "scaleTargetRef"):
            kind = _dig(target, "kind") or "Deployment"  # KEDA's default
            scaled.add((_namespace(body), str(kind), str(_dig(target, "name"))))
        for volume in _listed(_pod_of(body), "spec", "volumes"):
            claim = _dig(volume, "persistentVolumeClaim", "claimName")
            mounted.add((_namespace(body), "PersistentVolumeClaim", str(claim)))
    selectors = list(_backend_selectors(bodies))
    return [
        Relations(
            (place := (_namespace(body), body["kind"], body["metadata"]["name"])) in scaled,
            place in mounted,
            bool(selectors)
            and bool(_pod_of(body))
            and not any(_serves(body, *e) for e in selectors),
            from_helm,
        )
        for body in bodies
    ]


def _backend_selectors(bodies: Sequence[Json]) -> Iterator[tuple[object, Any]]:
    """Each webhook's namespace and Pod selector. Without its Service, any workload may serve it."""
    services = {(_namespace(e), e["metadata"]["name"]): e for e in bodies if e["kind"] == "Service"}
    for body in (each for each in bodies if each["kind"] in _WEBHOOKS):
        for webhook in _listed(body, "webhooks"):
            named = _dig(webhook, "clientConfig", "service")
            namespace, name = str(_dig(named, "namespace")), str(_dig(named, "name"))
            yield namespace, _dig(services.get((namespace, name)), "spec", "selector")


def _serves(workload: Json, namespace: object, selector: Any) -> bool:
    if not isinstance(selector, dict):
        return True
    labels = _dig(_pod_of(workload), "metadata", "labels")
    return _namespace(workload) == namespace and all(
        _dig(labels, k) == v for k, v in selector.items()
    )


def _pod_of(body: Json) -> Any:
    if body["kind"] not in _WORKLOADS:
        return None
    return body if body["kind"] == "Pod" else _dig(body, "spec", "template")


def _namespace(body: Json) -> str:
    return str(body["metadata"].get("namespace", ""))


def _listed(value: Any, *names: str) -> list[Any]:
    return found if isinstance(found := _dig(value, *names), list) else []


def _dig(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
