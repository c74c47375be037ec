"""Helm's hooks and resource policy, as waves and policies."""

import re
from collections.abc import Iterable, Sequence

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CRD,
    NAMESPACE,
    RUNS,
    Inventory,
    has_keep_policy,
    id_of,
    type_of,
)
from holdfast_component_reconciler.api.names import (
    DELETE_FAILED,
    HELM_HOOK,
    OPERATOR,
)
from holdfast_component_reconciler.api.revision import Rendered

_HEAVIEST = 100
_TESTS = {"test", "test-success", "test-failure"}
_INSTALL = {"pre-install", "post-install"}
_UPGRADE = {"pre-upgrade", "post-upgrade"}
_ROLLBACK = {"pre-rollback", "post-rollback"}
_LATER = {"pre-delete", "post-delete", *_ROLLBACK}
_DELETE_POLICIES = {"before-hook-creation", "hook-succeeded", "hook-failed"}
#: Carries a hook's role through postBuild, until `sorted_out` removes it.
_ROLE = "holdfast.dev/hook-role"


def translate(objects: Sequence[Rendered], *, install: bool) -> list[Rendered]:
    """Hooks that have no part in this install or upgrade, or in any later event, are left out."""
    weights = _Weights(objects)
    translated = []
    for each in objects:
        given = annotations_of(each.body)
        try:
            if reserved := [e for e in given if e.startswith(f"{OPERATOR}/") or e == _ROLE]:
                raise ValueError(f"a chart may not set the annotation {reserved[0]}")
            added = _of_hook(each.body, weights, install) if HELM_HOOK in given else {}
        except ValueError as error:
            raise ComponentError(f"{each.origin}: {error}") from None
        if added is not None:
            if has_keep_policy(each.body):
                added[f"{OPERATOR}/delete-policy"] = "orphan"
            translated.append(_annotated(each, given | added) if added else each)
    # A chart may have one template for the install's hook, and one of that name for upgrades.
    upgrading = {
        id_of(each.body)
        for each in translated
        if "past" not in _roles(each) and "now" in _roles(each)
    }
    return [e for e in translated if "past" not in _roles(e) or id_of(e.body) not in upgrading]


def sorted_out(
    objects: Iterable[Rendered], inventory: Inventory, namespace: str, *, resuming: bool = False
) -> tuple[tuple[Rendered, ...], tuple[Rendered, ...]]:
    """The objects to apply, and the hooks for deletion and rollback. Some are both.

    An install hook stays in an upgrade only if the inventory has it as one, so it never runs late.
    For an upgrade that is `resuming` from objects without an inventory, those stay that do not run.
    """
    now, later = [], []
    for each in objects:
        if roles := _roles(each):
            each = _annotated(
                each, {k: v for k, v in annotations_of(each.body).items() if k != _ROLE}
            )
        items = inventory.candidates(each.body, namespace)
        once = [item for item in items if item.reconcile_policy == "Once"]
        purged = f"{OPERATOR}/purge-order" in annotations_of(each.body)
        if purged or type_of(each.body) in RUNS:
            # An item that awaits its prune no longer says that it has run, so it would run again.
            known = any(item.digest for item in once)
        else:
            known = resuming or bool(once)
        if not roles or "now" in roles or ("past" in roles and known):
            now.append(each)
        if "later" in roles:
            later.append(each)
    return tuple(now), tuple(later)


def warnings(objects: Iterable[Rendered]) -> tuple[str, ...]:
    """About Jobs and Pods that helm would run twice in one operation."""
    return tuple(
        f"{each.origin}: a hook for pre-{operation} and post-{operation} runs only before; "
        "for a second run, make two of it"
        for each in objects
        if type_of(each.body) in RUNS and f"{OPERATOR}/apply-order" in annotations_of(each.body)
        for operation in ("install", "upgrade", "rollback")
        if {f"pre-{operation}", f"post-{operation}"} <= _events(each.body)
    )


def for_event(hooks: Sequence[Rendered], event: str) -> tuple[Rendered, ...]:
    """The stored hooks of an event such as pre-delete. Each runs anew for another digest."""
    chosen = [each for each in hooks if event in _events(each.body)]
    weights = _Weights(chosen)
    return tuple(_anew(e, {"apply-order": str(weights.of(annotations_of(e.body)))}) for e in chosen)


def for_rollback(objects: Sequence[Rendered], hooks: Sequence[Rendered]) -> tuple[Rendered, ...]:
    """A revision's objects, with its rollback hooks in waves before and after them."""
    chosen = [each for each in hooks if is_for_rollback(each.body)]
    weights = _Weights(chosen)
    around = (_anew(e, _waves(e.body, weights, _events(e.body) & _ROLLBACK)) for e in chosen)
    ids = {id_of(each.body) for each in chosen}
    return (*(each for each in objects if id_of(each.body) not in ids), *around)


def is_for_rollback(body: Json) -> bool:
    return bool(_events(body) & _ROLLBACK)


def _anew(hook: Rendered, orders: dict[str, str]) -> Rendered:
    given = annotations_of(hook.body)
    kept = {
        k: v
        for k, v in given.items()
        if not k.startswith(f"{OPERATOR}/") or k.endswith("/delete-policy")
    }
    policies = {"reconcile-policy": "on-object-or-component-change", "update-policy": "recreate"}
    added = {f"{OPERATOR}/{name}": value for name, value in (orders | policies).items()}
    discarded = {DELETE_FAILED: "true"} if "hook-failed" in _policies(given) else {}
    return _annotated(hook, kept | added | discarded)


class _Weights:
    """Weights within the range of a hook's waves. Only their order matters, so any will fit."""

    def __init__(self, objects: Iterable[Rendered]) -> None:
        given = (annotations_of(each.body) for each in objects)
        used = sorted({_weight(each) for each in given if HELM_HOOK in each})
        self._fitted = {each: each for each in used}
        if any(abs(each) > _HEAVIEST for each in used):
            if len(used) > 2 * _HEAVIEST + 1:
                raise ComponentError(
                    f"the hooks have more than {2 * _HEAVIEST + 1} different weights"
                )
            self._fitted = {each: at - _HEAVIEST for at, each in enumerate(used)}

    def of(self, annotations: Json) -> int:
        return self._fitted[_weight(annotations)]


def _of_hook(body: Json, weights: _Weights, install: bool) -> dict[str, str] | None:
    given = annotations_of(body)
    events, policies = _listed(given[HELM_HOOK]) - _TESTS, _policies(given)
    if unknown := events - _INSTALL - _UPGRADE - _LATER:
        raise ValueError(f"{min(unknown)} is not one of Helm's hooks")
    if events and (unknown := policies - _DELETE_POLICIES):
        raise ValueError(f"{min(unknown)} is not one of Helm's hook-delete-policies")
    now, past = events & (_INSTALL if install else _UPGRADE), events & _INSTALL
    roles = (
        ["now"] * bool(now) + ["past"] * bool(past and not now) + ["later"] * bool(events & _LATER)
    )
    if not now and not past:
        return {_ROLE: "later"} if roles else None
    added = _waves(body, weights, now or past) | {
        "reconcile-policy": "on-object-or-component-change" if events & _UPGRADE else "once",
    }
    if "before-hook-creation" in policies:
        added["update-policy"] = "recreate"
    ours = {f"{OPERATOR}/{name}": value for name, value in added.items()}
    return (
        ours
        | {_ROLE: ",".join(roles)}
        | ({DELETE_FAILED: "true"} if "hook-failed" in policies else {})
    )


def _waves(body: Json, weights: _Weights, events: set[str]) -> dict[str, str]:
    """When a hook for these events of one operation is applied, and when it is purged."""
    given, before = annotations_of(body), [event.startswith("pre-") for event in events]
    offset = -_HEAVIEST - 1 if any(before) else _HEAVIEST + 1
    waves = {"apply-order": str(weights.of(given) + offset)}
    # They would take others' objects with them, so as in helm no policy deletes a CRD.
    holds_others = type_of(body) in (CRD, API_SERVICE, NAMESPACE)
    if "hook-succeeded" in _policies(given) and not holds_others:
        waves["purge-order"] = str(-1 if all(before) else 2 * _HEAVIEST + 1)
    return waves


def _events(body: Json) -> set[str]:
    return _listed(annotations_of(body).get(HELM_HOOK, ""))


def _weight(annotations: Json) -> int:
    """As in helm, one that cannot be read is 0."""
    text = str(annotations.get("helm.sh/hook-weight")).strip()
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,19}", text) else 0


def _policies(annotations: Json) -> set[str]:
    return _listed(annotations.get("helm.sh/hook-delete-policy") or "before-hook-creation")


def _roles(rendered: Rendered) -> set[str]:
    return _listed(annotations_of(rendered.body).get(_ROLE, ""))


def _annotated(rendered: Rendered, annotations: Json) -> Rendered:
    metadata = {**rendered.body["metadata"], "annotations": annotations}
    return Rendered({**rendered.body, "metadata": metadata}, rendered.origin)


def _listed(text: object) -> set[str]:
    return {each.strip().lower() for each in str(text).split(",")} - {""}
