"""Helm's hooks and resource policy, as waves and policies."""

import re
from collections.abc import Iterable, Sequence

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CRD,
    NAMESPACE,
    RUNS,
    Id,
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
from holdfast_component_reconciler.api.revision import Rendered, is_from_crds
from holdfast_component_reconciler.errors import ComponentError

_HEAVIEST = 100
_LONGEST_JOB_NAME = 63
_TESTS = {"test", "test-success", "test-failure"}
_INSTALL = {"pre-install", "post-install"}
_UPGRADE = {"pre-upgrade", "post-upgrade"}
_ROLLBACK = {"pre-rollback", "post-rollback"}
_LATER = {"pre-delete", "post-delete", *_ROLLBACK}
_DELETE_POLICIES = {"before-hook-creation", "hook-succeeded", "hook-failed"}
#: Carries a hook's role through postBuild, until `sorted_out` removes it.
_ROLE = "holdfast.dev/hook-role"
_APPLY_ORDER = f"{OPERATOR}/apply-order"


def translate(objects: Sequence[Rendered], *, install: bool, namespace: str) -> list[Rendered]:
    """Turn Helm's hooks and resource policy into our annotations.

    Hooks that have no part in this install or upgrade, or in any later event, are left out.
    """
    weights = _Weights(objects)
    translated = []
    # helm creates crds/ before its hooks, which may be instances of them.
    crds_first = any(
        _events(rendered.body) & {"pre-install", "pre-upgrade"} for rendered in objects
    )
    for rendered in (half for whole in objects for half in _split(whole)):
        given = annotations_of(rendered.body)
        try:
            if reserved := [key for key in given if key.startswith(f"{OPERATOR}/") or key == _ROLE]:
                raise ValueError(f"a chart may not set the annotation {reserved[0]}")
            added = _of_hook(rendered.body, weights, install) if HELM_HOOK in given else {}
        except ValueError as error:
            raise ComponentError(f"{rendered.origin}: {error}") from None
        if added is not None:
            if has_keep_policy(rendered.body):
                added[f"{OPERATOR}/delete-policy"] = "orphan"
            if crds_first and is_from_crds(rendered.origin):
                added[_APPLY_ORDER] = str(-2 * _HEAVIEST - 2)
            translated.append(_annotated(rendered, given | added) if added else rendered)
    # A chart may have one template for the install's hook, and one of that name for upgrades.
    upgrading = {
        id_of(rendered.body)
        for rendered in translated
        if "past" not in _roles(rendered) and "now" in _roles(rendered)
    }
    by_id: dict[Id | int, list[Rendered]] = {}
    for rendered in translated:
        if "past" not in _roles(rendered) or id_of(rendered.body) not in upgrading:
            named = rendered.body["metadata"].get("name")
            key = id_of(rendered.body, namespace) if named else len(by_id)
            by_id.setdefault(key, []).append(rendered)
    return [rendered for same in by_id.values() for rendered in _without_repeats(same)]


def is_only_for_later(rendered: Rendered) -> bool:
    """Whether it is a hook of a deletion or rollback, and so no part of this rollout."""
    return _roles(rendered) == {"later"}


def _without_repeats(same: list[Rendered]) -> list[Rendered]:
    """Make one object of those that helm would write one after the other under one name.

    It is there from the first one's wave on, with the content that stays. Each Job or Pod that is
    a hook runs, the later ones under a longer name.
    """
    later = [rendered for rendered in same if is_only_for_later(rendered)]
    now = sorted((rendered for rendered in same if not is_only_for_later(rendered)), key=_wave)
    if len(now) < 2:
        return same
    if is_from_crds(now[0].origin):  # helm leaves a CRD alone that exists already
        return [now[0], *later]
    ordinary = [rendered for rendered in now if not _roles(rendered)]
    if type_of(now[0].body) in RUNS:
        first, *others = [*ordinary[-1:], *(rendered for rendered in now if _roles(rendered))]
        suffixes = (
            f"post{at or ''}" if _wave(r) > 0 else f"pre{at or ''}" for at, r in enumerate(others)
        )
        return [first, *map(_renamed, others, suffixes), *later]
    last, wave = (ordinary or now)[-1], _wave(now[0])
    if ordinary:  # the hook's other events still need it
        later += (
            _annotated(rendered, annotations_of(rendered.body) | {_ROLE: "later"})
            for rendered in now
            if "later" in _roles(rendered)
        )
    order = {_APPLY_ORDER: str(wave)} if wave != _wave(last) else {}
    return [_annotated(last, annotations_of(last.body) | order), *later]


def _wave(rendered: Rendered) -> int:
    return int(annotations_of(rendered.body).get(_APPLY_ORDER, 0))


def _renamed(rendered: Rendered, suffix: str) -> Rendered:
    metadata = rendered.body["metadata"]
    stem = str(metadata.get("name"))[: _LONGEST_JOB_NAME - len(suffix) - 1].rstrip("-.")
    body = {**rendered.body, "metadata": {**metadata, "name": f"{stem}-{suffix}"}}
    return Rendered(body, rendered.origin)


def sorted_out(
    objects: Iterable[Rendered], inventory: Inventory, namespace: str, *, resuming: bool = False
) -> tuple[tuple[Rendered, ...], tuple[Rendered, ...]]:
    """Separate the objects to apply from the hooks for deletion and rollback. Some are both.

    An install hook stays in an upgrade only if the inventory has it as one, so it never runs late.
    For an upgrade that is `resuming` from objects without an inventory, those stay that do not run.
    """
    now, later = [], []
    for rendered in objects:
        if roles := _roles(rendered):
            rendered = _annotated(
                rendered, {k: v for k, v in annotations_of(rendered.body).items() if k != _ROLE}
            )
        items = inventory.candidates(rendered.body, namespace)
        once = [item for item in items if item.reconcile_policy == "Once"]
        purged = f"{OPERATOR}/purge-order" in annotations_of(rendered.body)
        if purged or type_of(rendered.body) in RUNS:
            # An item that awaits its prune no longer says that it has run, so it would run again.
            known = any(item.digest for item in once)
        else:
            known = resuming or bool(once)
        if not roles or "now" in roles or ("past" in roles and known):
            now.append(rendered)
        if "later" in roles:
            later.append(rendered)
    return tuple(now), tuple(later)


def for_event(hooks: Sequence[Rendered], event: str) -> tuple[Rendered, ...]:
    """Return the stored hooks of an event such as pre-delete. Each runs anew for another digest."""
    chosen = [rendered for rendered in hooks if event in _events(rendered.body)]
    weights = _Weights(chosen)
    return tuple(
        _anew(rendered, {"apply-order": str(weights.of(annotations_of(rendered.body)))})
        for rendered in chosen
    )


def for_rollback(objects: Sequence[Rendered], hooks: Sequence[Rendered]) -> tuple[Rendered, ...]:
    """Return a revision's objects, with its rollback hooks in waves before and after them."""
    chosen = [rendered for rendered in hooks if is_for_rollback(rendered.body)]
    weights = _Weights(chosen)
    around = (
        _anew(rendered, _waves(rendered.body, weights, _events(rendered.body) & _ROLLBACK))
        for rendered in chosen
    )
    ids = {id_of(rendered.body) for rendered in chosen}
    return (*(rendered for rendered in objects if id_of(rendered.body) not in ids), *around)


def is_for_rollback(body: Json) -> bool:
    return bool(_events(body) & _ROLLBACK)


def _split(rendered: Rendered) -> list[Rendered]:
    """Make two of a Job or Pod that helm runs both before and after one operation.

    One object has one place in the waves, so its second run is a copy whose name ends in `-post`.
    """
    events, name = _events(rendered.body), rendered.body["metadata"].get("name")
    twice = any({f"pre-{op}", f"post-{op}"} <= events for op in ("install", "upgrade", "rollback"))
    if not twice or type_of(rendered.body) not in RUNS or not isinstance(name, str):
        return [rendered]
    after = {event for event in events if event.startswith("post-") and event != "post-delete"}
    first, second = (
        _annotated(rendered, annotations_of(rendered.body) | {HELM_HOOK: ",".join(sorted(part))})
        for part in (events - after, after)
    )
    return [first, _renamed(second, "post")]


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
    """Hook weights, fitted into the range of a hook's waves. Only their order matters."""

    def __init__(self, objects: Iterable[Rendered]) -> None:
        given = (annotations_of(rendered.body) for rendered in objects)
        used = sorted({_weight(annotations) for annotations in given if HELM_HOOK in annotations})
        self._fitted = {weight: weight for weight in used}
        if any(abs(weight) > _HEAVIEST for weight in used):
            if len(used) > 2 * _HEAVIEST + 1:
                raise ComponentError(
                    f"the hooks have more than {2 * _HEAVIEST + 1} different weights"
                )
            self._fitted = {weight: at - _HEAVIEST for at, weight in enumerate(used)}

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
    """Work out the waves that apply and purge a hook for these events of one operation."""
    given, before = annotations_of(body), [event.startswith("pre-") for event in events]
    offset = -_HEAVIEST - 1 if any(before) else _HEAVIEST + 1
    waves = {"apply-order": str(weights.of(given) + offset)}
    # These would take others' objects along, so no policy deletes one, as with a CRD in helm.
    holds_others = type_of(body) in (CRD, API_SERVICE, NAMESPACE)
    if "hook-succeeded" in _policies(given) and not holds_others:
        waves["purge-order"] = str(-1 if all(before) else 2 * _HEAVIEST + 1)
    return waves


def _events(body: Json) -> set[str]:
    return _listed(annotations_of(body).get(HELM_HOOK, ""))


def _weight(annotations: Json) -> int:
    """Read a hook's weight. As in helm, one that cannot be read is 0."""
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
    return {part.strip().lower() for part in str(text).split(",")} - {""}
