"""Deleting a Component's objects. It needs the inventory, but neither source nor render."""

import dataclasses
from collections.abc import Sequence

from holdfast_common.kube.errors import Forbidden, NoReply, Unreachable
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, some_of
from holdfast_component_reconciler.api.inventory import COMPLETED, LEAVING, Inventory
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.result import NOTHING, Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.apply.applier import Applied, Checkpoint
from holdfast_component_reconciler.stages.converge import Dependents

WAY_OUT = ". spec.deletePolicy Orphan would leave the objects behind"


async def delete(
    component: Component,
    finalizers: Sequence[str],
    inventory: Inventory,
    dependents: Dependents,
    checkpoint: Checkpoint,
) -> tuple[Inventory, Result]:
    """The result is READY once the Component may go."""
    if others := [each for each in finalizers if each != OPERATOR]:
        waiting = f"waiting for the removal of the finalizers {some_of(others)}"
        return inventory, Result(ResultType.BLOCKED, waiting)
    way_out = "" if component.spec.delete_policy == "Orphan" else WAY_OUT
    inventory = inventory.updated(
        e.changed(phase=LEAVING[0]) for e in inventory if e.phase not in (*LEAVING, COMPLETED)
    )
    try:
        removed = await _remove_all(component, inventory, dependents, checkpoint)
    except (Retriable, ComponentError, Forbidden, Unreachable, NoReply) as error:
        return inventory, dataclasses.replace(Result.of_error(error), message=f"{error}{way_out}")
    findings = removed.findings
    if findings.settled:
        done = Result(ResultType.READY, "all dependents are dealt with", findings=findings)
        return removed.inventory, done
    result = Result.unsettled(findings, "waiting for")
    if findings.failures or findings.blocked:
        kind = ResultType.FAILED if findings.failures else ResultType.BLOCKED
        result = dataclasses.replace(result, type=kind, message=result.message + way_out)
    return removed.inventory, result


async def _remove_all(
    component: Component, inventory: Inventory, dependents: Dependents, checkpoint: Checkpoint
) -> Applied:
    if not len(inventory):
        return Applied(inventory, NOTHING)
    try:
        return await dependents.prune(inventory, checkpoint, deleting=True)
    except (Retriable, ComponentError, Unreachable, NoReply) as error:
        if not component.spec.kube_config or component.spec.delete_policy != "Orphan":
            raise
        note = f"the other cluster is left as it is: {error}"
        return Applied(Inventory(), Findings(notes=(note,)))
