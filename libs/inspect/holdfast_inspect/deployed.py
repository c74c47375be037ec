"""What `why` and `release` know about component-reconciler's objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_common.kube.client import Selection
from holdfast_common.kube.discovery import State
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import (
    API_SERVICES,
    CRDS,
    SECRETS,
    Entry,
    Json,
    Resource,
    key_of,
    labels_of,
)
from holdfast_common.runtime.resolver import Resolution, resolve
from holdfast_component_reconciler.engine_facade import Summary, describe, summarize
from holdfast_component_reconciler.facade import (
    GROUP,
    INVENTORY_FINALIZER,
    OPERATOR,
    SET,
    STORES,
    ComponentError,
    Owner,
    Retriable,
    next_steps,
    read_status,
)
from holdfast_inspect.finalizers import Removal, from_search
from holdfast_inspect.findings import unseen
from holdfast_inspect.leases import upstream_holds
from holdfast_inspect.previews import reconciler_config, removals_in
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session
from holdfast_inspect.sets import describe_set

_MOST_CHILDREN, _DEEPEST = 10, 5


@dataclass
class Facts:
    """What component-reconciler's finalizer on an object is waiting for."""

    details: list[str] = field(default_factory=list)
    #: What the finalizer is for on this object, and who keeps it there.
    purpose: str = "goes when its Component prunes it, or is deleted"
    holders: list[tuple[Resource, Json]] = field(default_factory=list)
    #: Its own objects that it has deleted, and that linger.
    awaited: list[tuple[Resource, Json]] = field(default_factory=list)


async def facts_about(session: Session, resource: Resource, entry: Entry[object]) -> Facts:
    if resource.group_kind == "ComponentSet.holdfast.dev":
        return Facts(describe_set(session, await session.client.get(resource, entry.key)))
    ours = resource.group == GROUP and resource.kind in ("Component", "Blueprint")
    if not ours or (obj := await session.client.find(resource, entry.key)) is None:
        return Facts()
    resources = (await _resolve(session)).resources
    components = resources["components"]
    others = [
        ({"metadata": component["metadata"]}, _summary(component))
        async for component in session.client.items(components, _scope(session, entry))
    ]
    if resource.kind == "Blueprint":
        users = [
            component
            for component, of in others
            if of.version and of.version.blueprint == entry.key
        ]
        return Facts([], "goes once no Component uses it", [(components, user) for user in users])
    facts = Facts(purpose="goes once its objects are deleted or orphaned")
    facts.holders = [
        (components, component) for component, of in others if entry.key in of.dependencies
    ]
    try:
        facts.details = await _describe(session, obj, resources)
        async with removals_in(session) as removals:
            instances, lingering, reasons = await removals.blockers(obj)
        facts.details += reasons
        facts.holders += instances
        facts.awaited += lingering
    except (ComponentError, Retriable) as error:
        facts.details += [str(error)] * (str(error) not in facts.details)
    return facts


async def removals(session: Session) -> tuple[list[Removal], list[str]]:
    """Plan the removal of component-reconciler's finalizers, and list what could not be read.

    Without the finalizer a Component can be deleted, and what it deployed goes on running.
    """
    resolution, scope = await _resolve(session), session.scope(RECONCILER)
    names = "components", "blueprints"
    unreadable = [
        found.explanation
        for found in map(resolution.locations.__getitem__, names)
        if found.state in (State.ELSEWHERE, State.FAILED)
    ]
    if scope:
        session.warn("CRDs and APIServices are cluster-scoped, and keep it unless you pass -n ''")
    resources = [resolution.resources[name] for name in names if name in resolution.resources]
    found, failures = await from_search(
        session.client, scope, OPERATOR, [*resources, CRDS, API_SERVICES], ""
    )
    inventories, unlisted = await from_search(
        session.client, scope, INVENTORY_FINALIZER, [SECRETS], "", labels=STORES
    )
    # Only a Component's own finalizer makes it need its inventory, so that one goes first.
    return found + inventories, unreadable + failures + unlisted


def _scope(session: Session, entry: Entry[object]) -> Selection:
    return Selection(
        entry.key.namespace if reconciler_config(session).no_cross_namespace_refs else None
    )


def _summary(obj: Json) -> Summary:
    return summarize(obj, Selector(()), cross_namespace=True)


async def _resolve(session: Session) -> Resolution:
    return await resolve(session.discovery, reconciler_config(session).watched, {})


async def _describe(
    session: Session, obj: Json, resources: Mapping[str, Resource], above: tuple[Key, ...] = ()
) -> list[str]:
    lines = [why] if (why := await upstream_holds(session)) else []
    if not read_status(obj).ready.type:
        return lines or [unseen(obj)]
    lines += await describe(obj, session.client, resources, reconciler_config(session).artifacts)
    lines += next_steps(obj, lambda verb: session.command(verb, key_of(obj)))
    if owner := labels_of(obj).get(SET):
        lines.append(f"it is a member of set/{owner}, which gives it its revision and undoes edits")
    parent = Owner.named_by(obj)
    is_troubled = not above and read_status(obj).state != "Ready"
    if parent and is_troubled and parent.key == key_of(obj):
        lines.append("it deploys its own spec; if that is at fault, mend it in git and by hand")
    elif parent and is_troubled:
        lines.append(
            f"its spec comes from the source of Component {parent.key}, so change it there; only "
            "suspend, the deletePolicy Orphan and Holdfast's annotations may be set by hand"
        )
    path = *above, key_of(obj)
    for key in [key for key in _unready_children(obj) if key not in path][:_MOST_CHILDREN]:
        if len(path) < _DEEPEST and (
            child := await session.client.find(resources["components"], key)
        ):
            try:
                told = await _describe(session, child, resources, path)
            except ComponentError as error:
                told = [str(error)]
            lines += (f"Component {key}: {line}" for line in told)
    return lines


def _unready_children(obj: Json) -> list[Key]:
    """List the nested Components in this cluster that keep it from being Ready, or are parked."""
    listed = () if obj["spec"].get("kubeConfig") else (obj.get("status") or {}).get("inventory", ())
    return [
        Key(item["namespace"], item["name"])
        for item in listed
        if (item["group"], item["kind"]) == (GROUP, "Component") and item["digest"]
        if item.get("status") != "Current"
    ]
