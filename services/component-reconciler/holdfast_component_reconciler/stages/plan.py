"""The third stage: from a revision and the inventory to a plan. It asks only for kinds' scopes."""

import dataclasses

import msgspec

from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply import brakes, planner
from holdfast_component_reconciler.apply.manifests import Manifest, prepare
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.render import hooks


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
    if (takeover := revision.content.takeover) and not status.helm_release:
        inherited = msgspec.structs.replace(revision.content, objects=takeover.leftovers)
        leftovers = await _manifests(
            component, dataclasses.replace(revision, content=inherited), "", clusters
        )
        inventory = Inventory(each.item for each in leftovers)
    brakes.refuse_empty(component, len(manifests), inventory)
    additional = component.spec.additional_managed_types
    running = status.stored_revision
    retry = bool(running and running.number != revision.number and not revision.rebuilt)
    return planner.plan_apply(
        manifests,
        inventory,
        additional,
        rebuilt=revision.rebuilt,
        retry=retry,
        recovered=status.bookkeeping.recovered,
    )


async def plan_repair(
    component: Component, revision: Revision, inventory: Inventory, clusters: Clusters
) -> Plan:
    """For the running revision, while the status may be about inputs that cannot be deployed."""
    manifests = await _manifests(component, revision, _occasion_in(inventory), clusters)
    return planner.plan_repair(manifests, inventory, component.spec.additional_managed_types)


async def plan_rollback(
    component: Component,
    revision: Revision,
    status: Status,
    inventory: Inventory,
    clusters: Clusters,
) -> Plan:
    """For the revision that `status.rollback` names."""
    content, occasion = revision.content, status.rollback.occasion if status.rollback else ""
    if occasion:
        objects = hooks.for_rollback(content.objects, content.hooks)
        content = msgspec.structs.replace(content, objects=objects)
    manifests = await _manifests(
        component,
        dataclasses.replace(revision, content=content),
        occasion or _occasion_in(inventory),
        clusters,
    )
    brakes.refuse_empty(component, len(manifests), inventory)
    running = status.stored_revision
    return planner.plan_rollback(
        manifests,
        inventory,
        component.spec.additional_managed_types,
        lambda e: bool(occasion) and e.options.hook and not hooks.is_for_rollback(e.body),
        retry=not running or running.digest != revision.blob.digest,
    )


def _occasion_in(inventory: Inventory) -> str:
    return next((each.digest.partition("@")[2] for each in inventory if "@" in each.digest), "")


async def _manifests(
    component: Component, revision: Revision, digest: str, clusters: Clusters
) -> list[Manifest]:
    owner, target = await clusters.owner(), await clusters.target()
    return await prepare(revision.content, component.spec, digest, owner, target.mapper)
