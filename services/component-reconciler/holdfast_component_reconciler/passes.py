"""One pass over one Component: however it ends, the status says so."""

from datetime import UTC, datetime

from holdfast_common import Conflict, KubeError, NotFound
from holdfast_common.kube.errors import WriteRefused
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, some_of
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.spec import read_component, timing_of
from holdfast_component_reconciler.deploying import deploy
from holdfast_component_reconciler.pass_state import PassState, Superseded
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.lifecycle import Ending, Outcome
from holdfast_component_reconciler.stages.delete import delete


async def run_pass(state: PassState) -> Outcome | None:
    """None if there is nothing more to do or say."""
    try:
        outcome = await _outcome(state)
        if outcome:
            outcome = Outcome(outcome.ending, state.redactor(outcome.message), outcome.reason)
            await _conclude(state, outcome)
        return outcome
    except (Superseded, NotFound):
        return None


async def _outcome(state: PassState) -> Outcome | None:
    deleting = state.writer.entry.terminating
    if deleting and OPERATOR not in state.writer.entry.finalizers:
        return None
    try:
        async with state.deadline:
            component = read_component(state.obj)
            state.inventory = inventory = Inventory(state.status)
            if deleting:
                return await delete(state, component, inventory)
            state.timing = timing_of(component.spec)
            if component.spec.suspend:
                return Outcome(Ending.SUSPENDED, "spec.suspend is set")
            state.stop_at_deadline()
            return await deploy(state, component, inventory)
    except TimeoutError:
        if not state.deadline.expired():
            raise
        state.progress.due.append(0)
        await state.writer.refresh()
        listed = (e.id for e in state.inventory or () if e.phase not in ("Ready", "Completed"))
        unready = some_of(state.progress.waiting or listed, "; ") or "the source"
        return Outcome(Ending.UNFINISHED, f"still working on {unready}")
    except (Conflict, WriteRefused):
        raise
    except Retriable as error:
        return Outcome(Ending.RETRIABLE, str(error), error.reason)
    except (ComponentError, KubeError) as error:
        return Outcome(Ending.FAILED, str(error))


async def _conclude(state: PassState, outcome: Outcome) -> None:
    now, since = datetime.now(UTC), state.status.get("processingSince")
    state.status = lifecycle.conclude(
        state.status, outcome, state.timing, now, deleting=state.writer.entry.terminating
    )
    if state.handled_request:
        state.status["lastHandledReconcileAt"] = state.handled_request
    await state.checkpoint()
    shared = state.shared
    if since and outcome.ending is Ending.READY:
        shared.metrics.time_to_ready.observe((now - datetime.fromisoformat(since)).total_seconds())
    for fight in state.progress.fights:
        shared.events.warning(state.writer.subject, "DriftFight", state.redactor(fight))
    if state.inventory is not None:
        shared.watches.keep_only(state.tracker, state.inventory.items)
    if outcome.ending in (Ending.READY, Ending.UNFINISHED):
        await shared.targets.release(state.key, keep=state.remotes)
