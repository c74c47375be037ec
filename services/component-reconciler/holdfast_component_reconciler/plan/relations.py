"""What the other objects of a revision mean for each one."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.ssa.list_items import hashable

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Pod")
_WEBHOOKS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


class Relations(NamedTuple):
    """How one object relates to the others of its revision."""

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
    """Work out each object's relations. They have their namespace, but are not validated yet."""
    scaled, mounted = set(), set()
    for body in bodies:
        if target := _dig(body, "spec", "scaleTargetRef"):
            kind = _dig(target, "kind") or "Deployment"  # KEDA's default
            scaled.add((_namespace(body), str(kind), str(_dig(target, "name"))))
        for volume in _listed(_pod_of(body), "spec", "volumes"):
            claim = _dig(volume, "persistentVolumeClaim", "claimName")
            mounted.add((_namespace(body), "PersistentVolumeClaim", str(claim)))
    backends = _Backends(list(_backend_selectors(bodies)))
    return [
        Relations(
            (place := (_namespace(body), body["kind"], body["metadata"]["name"])) in scaled,
            place in mounted,
            backends.known and bool(_pod_of(body)) and not backends.include(body),
            from_helm,
        )
        for body in bodies
    ]


def _backend_selectors(bodies: Sequence[Json]) -> Iterator[tuple[str, Any]]:
    """Yield each webhook Service's namespace and selector, or None if the revision lacks it."""
    services = {
        (_namespace(body), body["metadata"]["name"]): body
        for body in bodies
        if body["kind"] == "Service"
    }
    named = (
        _dig(webhook, "clientConfig", "service")
        for body in bodies
        if body["kind"] in _WEBHOOKS
        for webhook in _listed(body, "webhooks")
    )
    for namespace, name in {
        (str(_dig(service, "namespace")), str(_dig(service, "name"))) for service in named
    }:
        yield namespace, _dig(services.get((namespace, name)), "spec", "selector")


class _Backends:
    """The workloads that serve webhooks. Each selector is filed under its rarest label."""

    def __init__(self, selectors: Sequence[tuple[str, Any]]) -> None:
        #: Without a webhook's Service, any workload may serve it.
        self.known = bool(selectors) and all(isinstance(labels, dict) for _, labels in selectors)
        distinct = {_labels(*selector) for selector in selectors}
        counts = collections.Counter(label for labels in distinct for label in labels)
        self._by_label: dict[Hashable, list[frozenset[Hashable]]] = {}
        for labels in distinct:
            self._by_label.setdefault(min(labels, key=counts.__getitem__), []).append(labels)

    def include(self, workload: Json) -> bool:
        labels = _labels(_namespace(workload), _dig(_pod_of(workload), "metadata", "labels"))
        return any(
            selector <= labels for label in labels for selector in self._by_label.get(label, ())
        )


def _labels(namespace: str, labels: Any) -> frozenset[Hashable]:
    """Turn labels into a set, in which the namespace counts as one more label."""
    pairs = labels.items() if isinstance(labels, dict) else ()
    return frozenset([namespace, *((name, hashable(value)) for name, value in pairs)])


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
