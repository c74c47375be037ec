"""Creating and updating one object, also where a server-side apply alone would be refused.

Every write is guarded by the version that was read. One that only clears the way raises Conflict,
so that the caller reads the object and tries again.
"""

import contextlib
import re

from holdfast_common import Conflict, KubeError
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import ApiError, Forbidden, Invalid, ServerError
from holdfast_common.kube.objects import Json, Resource, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import DATA_HOLDERS, owner_label
from holdfast_component_reconciler.api.names import (
    CONTROLS,
    FOR_OTHER_SERVICES,
    IGNORE_FIELDS,
    KEEP_MARKERS,
    OPERATOR,
)
from holdfast_component_reconciler.api.other_tools import is_forced
from holdfast_component_reconciler.plan.decision import (
    applied_body,
    ignored_paths,
    others_paths,
    update_policy,
)
from holdfast_component_reconciler.plan.jobs import with_safe_ttl
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.ssa import field_managers, field_sets, refusals
from holdfast_component_reconciler.ssa.drift import we_set_annotation
from holdfast_component_reconciler.ssa.paths import Path, with_live_values

# Once a CRD drops a version that managedFields still name, the API server fails every apply.
_REMOVED_VERSION = re.compile(r"convert CR (?:to|from) an invalid group/version: (\S+)")
# No stored object has this version, so an apply that demands it can only create.
_ONLY_IF_ABSENT = "1"
_AUTOSCALERS = Resource("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
_REPLICAS: Json = {"f:spec": {"f:replicas": {}}}


async def create(
    client: Client, resource: Resource, manifest: Manifest, *, dry_run: bool = False
) -> Json:
    body = with_safe_ttl(manifest.body, None)
    if update_policy(manifest.item) in ("Replace", "Recreate"):
        return await client.create(resource, body, field_manager=OPERATOR, dry_run=dry_run)
    guarded = _with_metadata(body, {"resourceVersion": _ONLY_IF_ABSENT})
    return await server_side_apply(client, resource, guarded, dry_run=dry_run)


async def server_side_apply(
    client: Client, resource: Resource, body: Json, *, dry_run: bool = False
) -> Json:
    try:
        return await client.apply(resource, body, field_manager=OPERATOR, dry_run=dry_run)
    except Invalid as error:
        if not (pruned := refusals.without_refused_nulls(body, error.fields)):
            raise
    return await client.apply(resource, pruned, field_manager=OPERATOR, dry_run=dry_run)


async def update(client: Client, resource: Resource, manifest: Manifest, live: Json) -> Json:
    owned_before = field_sets.ours(live)
    body, live = applied_body(manifest, live), await _take_fields(client, resource, manifest, live)
    try:
        return await server_side_apply(client, resource, _with_metadata(body, _version_of(live)))
    except ServerError as error:
        if not (managers := _in_present_version(error, live)):
            raise
        await patch(client, resource, live, {"metadata": {"managedFields": managers}})
    except Invalid as error:
        if not await _clear_the_way(client, resource, manifest, live, owned_before, error):
            raise
    raise Conflict(409, "the object has been prepared for the apply")


async def replace(
    client: Client, resource: Resource, manifest: Manifest, live: Json, *, dry_run: bool = False
) -> Json:
    """PUT the object, keeping finalizers, controls, ignored fields, restarts and autoscaling."""
    kept = others_paths(manifest, live)
    restarted = with_live_values(manifest.body, live, [field_sets.RESTARTED_AT]) == manifest.body
    kept += [field_sets.RESTARTED_AT] if restarted else []
    if _gives_up_replicas(manifest.body, live) and await _is_autoscaled(client, manifest):
        kept.append(("spec", "replicas"))
    body = with_safe_ttl(with_live_values(manifest.body, live, kept, add=True), live)
    finalizers = [*live["metadata"].get("finalizers", ()), *body["metadata"].get("finalizers", ())]
    by_hand = (*FOR_OTHER_SERVICES, *KEEP_MARKERS)
    names = [
        IGNORE_FIELDS,
        *CONTROLS,
        *(name for name in by_hand if not we_set_annotation(live, name)),
    ]
    own = {name: value for name, value in annotations_of(live).items() if name in names}
    metadata = {
        "finalizers": list(dict.fromkeys(finalizers)),
        "annotations": own | annotations_of(body),
        **_version_of(live),
    }
    body = _with_metadata(body, metadata)
    return await client.replace(resource, body, field_manager=OPERATOR, dry_run=dry_run)


def is_forced_by(error: ApiError, manifest: Manifest) -> bool:
    """Tell whether the manifest asks for the object to be made anew after this refusal."""
    immutable = isinstance(error, Invalid) and refusals.is_about_immutability(error)
    return immutable and is_forced(manifest.body) and manifest.item.id.type not in DATA_HOLDERS


async def patch(client: Client, resource: Resource, live: Json, changes: Json) -> Json:
    guarded = {**changes, "metadata": {**changes.get("metadata", {}), **_version_of(live)}}
    return await client.merge_patch(resource, key_of(live), guarded, field_manager=OPERATOR)


def with_fields_taken(manifest: Manifest, live: Json) -> Json:
    """Return the object with managedFields under which an apply drops what left the manifest."""
    live = _with_managers(live, field_managers.with_restorer_named(live))
    managers = field_managers.taken_over(
        live,
        others_paths(manifest, live),
        from_kubectl=manifest.item.update_policy == "SsaOverride",
        from_helm=manifest.relations.from_helm and not owner_label(live),
    )
    live = _with_managers(live, managers)
    dropped = field_sets.absent_from(field_sets.ours(live), applied_body(manifest, live))
    return _with_managers(live, field_managers.unshared(live, dropped) if dropped else None)


async def _take_fields(client: Client, resource: Resource, manifest: Manifest, live: Json) -> Json:
    taken = with_fields_taken(manifest, live)
    owns_count = "f:replicas" in field_sets.ours(taken).get("f:spec", ())
    if (
        owns_count
        and _gives_up_replicas(manifest.body, live)
        and await _is_autoscaled(client, manifest)
    ):
        taken = _with_managers(taken, field_managers.kept(taken, _REPLICAS))
    if taken is live:
        return live
    managers = field_sets.entries(taken)
    return await patch(client, resource, live, {"metadata": {"managedFields": managers}})


async def _clear_the_way(
    client: Client,
    resource: Resource,
    manifest: Manifest,
    live: Json,
    owned_before: Json,
    error: Invalid,
) -> bool:
    body = applied_body(manifest, live)
    if refusals.is_about_immutability(error):
        # A field that was only just taken from an installer is left in place if it cannot go.
        taken = field_sets.without(field_sets.ours(live), owned_before)
        paths: list[Path] = [tuple(field.partition("[")[0].split(".")) for field in error.fields]
        stuck = field_sets.split(field_sets.absent_from(taken, body), paths)[0]
        if managers := field_managers.kept(live, stuck):
            await patch(client, resource, live, {"metadata": {"managedFields": managers}})
        return bool(managers)
    if cleared := unblocked(manifest, live, error):
        with contextlib.suppress(Invalid):  # then the first refusal says it best
            written = await client.replace(resource, cleared, field_manager=OPERATOR)
            return _version_of(written) != _version_of(live)
    return False


def unblocked(manifest: Manifest, live: Json, error: Invalid) -> Json | None:
    """Return the live object without what blocks the apply, unless that is ignored or another's."""
    body = applied_body(manifest, live)
    cleared = refusals.unblocked(body, live, error.fields)
    if not cleared and "more than 1" in error.message:
        cleared = refusals.with_new_choice(body, live, error.fields)
    if not cleared or field_managers.losers(live, cleared):
        return None
    whole = with_live_values(cleared, live, ignored_paths(manifest, live), add=True) == cleared
    return cleared if whole else None


def _in_present_version(error: KubeError, live: Json) -> list[Json] | None:
    """Return managedFields in the present version, if the error is about an older one.

    An apply converts the object to each manager's version, which may be gone or lack a field.
    """
    if removed := _REMOVED_VERSION.search(str(error)):
        return field_managers.moved_from([removed[1]], live)
    if "field not declared in schema" in str(error):
        return field_managers.moved_from(
            [entry.get("apiVersion", "") for entry in field_sets.entries(live)], live
        )
    return None


def _gives_up_replicas(wanted: Json, live: Json) -> bool:
    ours, theirs = wanted.get("spec"), live.get("spec")
    scalable = isinstance(ours, dict) and isinstance(theirs, dict) and "replicas" in theirs
    return scalable and isinstance(ours, dict) and ours.get("replicas") is None


async def _is_autoscaled(client: Client, manifest: Manifest) -> bool:
    item = manifest.item
    if manifest.relations.autoscaled or not item.namespace:
        return manifest.relations.autoscaled
    try:
        listed = [scaler async for scaler in client.items(_AUTOSCALERS, Selection(item.namespace))]
    except Forbidden:
        return True  # in doubt, no Pod is deleted
    targets = (scaler["spec"]["scaleTargetRef"] for scaler in listed)
    return any((target["kind"], target["name"]) == (item.kind, item.name) for target in targets)


def _version_of(live: Json) -> Json:
    metadata = live["metadata"]
    return {name: metadata[name] for name in ("uid", "resourceVersion") if name in metadata}


def _with_metadata(body: Json, metadata: Json) -> Json:
    return {**body, "metadata": {**body["metadata"], **metadata}}


def _with_managers(live: Json, managers: list[Json] | None) -> Json:
    return live if managers is None else _with_metadata(live, {"managedFields": managers})
