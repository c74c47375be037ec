"""Running a chart's pre-delete or post-delete hooks from the stored revision."""

import msgspec

from holdfast_common.kube.objects import annotations_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inventory import CRD, NAMESPACE, RUNS, Inventory, Item
from holdfast_component_reconciler.api.names import HELM_HOOK
from holdfast_component_reconciler.api.result import NOTHING, Findings
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.cluster.namespaces import is_going
from holdfast_component_reconciler.objects.client import Applied, Checkpoint
from holdfast_component_reconciler.objects.prepare import prepare
from holdfast_component_reconciler.plan.containment import Contents
from holdfast_component_reconciler.plan.planner import plan_apply
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.render.helm import hooks


async def run_hooks(
    event: str,
    revision: Revision,
    inventory: Inventory,
    dependents: ResourceManager,
    checkpoint: Checkpoint,
) -> Applied:
    """Run an event's hooks. Their objects join the inventory, and are deleted with the others."""
    if not (objects := hooks.for_event(revision.content.hooks, event)):
        return Applied(inventory, NOTHING)
    object_client = await dependents.connect()
    component, content = (
        object_client.component,
        msgspec.structs.replace(revision.content, objects=objects),
    )
    # Any edit of the Component gives another digest, which is how a user runs a failed hook again.
    attempt = digest_of([event, component.generation, component.annotations])
    with revision.redactor.masking():
        manifests = await prepare(
            content, component.spec, attempt, object_client.owner, object_client.target.mapper
        )
        for namespace in sorted({manifest.item.namespace for manifest in manifests} - {""}):
            if await is_going(object_client.client.impersonating(""), namespace):
                note = f"the {event} hooks cannot run, since the namespace {namespace} is going"
                return Applied(inventory, Findings(notes=(note,)))
        own = Inventory(filter(None, (inventory.get(manifest.item.id) for manifest in manifests)))
        plan = plan_apply(manifests, own, ())

        async def store(hooks_only: Inventory) -> None:
            await checkpoint(inventory.updated(hooks_only))

        if plan.changed:
            await store(plan.inventory)
        applied = await dependents.apply(revision, plan, {}, store)
    return Applied(inventory.updated(applied.inventory), applied.findings)


def lasting(revision: Revision, inventory: Inventory) -> list[Item]:
    """List the hooks' objects that stay for the post-delete hooks, such as their account."""
    content = revision.content
    names = {
        (rendered.body["kind"], rendered.body["metadata"].get("name"))
        for rendered in (*content.objects, *content.hooks)
        if HELM_HOOK in annotations_of(rendered.body)
    }
    hooks_objects = [
        item
        for item in inventory
        if (item.kind, item.name) in names and item.id.type not in (*RUNS, CRD, NAMESPACE)
    ]
    contents = Contents(hooks_objects)
    contained = {id_ for item in inventory for id_ in contents.of(item)}
    return [item for item in hooks_objects if item.id not in contained]
