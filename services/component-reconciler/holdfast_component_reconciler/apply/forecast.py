"""Working out a plan's `ChangeSet` from the live objects. It changes nothing."""

from collections.abc import Awaitable, Callable

from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import ApiError, ServerError
from holdfast_common.kube.objects import Json, Resource
from holdfast_component_reconciler.api.inventory import SCHEDULED, Id
from holdfast_component_reconciler.api.other_tools import is_forced
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply.adoption import Adopter, Observed, may_write
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.objects.writes import is_forced_by, replace, server_side_apply
from holdfast_component_reconciler.plan.changes import ChangeSet, PlannedWrite
from holdfast_component_reconciler.plan.decision import (
    Action,
    Decision,
    applied_body,
    decide,
    unless_data,
    update_policy,
)
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.plan.removal import Occasion, Verdict
from holdfast_component_reconciler.prune.inspector import Inspector
from holdfast_component_reconciler.prune.outlook import Outlook, is_newly_obsolete


async def forecast(
    plan: Plan,
    component: Component,
    inspector_for: Callable[[Occasion], Awaitable[Inspector]],
    outlook: Outlook,
    *,
    approved: bool,
    with_drift: bool,
    observed: Observed,
    contested: dict[Id, str] | None = None,
    removal: Occasion = Occasion.PRUNE,
) -> ChangeSet:
    """Decide about each object as the service would now.

    With `approved`, the data goes that an approval of the plan would delete. Without `with_drift`,
    objects that the revision leaves as they were are not read. Neither are those in `observed`.
    An object that may not be adopted is an error, unless `contested` is given to collect why.
    """
    recreating = await inspector_for(Occasion.RECREATE)
    owner, target = recreating.owner, recreating.target
    adopter = Adopter(component, owner, recreating.peers, plan.inventory)

    async def planned(manifest: Manifest) -> PlannedWrite:
        item, resource = manifest.item, None
        try:
            resource = await target.mapper.find(item.api_version, item.kind)
        except ServerError as error:
            if error.code != 503:  # which an APIService gives until its backend is up
                raise
        if not resource:
            return PlannedWrite(manifest, None, None, Action.CREATE)
        known = item.id in observed
        live = observed[item.id] if known else await target.client.find(resource, item.id.key)
        if live and "deletionTimestamp" not in live["metadata"]:
            try:
                if not await may_write(manifest, live, adopter):
                    return PlannedWrite(manifest, resource, live, Action.SHARE)
            except ComponentError as error:
                if contested is None:
                    raise
                contested[item.id] = str(error)
        decision, loss = decide(manifest, live, owner, reapply=False), ""
        writes = decision.action in (Action.APPLY, Action.REPLACE)
        if live and writes and await _would_be_forced(target.client, resource, manifest, live):
            decision = Decision(Action.RECREATE)
        if live and decision.action is Action.RECREATE:
            fate = await recreating.decide(item, live)
            loss = fate.why if fate.verdict is Verdict.RETAIN else fate.loss
            decision = decision if approved else unless_data(decision, fate)
        return PlannedWrite(manifest, resource, live, decision.action, loss)

    due = [
        manifest
        for manifest in plan.manifests
        if not manifest.item.purged and (with_drift or manifest.item.phase == SCHEDULED)
    ]
    writes = tuple(await gather_limited(due, planned))
    if not plan.inventory.obsolete:
        return ChangeSet(writes)
    removals = await outlook.of(
        await inspector_for(removal),
        agrees=lambda item: approved and is_newly_obsolete(item),
    )
    return ChangeSet(writes, tuple(removals))


async def _would_be_forced(
    client: Client, resource: Resource, manifest: Manifest, live: Json
) -> bool:
    """Ask the API server whether the change touches an immutable field of a forced object."""
    if not is_forced(manifest.body):
        return False
    try:
        if update_policy(manifest.item) == "Replace":
            await replace(client, resource, manifest, live, dry_run=True)
        else:
            await server_side_apply(client, resource, applied_body(manifest, live), dry_run=True)
    except ApiError as error:
        if error.transient:
            raise
        return is_forced_by(error, manifest)
    return False
