"""Turning Argo CD's waves and hooks into ours, and refusing instructions that we cannot follow.

An Argo CD hook becomes a Helm hook, so that one mechanism runs both.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import CRD, NAMESPACE, id_of, type_of
from holdfast_component_reconciler.api.names import (
    ARGO_HOOK,
    ARGO_SYNC_OPTIONS,
    HELM_HOOK,
    OPERATOR,
)
from holdfast_component_reconciler.api.other_tools import FLUX, flux_marks, sync_options
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.files import Tree
from holdfast_component_reconciler.render.helm import hooks
from holdfast_component_reconciler.render.kustomize.build import NAMES

_WAVE, _DELETE_POLICY = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/hook-delete-policy"
_HELM_WEIGHT, _HELM_DELETE_POLICY = "helm.sh/hook-weight", "helm.sh/hook-delete-policy"
_APPLY, _DELETE, _PURGE = (f"{OPERATOR}/{name}-order" for name in ("apply", "delete", "purge"))
#: The waves of a phase lie within half of this around its middle.
_PHASE = 20_000
_LAST = 32767
_EVENTS = {
    "PreSync": "pre-install,pre-upgrade",
    "Sync": "pre-install,pre-upgrade",
    "PostSync": "post-install,post-upgrade",
    "PreDelete": "pre-delete",
    "PostDelete": "post-delete",
}
_POLICIES = {
    "BeforeHookCreation": "before-hook-creation",
    "HookSucceeded": "hook-succeeded",
    "HookFailed": "hook-failed",
}
_FLUX_VALUES = {
    **dict.fromkeys(("prune", "reconcile", "substitute", "force"), ("enabled", "disabled")),
    "ssa": ("override", "merge", "ifnotpresent", "ignore"),
}
#: Prune, Delete, Replace and Force are followed. The others ask for what Holdfast does anyway.
_SYNC_OPTIONS = re.compile(
    r"(prune|delete)=(true|false|confirm)|(replace|force|serversideapply|prunelast|validate"
    r"|skipdryrunonmissingresource|applyoutofsynconly|clientsideapplymigration)=(true|false)"
)


def refuse_unlike_argocd(tree: Tree, folder: str, *, recursive: bool) -> None:
    """Raise for a folder that Argo CD would read otherwise than we can."""
    own = [name for name in tree.below(folder) if "/" not in name]
    if overrides := [name for name in own if name.startswith(".argocd-source")]:
        raise ComponentError(f"{overrides[0]} is not read; move what it sets into the Component")
    if recursive and not set(own).isdisjoint(NAMES):
        raise ComponentError("the folder has a kustomization, so it cannot be read recursively")
    for name in tree.ignored_below(folder):
        if name.lower().endswith((".yaml", ".yml")) and (recursive or "/" not in name):
            raise ComponentError(f"a .sourceignore leaves {name} out, which Argo CD would deploy")


def with_helm_hooks_as_argos(objects: Sequence[Rendered]) -> list[Rendered]:
    """Read Helm's hooks in plain manifests as Argo CD does, which skips those that it lacks."""

    def converted(rendered: Rendered) -> Rendered:
        given = annotations_of(rendered.body)
        if not (events := _listed(given.get(HELM_HOOK, "")) - {"crd-install"}):
            return rendered
        phases = [p for p, of in _EVENTS.items() if p != "Sync" and events & _listed(of)]
        policies = [
            p for p, of in _POLICIES.items() if of in _listed(given.get(_HELM_DELETE_POLICY, ""))
        ]
        implied = {ARGO_HOOK: ",".join(phases) or "Skip", _DELETE_POLICY: ",".join(policies)}
        implied[_WAVE] = str(given.get(_HELM_WEIGHT, 0))
        return _annotated(rendered, implied | {k: v for k, v in given.items() if k != HELM_HOOK})

    return list(map(converted, objects))


def with_hooks_named(objects: Sequence[Rendered]) -> list[Rendered]:
    """Give a hook with `generateName` a lasting name, under which each run replaces the last."""
    named, counts = [], dict[tuple[str, str], int]()
    for rendered in objects:
        metadata = rendered.body["metadata"]
        stem = metadata.get("generateName")
        if (
            isinstance(stem, str)
            and not metadata.get("name")
            and ARGO_HOOK in annotations_of(rendered.body)
        ):
            key = rendered.body["kind"], stem
            counts[key] = counts.get(key, 0) + 1
            name = stem[:58] + hashlib.sha256(f"{stem}/{counts[key]}".encode()).hexdigest()[:5]
            rendered = Rendered(
                rendered.body | {"metadata": metadata | {"name": name}}, rendered.origin
            )
        named.append(rendered)
    return named


def translate(objects: Sequence[Rendered], namespace: str, *, of_chart: bool) -> list[Rendered]:
    """Add our annotations for Argo CD's. A chart's hook that Helm knows too stays Helm's."""
    translated, ordered = list[Rendered](), False
    for rendered in objects:
        given = annotations_of(rendered.body)
        try:
            _refuse_unknown(rendered.body)
            if of_chart and HELM_HOOK in given:
                made = [rendered]
            else:
                made = list(_of_hook(rendered) if ARGO_HOOK in given else [_in_wave(rendered)])
        except ValueError as error:
            subject = f"{rendered.body['kind']} {rendered.body['metadata'].get('name')}"
            raise ComponentError(f"{rendered.origin}: {subject}: {error}") from None
        ordered |= any(each is not rendered for each in made)
        translated += made
    if not ordered:
        return translated
    if of_chart:
        unchanged = {id(rendered) for rendered in objects}
        translated = [_around_waves(each) if id(each) in unchanged else each for each in translated]
    return _with_containers_first(translated, namespace)


def _refuse_unknown(body: Json) -> None:
    for name, value in flux_marks(body).items():
        if value not in _FLUX_VALUES.get(name, [value]):
            raise ValueError(
                f"{FLUX}{name} is {value!r}, not one of {', '.join(_FLUX_VALUES[name])}"
            )
    for option in sorted(sync_options(body)):
        if not _SYNC_OPTIONS.fullmatch(option):
            raise ValueError(f"{ARGO_SYNC_OPTIONS}: {option} is not supported; remove it")


def _wave_of(given: Json) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,4}", text := str(given.get(_WAVE) or 0).strip()):
        raise ValueError(f"{_WAVE} is {text!r}, not a whole number from -9999 to 9999")
    return int(text)


def _in_wave(rendered: Rendered) -> Rendered:
    given = annotations_of(rendered.body)
    if _APPLY in given or not (wave := _wave_of(given)):
        return rendered
    return _annotated(rendered, {_APPLY: str(wave), _DELETE: str(-wave)} | given)


def _of_hook(rendered: Rendered) -> Iterator[Rendered]:
    given = annotations_of(rendered.body)
    phases, policies = _listed(given[ARGO_HOOK]), _listed(given.get(_DELETE_POLICY, ""))
    if phases == {"Skip"}:
        return
    if not phases or phases - _EVENTS.keys() or ("Sync" in phases and len(phases) > 1):
        raise ValueError(
            f"{ARGO_HOOK}: {given[ARGO_HOOK]!r} is not supported. It may be Skip, Sync, or any of "
            "PreSync, PostSync, PreDelete and PostDelete"
        )
    if unknown := policies - _POLICIES.keys():
        raise ValueError(f"{_DELETE_POLICY}: {min(unknown)} is not one of {', '.join(_POLICIES)}")
    if type_of(rendered.body) == ("argoproj.io", "Workflow"):
        raise ValueError(f"{ARGO_HOOK} is not supported on a Workflow; use a Job")
    if rendered.body["metadata"].get("generateName"):
        policies.add("BeforeHookCreation")
    own = {key: value for key, value in given.items() if key.startswith(f"{OPERATOR}/")}
    as_helms = {key: value for key, value in given.items() if key not in own} | {
        HELM_HOOK: ",".join(_EVENTS[phase] for phase in sorted(phases)),
        _HELM_WEIGHT: str(wave := _wave_of(given)),
        _HELM_DELETE_POLICY: ",".join(_POLICIES[policy] for policy in sorted(policies)),
    }
    for hook in hooks.translate([_annotated(rendered, as_helms)], install=True, namespace=""):
        added = dict(annotations_of(hook.body))
        if _APPLY in added:
            middle = 0 if "Sync" in phases else -_PHASE if int(added[_APPLY]) < 0 else _PHASE
            added[_APPLY] = str(middle + wave)
        if _PURGE in added:  # Argo CD deletes a hook once the whole sync has succeeded
            added[_PURGE] = str(_LAST)
        yield _annotated(hook, added | own)


def _around_waves(rendered: Rendered) -> Rendered:
    """Move a Helm hook out of the range of Argo CD's waves."""
    given = annotations_of(rendered.body)
    moved = {
        key: str(order + _PHASE if order > 0 else order - _PHASE)
        for key in (_APPLY, _PURGE)
        if 0 < abs(order := _order(given, key)) < _PHASE // 2
    }
    return _annotated(rendered, given | moved) if moved else rendered


def _with_containers_first(objects: list[Rendered], namespace: str) -> list[Rendered]:
    """As in Argo CD, a Namespace or CRD comes no later than the first object that needs it."""
    earliest, latest = dict[object, int](), dict[object, int]()
    for rendered in objects:
        id_, given = id_of(rendered.body, namespace), annotations_of(rendered.body)
        for need in (id_.namespace, id_.type):
            earliest[need] = min(earliest.get(need, _LAST), _order(given, _APPLY))
            latest[need] = max(latest.get(need, -_LAST), _order(given, _DELETE))

    def placed(rendered: Rendered) -> Rendered:
        body, given = rendered.body, annotations_of(rendered.body)
        match body:
            case {"metadata": {"name": str(name)}} if type_of(body) == NAMESPACE:
                need: object = name
            case {"spec": {"group": str(group), "names": {"kind": str(kind)}}} if (
                type_of(body) == CRD
            ):
                need = group, kind
            case _:
                return rendered
        moved = (
            {_APPLY: earliest[need]} if earliest.get(need, _LAST) < _order(given, _APPLY) else {}
        )
        moved |= (
            {_DELETE: latest[need]} if latest.get(need, -_LAST) > _order(given, _DELETE) else {}
        )
        return (
            _annotated(rendered, given | {key: str(order) for key, order in moved.items()})
            if moved
            else rendered
        )

    return list(map(placed, objects))


def _order(given: Json, key: str) -> int:
    """Read an order. One that is no number is refused when the object is planned."""
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,5}", text := str(given.get(key))) else 0


def _listed(text: object) -> set[str]:
    return set(map(str.strip, str(text).split(","))) - {""}


def _annotated(rendered: Rendered, annotations: Json) -> Rendered:
    metadata = rendered.body["metadata"] | {"annotations": annotations}
    return Rendered(rendered.body | {"metadata": metadata}, rendered.origin)
