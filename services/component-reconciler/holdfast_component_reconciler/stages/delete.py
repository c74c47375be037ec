"""Deleting a Component's objects, between its chart's delete hooks. It needs no source."""

import dataclasses
from datetime import UTC, datetime
from typing import NamedTuple

from holdfast_common.kube.errors import Forbidden, NoReply, Unreachable
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    LEAVING,
    SCHEDULED_FOR_DELETION,
    Inventory,
)
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.result import NOTHING, Findings, Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.applier import Applied
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.delete_hooks import lasting, run_hooks
from holdfast_component_reconciler.stages.journal import ClusterJournal

WAY_OUT = ". spec.deletePolicy Orphan would leave the objects behind"
_STILL_HELMS = "the takeover was not finished, so the release and its objects are left to helm"
#: The stage of a deletion without its hooks, which would tear down what lives on elsewhere.
_SKIPPED = "SkippedForHandover"
#: `Status.deletion_stage` names the last of these that has finished. Each has its hooks' event.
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
        return not orphans and status.deletion_stage != _SKIPPED

    def lacks_hooks(self, component: Component, status: Status) -> bool:
        """Whether hooks are still to run, if the stored revision should be lost."""
        due = status.bookkeeping.delete_hooks and status.deletion_stage != "PostDeleteDone"
        return due and self.runs_hooks(component, status)


def _is_helms(status: Status) -> bool:
    """Deleting the Component is how one gives up a takeover, so the workload has to stay."""
    return bool((release := status.helm_release) and not release.set_aside)


async def delete(
    component: Component,
    deletion: Deletion,
    revision: Revision | None,
    journal: ClusterJournal,
    dependents: Dependents,
) -> Result:
    """The result is READY once the Component may go."""
    dependents = dependents.masking(revision) if revision else dependents
    mask, found = revision.redactor if revision else Redactor(), []
    if _is_helms(journal.status):
        deletion, found = deletion._replace(detaches=True), [Findings(notes=(_STILL_HELMS,))]
    if deletion.hurried and component.spec.kube_config:
        try:
            await dependents.connect()
        except Retriable as error:  # the namespace takes no new Secret, so this would never end
            note = Findings(notes=(f"the other cluster is left as it is: {error}",))
            return Result(ResultType.READY, "its namespace is being deleted", findings=note)
    done = journal.status.deletion_stage
    due = revision and revision.content.has_delete_hooks
    with_hooks = revision if due and deletion.runs_hooks(component, journal.status) else None
    orphaning = deletion.detaches or component.spec.delete_policy == "Orphan"
    stages, way_out = list(_STAGES) if with_hooks else [""], "" if orphaning else WAY_OUT
    for stage in stages[stages.index(done) + 1 if with_hooks and done else 0 :]:
        event = _STAGES[stage]
        try:
            if event == "pre-delete" and await dependents.hands_over(journal.inventory):
                journal.status = journal.status.in_deletion_stage(_SKIPPED, datetime.now(UTC))
                await journal.checkpoint(journal.inventory)
                return await delete(component, deletion, revision, journal, dependents)
            if with_hooks and event:
                applied = await run_hooks(
                    event, with_hooks, journal.inventory, dependents, journal.checkpoint
                )
            else:
                later = lasting(with_hooks, journal.inventory) if with_hooks and stage else []
                applied = await _remove_all(
                    component, deletion, journal, dependents, Inventory(later)
                )
        except (Retriable, ComponentError, Forbidden, Unreachable, NoReply) as error:
            return dataclasses.replace(Result.of_error(error), message=mask(str(error)) + way_out)
        journal.inventory = applied.inventory
        found.append(applied.findings)
        if not applied.findings.settled:
            return _unfinished(Findings.of(found), event, way_out)
        if stage:
            journal.status = journal.status.in_deletion_stage(stage, datetime.now(UTC))
            await journal.checkpoint(applied.inventory)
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
    if findings.failures or findings.blocked:
        kind = ResultType.FAILED if findings.failures else ResultType.BLOCKED
        return dataclasses.replace(result, type=kind, message=result.message + way_out)
    return dataclasses.replace(result, message=result.message + way_out) if event else result


async def _remove_all(
    component: Component,
    deletion: Deletion,
    journal: ClusterJournal,
    dependents: Dependents,
    but: Inventory,
) -> Applied:
    if not len(journal.inventory):
        return Applied(journal.inventory, NOTHING)
    journal.inventory = journal.inventory.updated(
        e.changed(phase=SCHEDULED_FOR_DELETION)
        for e in journal.inventory
        if e.phase not in (*LEAVING, COMPLETED) and e.id not in but
    )
    going = Inventory(each for each in journal.inventory if each.id not in but)
    try:
        left = await dependents.delete(
            going,
            lambda each: journal.checkpoint(each.updated(but)),
            journal.status.revision,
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
