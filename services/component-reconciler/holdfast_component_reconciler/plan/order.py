"""The order in which objects are applied and deleted."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from holdfast_common.protection.rules import FINALIZER_PREFIX
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CLAIM,
    COMPONENT,
    CRD,
    NAMESPACE,
    Id,
    Item,
)
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.plan.containment import types_matching

_RBAC = "rbac.authorization.k8s.io"
WEBHOOKS = [
    ("admissionregistration.k8s.io", f"{prefix}WebhookConfiguration")
    for prefix in ("Validating", "Mutating")
]
_CLASSES = [
    ("networking.k8s.io", "IngressClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "StorageClass"),
]
_SETTINGS = [("", "ConfigMap"), ("", "Secret")]
ACCOUNT = "", "ServiceAccount"
RIGHTS = [
    ACCOUNT,
    *((_RBAC, kind) for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")),
]


def _ranks(*groups: list[tuple[str, str]] | None) -> dict[tuple[str, str], int]:
    """Rank kinds by their group's position. None marks the place of all others, at rank 0."""
    rest = groups.index(None)
    return {kind: at - rest for at, group in enumerate(groups) for kind in group or ()}


_APPLY_RANKS = _ranks(
    [NAMESPACE],
    [CRD, *_CLASSES, (_RBAC, "Role"), (_RBAC, "ClusterRole")],
    [*_SETTINGS, ("", "ServiceAccount"), (_RBAC, "RoleBinding"), (_RBAC, "ClusterRoleBinding")],
    None,
    WEBHOOKS,
)
AFTER_WEBHOOKS = _APPLY_RANKS[WEBHOOKS[0]] + 1
_DELETE_RANKS = _ranks(
    [CRD, API_SERVICE],
    None,
    WEBHOOKS,
    [("", "Service"), *_SETTINGS],
    [NAMESPACE],
    _CLASSES,
    RIGHTS,
)

T = TypeVar("T")


def grouped(things: Iterable[T], key: Callable[[T], int]) -> list[list[T]]:
    groups: dict[int, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return [groups[name] for name in sorted(groups)]


def apply_rank(item: Item) -> int:
    return _APPLY_RANKS.get(item.id.type, 0)


def delete_rank(item: Item) -> int:
    return _DELETE_RANKS.get(item.id.type, 0)


class Stages:
    """The order within a wave: ordinary objects, APIServices, then instances of managed types."""

    ORDINARY, API_SERVICES, INSTANCES = range(3)

    def __init__(self, items: Iterable[Item], additional: Sequence[TypePattern]) -> None:
        self._managed = {(t.group, t.kind) for item in items for t in item.managed_types}
        self._is_additional = functools.cache(
            lambda group, kind: any(pattern.matches(group, kind) for pattern in additional)
        )

    def of(self, item: Item) -> int:
        if item.id.type == API_SERVICE:
            return self.API_SERVICES
        shipped = not self._managed.isdisjoint(types_matching(item))
        managed = shipped or self._is_additional(*item.id.type)
        return self.INSTANCES if managed and item.id.type not in (CRD, NAMESPACE) else self.ORDINARY


#: What runs, reaches or configures a controller.
_SUPPORT = {
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    *(("", kind) for kind in ("Pod", "Service", "PersistentVolumeClaim", "PersistentVolume")),
    ("networking.k8s.io", "NetworkPolicy"),
    *_SETTINGS,
    *WEBHOOKS,
    *_CLASSES,
    CRD,
    API_SERVICE,
}
#: Their finalizers wait for users, or for instances, which have to go first.
_OUTLASTING = ("", "PersistentVolumeClaim"), ("", "PersistentVolume"), CRD, API_SERVICE
#: Kubernetes and Holdfast remove these themselves, whatever else is deleted.
_SELF_REMOVING = (FINALIZER_PREFIX, "kubernetes.io/", "batch.kubernetes.io/", "foregroundDeletion")


def needs_controller(finalizers: Iterable[str]) -> bool:
    """Tell whether a finalizer is removed only by a controller that may itself be deleted."""
    return not all(name.startswith(_SELF_REMOVING) for name in finalizers)


def may_run_controller(item: Item) -> bool:
    """Tell whether the item may be a part of an operator, as opposed to its API or data."""
    return item.id.type in (*_SUPPORT, *RIGHTS) and item.id.type not in _OUTLASTING


def finalizer_steps(
    items: Sequence[Item], finalizers: Mapping[Id, Sequence[str]]
) -> list[list[Item]]:
    """Split one stage's objects, so that what a finalizer may need goes after its object.

    First come those with a finalizer, then nested Components, then what supports a controller, and
    last the rights. Each step has to be gone before the next begins.
    """
    held = {
        item.id
        for item in items
        if item.id.type not in (*_OUTLASTING, *RIGHTS, COMPONENT)
        if needs_controller(finalizers.get(item.id, ()))
    }

    def step(item: Item) -> int:
        if item.id.type == COMPONENT:
            return 1
        if item.id.type in RIGHTS:
            return 3
        return 0 if item.id in held or (held and item.id.type not in _SUPPORT) else 2

    return grouped(items, step)


def delete_groups(items: Iterable[Item]) -> list[list[Item]]:
    """Group items in the order of deletion. A claim comes just after the workloads of its rank."""
    return grouped(items, lambda item: 2 * delete_rank(item) + (item.id.type == CLAIM))
