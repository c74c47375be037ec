"""The pass over a Component that is being deleted."""

import contextlib
import time

from holdfast_common import Key
from holdfast_common.kube.errors import Forbidden, NoReply, Unreachable
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, some_of
from holdfast_component_reconciler.api.inventory import LEAVING, Inventory
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.spec import Component, timing_of
from holdfast_component_reconciler.apply.pruner import Removal
from holdfast_component_reconciler.pass_state import PassState
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.lifecycle import Ending, Outcome
from holdfast_component_reconciler.stages import dependencies
from holdfast_component_reconciler.stages.references import SecretReader


async def delete(state: PassState, component: Component, inventory: Inventory) -> Outcome | None:
    state.status = lifecycle.begin_deletion(state.status)
    with contextlib.suppress(ComponentError):  # a bad duration must not block a deletion
        state.timing = timing_of(component.spec)
    if users := await _depending_components(state):
        raise Retriable(f"waiting for the deletion of its dependents: Component {some_of(users)}")
    if others := [each for each in state.writer.entry.finalizers if each != OPERATOR]:
        return Outcome(
            Ending.BLOCKED, f"waiting for the removal of the finalizers {some_of(others)}"
        )
    orphaning = component.spec.delete_policy == "Orphan"
    way_out = "" if orphaning else ". spec.deletePolicy Orphan would leave the objects behind"
    try:
        if len(inventory) and not await _remove_all(state, component, inventory):
            waiting = state.unfinished("waiting for")
            blocked = Outcome(Ending.BLOCKED, waiting.message + way_out)
            return blocked if state.progress.blocked else waiting
    except Retriable as error:
        return Outcome(Ending.RETRIABLE, f"{error}{way_out}")
    except (ComponentError, Forbidden, Unreachable, NoReply) as error:
        return Outcome(Ending.FAILED, f"{error}{way_out}")
    await state.writer.set_finalizer(present=False)
    message = state.redactor(state.with_notes("all dependents are dealt with"))
    state.shared.events.normal(state.writer.subject, "Deleted", message)
    return None


async def _remove_all(state: PassState, component: Component, inventory: Inventory) -> bool:
    for item in inventory:
        if item.phase not in (*LEAVING, "Completed"):
            item.phase = LEAVING[0]
    try:
        secrets = SecretReader(component, state.shared.read, state.redactor)
        site = await state.site(component, await secrets.kubeconfig())
        return await Removal(site, inventory, deleting=True).remove(list(inventory))
    except (Retriable, ComponentError, Unreachable, NoReply) as error:
        if not component.spec.kube_config or component.spec.delete_policy != "Orphan":
            raise
        state.progress.notes.append(f"the other cluster is left as it is: {error}")
        return True


async def _depending_components(state: PassState) -> list[Key]:
    triggers = state.shared.triggers
    cached = [each.key for each in triggers.by_dependency.find(state.key)]
    if users := dependencies.holders(state.key, cached, triggers.dependencies_of):
        return users
    asked = triggers.deleted_since.setdefault(state.key, time.monotonic())
    count = await state.shared.census.since(asked)
    listed = count.dependents.get(state.key, [])
    if users := dependencies.holders(
        state.key, listed, lambda key: count.dependencies.get(key, ())
    ):
        triggers.deleted_since[state.key] = time.monotonic()  # this count is used up
        state.progress.poll = True  # our cache lags, or cannot see them
    return users
