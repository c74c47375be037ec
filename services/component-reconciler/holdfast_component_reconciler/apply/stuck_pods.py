"""Freeing a StatefulSet from a Pod of a revision that was given up.

Its controller waits for that Pod to become ready, even once the template has been changed again.
"""

from holdfast_common import Conflict, NotFound
from holdfast_common.kube.client import Selection
from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import PODS, Json, key_of
from holdfast_component_reconciler.api.inventory import SCHEDULED, Inventory, Item, owner_label
from holdfast_component_reconciler.objects.client import ObjectClient
from holdfast_component_reconciler.plan.decision import is_paused

_REVISION = "controller-revision-hash"


async def replace_stuck_pods(inventory: Inventory, object_client: ObjectClient) -> list[str]:
    """Delete the Pods that StatefulSets are stuck on, and return notes where that is forbidden."""
    notes = []
    for item in inventory:
        applied = item.digest and item.phase != SCHEDULED
        if item.id.type == ("apps", "StatefulSet") and applied and not item.done:
            try:
                await _replace(item, object_client)
            except Forbidden:
                notes.append(
                    f"if {item.id} waits for a Pod of the revision before, delete that Pod: "
                    "the Component's identity may not"
                )
            except (Conflict, NotFound):
                continue  # the Pod has moved on, and the next look decides anew
    return notes


def is_stuck(pod: Json, stateful_set: Json) -> bool:
    """Tell whether a Pod is unready and of neither of its StatefulSet's two revisions.

    A new Pod has one of those, so none is deleted twice.
    """
    metadata, status = pod["metadata"], stateful_set["status"]
    owners = (reference["uid"] for reference in metadata.get("ownerReferences") or ())
    known = status.get("currentRevision"), status.get("updateRevision")
    return (
        stateful_set["metadata"]["uid"] in owners
        and "deletionTimestamp" not in metadata
        and metadata["labels"][_REVISION] not in known
        and (find_condition(pod["status"], "Ready") or {}).get("status") != "True"
    )


async def _replace(item: Item, object_client: ObjectClient) -> None:
    resource = await object_client.follow(item)
    live = await object_client.client.find(resource, item.id.key) if resource else None
    if not live or owner_label(live) != object_client.owner.label or is_paused(live):
        return
    seen = live["status"].get("observedGeneration") == live["metadata"]["generation"]
    if not seen or live["spec"]["updateStrategy"]["type"] != "RollingUpdate":
        return
    labels = live["spec"]["selector"].get("matchLabels") or {}
    selector = ",".join([_REVISION, *(f"{name}={value}" for name, value in labels.items())])
    async for pod in object_client.client.items(PODS, Selection(item.namespace, labels=selector)):
        if is_stuck(pod, live):
            metadata = pod["metadata"]
            await object_client.client.delete(
                PODS,
                key_of(pod),
                uid=metadata["uid"],
                resource_version=metadata["resourceVersion"],
            )
            object_client.changed(PODS, pod, "Deleted", f"deleted, so that {item.id} can go on")
