"""Deleting a Component's objects, between its chart's delete hooks. It needs no source."""

import dataclasses
from datetime import UTC, datetime
from typing import NamedTuple

from holdfast_common.kube.errors import Forbidden, NoReply, Unreachable
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    LEAVING,
    SCHEDULED_FOR_DELETION,
    Inventory,
)
from holdfast_component_reconciler.api.result import NOTHING, Findings, Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.objects.client import Applied
from holdfast_component_reconciler.reconcile.delete_hooks import lasting, run_hooks
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.redaction.redactor import Redactor

WAY_OUT = ". spec.deletePolicy Orphan would leave the objects behind"
_STILL_HELMS = "the takeover was not finished, so the release and its objects are left to helm"
#: The stage of a deletion without its hooks, which would tear down what lives on elsewhere.
_SKIPPED = "SkippedForHandover"
# `Bookkeeping.deletion_stage` names the last of these that has finished. Each has its hooks' event.
_STAGES = {
    "PreDeleteDone": "pre-delete",
    "ObjectsDeleted": "",
    "PostDeleteDone": "post-delete",
    "": "",
}


class Deletion(NamedTuple):
    """How a Component's deletion has come about."""

    #: It leaves every object in place, as after `--cascade=orphan`.
    detaches: bool
    #: The Component's namespace is being deleted too.
    hurried: bool

    def runs_hooks(self, component: Component, status: Status) -> bool:
        orphans = self.detaches or component.spec.delete_policy == "Orphan" or _is_helms(status)
        return not orphans and status.bookkeeping.deletion_stage != _SKIPPED

    def lacks_hooks(self, component: Component, status: Status) -> bool:
        """Tell whether delete hooks are still to run, even if the stored revision is lost."""
        due = (
            status.bookkeeping.delete_hooks
            and status.bookkeeping.deletion_stage != "PostDeleteDone"
        )
        return due and self.runs_hooks(component, status)


def _is_helms(status: Status) -> bool:
    """Tell whether a takeover is unfinished. A deletion gives that up, so the workload stays."""
    return bool((release := status.helm_release) and not release.set_aside)


async def delete(
    component: Component,
    deletion: Deletion,
    revision: Revision | None,
    patcher: StatusPatcher,
    dependents: ResourceManager,
) -> Result:
    """Run the delete hooks and remove the objects.

    The result is READY once the Component may go.
    """
    dependents = dependents.masking(revision) if revision else dependents
    mask, found = revision.redactor if revision else Redactor(), []
    if _is_helms(patcher.status):
        deletion, found = deletion._replace(detaches=True), [Findings(notes=(_STILL_HELMS,))]
    if deletion.hurried and component.spec.kube_config:
        try:
            await dependents.connect()
        except Retriable as error:  # the namespace takes no new Secret, so this would never end
            note = Findings(notes=(f"the other cluster is left as it is: {error}",))
            return Result(ResultType.READY, "its namespace is being deleted", findings=note)
    done = patcher.status.bookkeeping.deletion_stage
    due = revision and revision.content.has_delete_hooks
    with_hooks = revision if due and deletion.runs_hooks(component, patcher.status) else None
    orphaning = deletion.detaches or component.spec.delete_policy == "Orphan"
    stages, way_out = list(_STAGES) if with_hooks else [""], "" if orphaning else WAY_OUT
    for stage in stages[stages.index(done) + 1 if with_hooks and done else 0 :]:
        event = _STAGES[stage]
        try:
            if event == "pre-delete" and await dependents.hands_over(patcher.inventory):
                patcher.status = patcher.status.in_deletion_stage(_SKIPPED, datetime.now(UTC))
                await patcher.checkpoint(patcher.inventory)
                return await delete(component, deletion, revision, patcher, dependents)
            if with_hooks and event:
                applied = await run_hooks(
                    event, with_hooks, patcher.inventory, dependents, patcher.checkpoint
                )
            else:
                later = lasting(with_hooks, patcher.inventory) if with_hooks and stage else []
                applied = await _remove_all(
                    component, deletion, patcher, dependents, Inventory(later)
                )
        except (Retriable, ComponentError, Forbidden, Unreachable, NoReply) as error:
            return dataclasses.replace(Result.of_error(error), message=mask(str(error)) + way_out)
        patcher.inventory = applied.inventory
        found.append(applied.findings)
        if not applied.findings.settled:
            return _unfinished(Findings.of(found), event, way_out)
        if stage:
            patcher.status = patcher.status.in_deletion_stage(stage, datetime.now(UTC))
            await patcher.checkpoint(applied.inventory)
    if done == _SKIPPED:
        found.append(Findings(notes=("no delete hook ran, since objects were handed over",)))
    outcome = "left in place" if deletion.detaches else "dealt with"
    return Result(ResultType.READY, f"all dependents are {outcome}", findings=Findings.of(found))


def _unfinished(findings: Findings, event: str, way_out: str) -> Result:
    result = Result.unsettled(findings, f"waiting for the {event} hook" if event else "waiting for")
    if result.type is ResultType.STALLED:
        message = (
            f"a {event} hook has failed: {result.message}. Any edit of the Component runs it again"
        )
        return dataclasses.replace(result, message=message + way_out)
    if findings.write_errors or findings.blocked:
        kind = ResultType.FAILED if findings.write_errors else ResultType.BLOCKED
        return dataclasses.replace(result, type=kind, message=result.message + way_out)
    return dataclasses.replace(result, message=result.message + way_out) if event else result


async def _remove_all(
    component: Component,
    deletion: Deletion,
    patcher: StatusPatcher,
    dependents: ResourceManager,
    but: Inventory,
) -> Applied:
    if not len(patcher.inventory):
        return Applied(patcher.inventory, NOTHING)
    patcher.inventory = patcher.inventory.updated(
        item.changed(phase=SCHEDULED_FOR_DELETION)
        for item in patcher.inventory
        if item.phase not in (*LEAVING, COMPLETED) and item.id not in but
    )
    going = Inventory(item for item in patcher.inventory if item.id not in but)
    try:
        left = await dependents.delete(
            going,
            lambda inventory: patcher.checkpoint(inventory.updated(but)),
            patcher.status.revision,
            detaches=deletion.detaches,
            hurried=deletion.hurried,
        )
        return Applied(left.inventory.updated(but), left.findings)
    except (Retriable, ComponentError, Unreachable, NoReply) as error:
        orphaning = deletion.detaches or component.spec.delete_policy == "Orphan"
        if not component.spec.kube_config or not orphaning:
            raise
        note = f"the other cluster is left as it is: {error}"
        return Applied(Inventory(), Findings(notes=(note,)))
