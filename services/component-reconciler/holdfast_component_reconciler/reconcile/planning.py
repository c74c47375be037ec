"""Making a plan from a revision and the inventory. It asks the cluster only for kinds' scopes."""

import dataclasses

import msgspec

from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import COMPLETED, Inventory
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.objects.prepare import prepare
from holdfast_component_reconciler.plan import planner, prune_limits
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.render.helm import hooks
from holdfast_component_reconciler.takeover.checked import runs_already


async def plan_revision(
    component: Component,
    revision: Revision,
    status: Status,
    inventory: Inventory,
    clusters: Clusters,
) -> Plan:
    origin = revision.content.origin
    digest = (
        digest_of([component.generation, origin.objects]) if origin else status.processing_digest
    )
    digest = digest_of([digest, status.rollbacks]) if status.rollbacks else digest
    manifests = await _manifests(component, revision, digest, clusters)
    skips_hooks = not len(inventory) and runs_already(component, revision.content, status)
    if (takeover := revision.content.takeover) and not status.helm_release:
        inherited = msgspec.structs.replace(revision.content, objects=takeover.leftovers)
        leftovers = await _manifests(
            component, dataclasses.replace(revision, content=inherited), "", clusters
        )
        inventory = Inventory(manifest.item for manifest in leftovers)
    prune_limits.refuse_empty(component, len(manifests), inventory)
    if skips_hooks:
        run = (manifest.item for manifest in manifests if manifest.options.hook)
        inventory = inventory.updated(item.changed(phase=COMPLETED) for item in run)
    additional = component.spec.additional_managed_types
    running = status.stored_revision
    retry = bool(running and running.number != revision.number and not revision.rebuilt)
    manifests = planner.with_past_runs(manifests, inventory, of_all=status.bookkeeping.recovered)
    return planner.plan_apply(
        manifests, inventory, additional, rebuilt=revision.rebuilt, retry=retry
    )


async def plan_repair(
    component: Component, revision: Revision, inventory: Inventory, clusters: Clusters
) -> Plan:
    """Plan a repair of the running revision, whatever inputs the status is about."""
    manifests = await _manifests(component, revision, _run_id_in(inventory), clusters)
    manifests = planner.with_past_runs(manifests, inventory, of_all=True)
    return planner.plan_repair(manifests, inventory, component.spec.additional_managed_types)


async def plan_rollback(
    component: Component,
    revision: Revision,
    status: Status,
    inventory: Inventory,
    clusters: Clusters,
) -> Plan:
    """Plan the rollback to the revision that `status.rollback` names."""
    content, run_id = revision.content, status.rollback.occasion if status.rollback else ""
    if run_id:
        objects = hooks.for_rollback(content.objects, content.hooks)
        content = msgspec.structs.replace(content, objects=objects)
    manifests = await _manifests(
        component,
        dataclasses.replace(revision, content=content),
        run_id or _run_id_in(inventory),
        clusters,
    )
    manifests = manifests if run_id else planner.with_past_runs(manifests, inventory, of_all=True)
    prune_limits.refuse_empty(component, len(manifests), inventory)
    running = status.stored_revision
    return planner.plan_rollback(
        manifests,
        inventory,
        component.spec.additional_managed_types,
        lambda manifest: (
            bool(run_id) and manifest.options.hook and not hooks.is_for_rollback(manifest.body)
        ),
        retry=not running or running.digest != revision.blob.digest,
    )


def _run_id_in(inventory: Inventory) -> str:
    return next((item.digest.partition("@")[2] for item in inventory if "@" in item.digest), "")


async def _manifests(
    component: Component, revision: Revision, digest: str, clusters: Clusters
) -> list[Manifest]:
    owner, target = await clusters.owner(), await clusters.target()
    return await prepare(revision.content, component.spec, digest, owner, target.mapper)
