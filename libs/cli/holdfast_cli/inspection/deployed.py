"""What `why` and `release` know about component-reconciler's objects."""

import functools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import cast

from holdfast_cli.catalog import RECONCILER
from holdfast_cli.inspection.findings import unseen
from holdfast_cli.inspection.leases import upstream_holds
from holdfast_cli.inspection.removal import Removal, from_search
from holdfast_cli.inspection.session import Session, notice
from holdfast_common import Key, KubeError
from holdfast_common.config.durations import format_duration
from holdfast_common.kube.client import Selection
from holdfast_common.kube.discovery import State
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import (
    API_SERVICES,
    CRDS,
    Entry,
    Json,
    Resource,
    annotations_of,
    entry_of,
)
from holdfast_common.runtime.resolver import Resolution, resolve
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inventory import COMPLETED, LEAVING, Inventory, Item
from holdfast_component_reconciler.api.names import GROUP, OPERATOR, OWNER_ID
from holdfast_component_reconciler.api.spec import Component, read_component, timing_of
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.summary import Summary, summarize
from holdfast_component_reconciler.health.kstatus import assess
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.shared import read_from
from holdfast_component_reconciler.sources.sources import Sources


@dataclass
class Facts:
    details: list[str] = field(default_factory=list)
    #: What the finalizer is for on this object, and who keeps it there.
    purpose: str = "goes when its Component prunes it, or is deleted"
    holders: list[tuple[Resource, Entry[object]]] = field(default_factory=list)


async def facts_about(session: Session, resource: Resource, entry: Entry[object]) -> Facts:
    ours = resource.group == GROUP and resource.kind in ("Component", "Blueprint")
    obj = await session.client.find(resource, entry.key, metadata_only=not ours)
    if obj is None or not ours:
        owner = annotations_of(obj).get(OWNER_ID, "").partition("/")[2] if obj else ""
        return Facts([f"deployed by Component {owner}"] if owner else [])
    resources = (await _resolve(session)).resources
    components = resources["components"]
    others = [
        entry_of(each, _summary(each))
        async for each in session.client.items(components, _scope(session, entry))
    ]
    if resource.kind == "Blueprint":
        users = [
            e for e in others if (version := e.fields.version) and version.blueprint == entry.key
        ]
        return Facts([], "goes once no Component uses it", [(components, each) for each in users])
    try:
        details = await _describe(session, read_component(obj), dict(resources))
    except ComponentError as error:
        details = [str(error)]
    dependents = [(components, each) for each in others if entry.key in each.fields.dependencies]
    return Facts(details, "goes once its objects are deleted or orphaned", [*dependents])


async def held_contents(
    session: Session, namespace: str, crd: str
) -> list[tuple[Resource, Entry[object]]]:
    """The Components and Blueprints with the finalizer, in a namespace or else of a CRD."""
    resources = (await _resolve(session)).resources
    selection = Selection(namespace or None, metadata_only=True)
    return [
        (resource, entry_of(obj, None))
        for resource in filter(None, map(resources.get, ("components", "blueprints")))
        if namespace or resource.qualified_name == crd
        async for obj in session.client.items(resource, selection)
        if OPERATOR in obj["metadata"].get("finalizers", ())
    ]


async def removals(session: Session) -> tuple[list[Removal], list[str]]:
    """Without the finalizer a Component can be deleted, and what it deployed goes on running."""
    resolution, scope = await _resolve(session), session.scope(RECONCILER)
    names = "components", "blueprints"
    unreadable = [
        found.explanation
        for found in map(resolution.locations.__getitem__, names)
        if found.state in (State.ELSEWHERE, State.FAILED)
    ]
    if scope:
        notice("CRDs and APIServices are cluster-scoped, and keep it unless you pass -n ''")
    resources = [resolution.resources[name] for name in names if name in resolution.resources]
    found, failures = await from_search(
        session.client, scope, OPERATOR, [*resources, CRDS, API_SERVICES], ""
    )
    return found, unreadable + failures


def _scope(session: Session, entry: Entry[object]) -> Selection:
    return Selection(entry.key.namespace if _config(session).no_cross_namespace_refs else None)


def _summary(obj: Json) -> Summary:
    return summarize(obj, Selector(()), cross_namespace=True)


def _config(session: Session) -> ComponentReconcilerConfiguration:
    return cast(ComponentReconcilerConfiguration, session.configs[RECONCILER])


async def _resolve(session: Session) -> Resolution:
    return await resolve(session.discovery, _config(session).watched, {})


async def _describe(
    session: Session, component: Component, resources: dict[str, Resource]
) -> list[str]:
    status = component.raw.get("status") or {}
    lines = [why] if (why := await upstream_holds(session)) else []
    if not (ready := lifecycle.ready_condition(status)):
        return lines or [unseen(component.raw)]
    lines.append(f"{status.get('state')} ({ready.get('reason')}): {ready.get('message')}")
    if status.get("observedGeneration") != component.generation:
        lines.append("its latest change has not been seen yet")
    if attempted := status.get("lastAttemptedRevision"):
        applied = status.get("lastAppliedRevision") or "none"
        lines.append(f"revision {status.get('revision')} is {attempted}; last Ready: {applied}")
    pinned = lifecycle.pin(status, sticky=component.spec.sticky)
    if pinned:
        lines.append(f"pinned to {pinned.revision} until Ready or timeout")
    if "deletionTimestamp" not in component.raw["metadata"]:
        lines += await _newer(session, component, resources)
    now = datetime.now(UTC)
    if due := lifecycle.deadline(status, timing_of(component.spec)):
        left = format_duration(abs(round((due - now).total_seconds())))
        lines.append(f"times out in {left}" if due > now else f"timed out {left} ago")
    mapper = RESTMapper(session.client)
    for item in Inventory(status):
        if item.phase in LEAVING:
            lines.append(f"not deleted yet: {item.id}")
        elif item.phase != COMPLETED and (item.phase, item.status) != ("Ready", "Current"):
            why = "" if component.spec.kube_config else await _why_unready(session, mapper, item)
            lines.append(f"not ready: {item.id} ({item.phase}){why}")
    return lines


async def _newer(
    session: Session, component: Component, resources: dict[str, Resource]
) -> list[str]:
    workspace = Workspace()
    sources = Sources(_config(session).artifacts, workspace)
    try:
        offer = await sources.offer(
            component.source, functools.partial(read_from, session.client, resources)
        )
    except (ComponentError, Retriable, KubeError) as error:
        return [f"source: {error}"]
    finally:
        await sources.web.close()
        workspace.close()
    taken = offer.artifact.same_as(lifecycle.stored_artifact(component.raw["status"]))
    return [] if taken else [f"waiting at the source: {offer.artifact.revision}"]


async def _why_unready(session: Session, mapper: RESTMapper, item: Item) -> str:
    try:
        resource = await mapper.find(item.api_version, item.kind)
        live = (
            await session.client.find(resource, Key(item.namespace, item.name))
            if resource
            else None
        )
    except KubeError as error:
        return f": {error}"
    why = assess(live).why if live else "it does not exist"
    return f": {why}" if why else ""
