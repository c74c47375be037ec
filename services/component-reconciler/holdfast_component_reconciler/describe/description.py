"""A Component's situation in words, for `holdfast why` and `doctor`."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime

from holdfast_common import KubeError
from holdfast_common.config.durations import format_duration
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json, Resource, annotations_of, key_of
from holdfast_component_reconciler.api.inventory import LEAVING, SCHEDULED, Item
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.spec import Component, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.errors import ComponentError, Retriable, join_truncated
from holdfast_component_reconciler.health.kstatus import MISSING, assess
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.revisions.store import uncached_store
from holdfast_component_reconciler.settings import Artifacts, Rendering
from holdfast_component_reconciler.sources.sources import Sources, reader
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.takeover.released_status import read_status
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace

_MOST_DESCRIBED = 10


async def describe(
    obj: Json, client: Client, resources: Mapping[str, Resource], limits: Artifacts
) -> list[str]:
    """Describe a Component that has a Ready condition. Raises ComponentError for a bad spec."""
    component, status = read_component(obj), read_status(obj)
    lines = [f"{status.state} ({status.ready.reason}): {status.ready.message}"]
    if status.observed_generation != component.generation:
        lines.append("its latest change has not been seen yet")
    if attempted := status.last_attempted_revision:
        applied = status.last_applied_revision or "none"
        lines.append(f"revision {status.revision} is {attempted}; last Ready: {applied}")
    if (running := status.stored_revision) and running.number != status.revision:
        lines.append(f"revision {running.number} is the one that runs")
    if pinned := lifecycle.pin(status, sticky=component.spec.sticky):
        lines.append(f"pinned to {pinned.revision} until Ready or timeout")
    if "deletionTimestamp" not in obj["metadata"]:
        lines += await _newer(component, status, client, resources, limits)
    now = datetime.now(UTC)
    if due := lifecycle.deadline(status, component.timing):
        left = format_duration(abs(round((due - now).total_seconds())))
        lines.append(f"times out in {left}" if due > now else f"timed out {left} ago")
    try:
        inventory = await uncached_store(client).load_inventory(obj)
    except ComponentError as error:
        return [*lines, str(error)]
    mapper = RESTMapper(client)
    unready = [item for item in inventory if item.phase not in LEAVING and not item.done]
    unready.sort(key=lambda item: item.phase == SCHEDULED)  # those only wait for the others
    for item in unready[:_MOST_DESCRIBED]:
        why = "" if component.spec.kube_config else await _why_unready(client, mapper, item)
        lines.append(f"not ready: {item.id} ({item.phase}){why}")
    if len(unready) > _MOST_DESCRIBED:
        lines.append(f"and {len(unready) - _MOST_DESCRIBED} more objects that are not ready")
    if leaving := [item.id for item in inventory if item.phase in LEAVING and not item.retained]:
        lines.append(f"not deleted yet: {join_truncated(leaving)}")
    return lines


async def store_faults(obj: Json, client: Client) -> list[str]:
    """List what is wrong with the Component's Secrets. Raises Forbidden if they may not be read."""
    status, secrets, faults = read_status(obj), BlobSecrets(client), []
    if (running := status.stored_revision) and running.refusal:
        faults.append(f"revision {running.number} is kept in memory only: {running.refusal}")
    elif running and running.digest and not await secrets.read(key_of(obj), running.digest):
        faults.append(f"the Secrets of revision {running.number} are gone or were changed")
    for number, role in _awaited(obj, status).items():
        digest = status.digest_of_revision(number)
        is_other = digest and digest != (running and running.digest)
        if is_other and not await secrets.read(key_of(obj), digest):
            faults.append(f"the Secrets of revision {number}, {role}, are gone or were changed")
    if (inventory := status.stored_inventory) and not await secrets.read(
        key_of(obj), inventory.digest
    ):
        faults.append("the Secrets of its inventory are gone or were changed, so nothing is pruned")
    return faults


def _awaited(obj: Json, status: Status) -> dict[int, str]:
    """Return the revisions that may have to be applied from the store, each with the reason."""
    awaited = {}
    if (obj.get("spec") or {}).get("rollbackPolicy") == "OnFailure":
        awaited[status.last_ready_revision] = "which a failure goes back to"
    for entry in status.history:
        if str(entry.revision) == annotations_of(obj).get(ROLLBACK_TO):
            awaited[entry.revision] = f"which {ROLLBACK_TO} asks for"
    if status.plan:
        awaited[status.plan.revision] = "which awaits approval"
    return awaited


async def _newer(
    component: Component,
    status: Status,
    client: Client,
    resources: Mapping[str, Resource],
    limits: Artifacts,
) -> list[str]:
    workspace = Workspace()
    sources = Sources(limits, workspace, Workers(Programs(Rendering())))
    try:
        offered = (
            await sources.open(component.source, reader(client, resources)).resolve()
        ).artifact
    except (ComponentError, Retriable, KubeError) as error:
        return [f"source: {error}"]
    finally:
        await sources.close()
        workspace.close()
    return (
        [] if offered.same_as(status.artifact) else [f"waiting at the source: {offered.revision}"]
    )


async def _why_unready(client: Client, mapper: RESTMapper, item: Item) -> str:
    try:
        resource = await mapper.find(item.api_version, item.kind)
        live = await client.find(resource, item.id.key) if resource else None
    except KubeError as error:
        return f": {error}"
    why = (assess(live) if live else MISSING).why
    return f": {why}" if why else ""


def deadline_of(obj: Json) -> datetime | None:
    """Return when the Component's rollout times out, if one is under way."""
    with contextlib.suppress(ComponentError):  # its status reports a bad spec
        return lifecycle.deadline(read_status(obj), read_component(obj).timing)
    return None
