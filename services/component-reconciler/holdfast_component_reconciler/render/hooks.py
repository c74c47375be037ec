"""Helm's hooks and resource policy, as waves and policies."""

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.revision import Rendered

_HEAVIEST = 100
_DROPPED = {"test", "test-success", "test-failure", "pre-rollback", "post-rollback"}
_INSTALL = {"pre-install", "post-install"}
_UPGRADE = {"pre-upgrade", "post-upgrade"}
_DELETE_POLICIES = {"before-hook-creation", "hook-succeeded"}


def translate(objects: list[Rendered], *, install: bool) -> list[Rendered]:
    return [found for each in objects if (found := _translated(each, install=install))]


def _translated(rendered: Rendered, *, install: bool) -> Rendered | None:
    """None for a hook that has no part in this install or upgrade."""
    given = annotations_of(rendered.body)
    try:
        if reserved := [name for name in given if name.startswith(f"{OPERATOR}/")]:
            raise ValueError(f"a chart may not set the annotation {reserved[0]}")
        added = _of_hook(given, install) if "helm.sh/hook" in given else {}
    except ValueError as error:
        raise ComponentError(f"{rendered.origin}: {error}") from None
    if added is None:
        return None
    if str(given.get("helm.sh/resource-policy")).strip().lower() == "keep":
        added["delete-policy"] = "orphan"
    if added:
        ours = {f"{OPERATOR}/{name}": value for name, value in added.items()}
        rendered.body["metadata"]["annotations"] = {**given, **ours}
    return rendered


def _of_hook(given: Json, install: bool) -> dict[str, str] | None:
    hooks = _listed(given["helm.sh/hook"]) - _DROPPED
    if unsupported := hooks - _INSTALL - _UPGRADE:
        raise ValueError(f"the hook {min(unsupported)} is not supported")
    if not hooks or (install and not hooks & _INSTALL):
        return None
    policies = _listed(given.get("helm.sh/hook-delete-policy") or "before-hook-creation")
    if unsupported := policies - _DELETE_POLICIES:
        raise ValueError(f"the hook-delete-policy {min(unsupported)} is not supported")
    weight = str(given.get("helm.sh/hook-weight") or 0).strip()
    if not weight.lstrip("+-").isdecimal() or abs(int(weight)) > _HEAVIEST:
        raise ValueError(f"hook-weight must be a whole number from -{_HEAVIEST} to {_HEAVIEST}")
    before = [hook.startswith("pre-") for hook in hooks]
    added = {
        "apply-order": str(int(weight) + (-_HEAVIEST - 1 if any(before) else _HEAVIEST + 1)),
        "reconcile-policy": "on-object-or-component-change" if hooks & _UPGRADE else "once",
    }
    if "before-hook-creation" in policies:
        added["update-policy"] = "recreate"
    if "hook-succeeded" in policies:
        added["purge-order"] = str(-1 if all(before) else 2 * _HEAVIEST + 1)
    return added


def _listed(text: object) -> set[str]:
    return {each.strip().lower() for each in str(text).split(",")} - {""}
