"""Moving fields between managers, so that the next apply drops the right ones and no others.

Each function gives an object's new `managedFields`, or None if they are right as they are.
"""

import functools
from collections.abc import Collection

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import DIGEST, KEEPER, OPERATOR
from holdfast_component_reconciler.ssa import field_sets
from holdfast_component_reconciler.ssa.paths import Path

HELM = ("helm", "helm-controller")
#: Tools that may have installed an object before us, and then share the fields that we set.
_INSTALLERS = (
    *HELM,
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kustomize-controller",
    "argocd-controller",
)
#: The name that we give to whoever has made an object again from a backup. It shares all fields.
_RESTORER = "holdfast-restored"


def restorer(live: Json) -> Json | None:
    """Find the entry of a manager that wrote a copy of our object, which we have yet to apply."""
    for entry in () if field_sets.ours(live) else field_sets.entries(live):
        annotations = (entry.get("fieldsV1") or {}).get("f:metadata", {}).get("f:annotations", {})
        if entry.get("manager") not in (OPERATOR, _RESTORER) and f"f:{DIGEST}" in annotations:
            return entry
    return None


def with_restorer_named(live: Json) -> list[Json] | None:
    """Rename the restorer, so that its fields are no edits by kubectl and can be dropped."""
    if not (found := restorer(live)):
        return None
    renamed = found | {"manager": _RESTORER, "operation": "Update"}
    return [renamed if entry is found else entry for entry in field_sets.entries(live)]


def is_set_by_hand(live: Json, spec_field: str) -> bool:
    """Tell whether a field of the spec belongs to someone who is neither we nor an installer."""
    return any(
        f"f:{spec_field}" in (entry.get("fieldsV1") or {}).get("f:spec", {})
        for entry in field_sets.entries(live)
        if entry.get("manager") not in (OPERATOR, _RESTORER, *_INSTALLERS)
    )


def installed(live: Json) -> Json:
    """Return the fields that installers have set."""
    listed = field_sets.entries(live)
    theirs = [entry for entry in listed if entry.get("manager") in _INSTALLERS]
    return _opened(_all_fields(theirs), _all_fields(listed)) if theirs else {}


def _all_fields(entries: list[Json]) -> Json:
    return functools.reduce(
        field_sets.union, (entry.get("fieldsV1") or {} for entry in entries), {}
    )


def _opened(fields: Json, everyones: Json) -> Json:
    """Mark mappings whose keys others have all taken, which would look owned as a whole."""
    return {
        name: _opened(inner, everyones[name]) or ({".": {}} if everyones[name] else {})
        for name, inner in fields.items()
    }


def losers(live: Json, changed: Json) -> list[str]:
    """List the managers, but for us and installers, that have a field which `changed` lacks."""
    return [
        str(entry.get("manager"))
        for entry in field_sets.entries(live)
        if entry.get("manager") not in (OPERATOR, _RESTORER, *_INSTALLERS)
        if field_sets.absent_from(fields := entry.get("fieldsV1") or {}, changed)
        != field_sets.absent_from(fields, live)
    ]


def taken_over(
    live: Json, ignored: list[Path], *, from_kubectl: bool, from_helm: bool = False
) -> list[Json] | None:
    """Give our apply the fields that we once PUT and, if asked, those that kubectl or helm set."""
    ours: Json = {}
    others, taken = [], False
    for entry in field_sets.entries(live):
        manager, fields = entry.get("manager", ""), entry.get("fieldsV1") or {}
        if field_sets.is_our_apply(entry):
            ours = field_sets.union(ours, fields)
            continue
        wanted = (
            manager == OPERATOR
            or (from_kubectl and manager.startswith("kubectl"))
            or (from_helm and manager in HELM)
        )
        if wanted and not entry.get("subresource"):
            if live["kind"] == "Secret" and "f:stringData" in fields:  # which is stored as data
                data = {"f:data": fields["f:stringData"]}
                fields = field_sets.union(field_sets.without(fields, {"f:stringData": {}}), data)
            left, moved = field_sets.split(fields, [*field_sets.NEVER_TAKEN, *ignored])
            if moved:
                ours, taken = field_sets.union(ours, moved), True
                others += [{**entry, "fieldsV1": left}] if left else []
                continue
        others.append(entry)
    return [_entry(OPERATOR, "Apply", live, ours), *others] if taken else None


def unshared(live: Json, dropped: Json) -> list[Json] | None:
    """Take from installers the fields that our next apply drops, since those would stay."""
    before, after = field_sets.entries(live), []
    for entry in before:
        if entry.get("manager") not in (*_INSTALLERS, _RESTORER) or entry.get("subresource"):
            after.append(entry)
        elif left := field_sets.without(entry.get("fieldsV1") or {}, dropped):
            after.append({**entry, "fieldsV1": left})
    return after if after != before else None


def kept(live: Json, fields: Json) -> list[Json] | None:
    """Give fields to the keeper, so that they keep their values when our next apply drops them."""
    listed = field_sets.entries(live)
    held = next(
        (entry.get("fieldsV1") or {} for entry in listed if entry.get("manager") == KEEPER), {}
    )
    if (more := field_sets.union(held, fields)) == held:
        return None
    return [
        *(entry for entry in listed if entry.get("manager") != KEEPER),
        _entry(KEEPER, "Update", live, more),
    ]


def moved_from(api_versions: Collection[str], live: Json) -> list[Json] | None:
    """Move the entries of those API versions to the version that the object was read in."""
    before = field_sets.entries(live)
    after = [
        {**entry, "apiVersion": live["apiVersion"]}
        if entry.get("apiVersion") in api_versions
        else entry
        for entry in before
    ]
    return after if after != before else None


def _entry(manager: str, operation: str, live: Json, fields: Json) -> Json:
    header = {"manager": manager, "operation": operation, "apiVersion": live["apiVersion"]}
    return {**header, "fieldsType": "FieldsV1", "fieldsV1": fields}
