"""Components in the states that history, rollback and approval lead to."""

from datetime import UTC, datetime

import msgspec

from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.history import HistoryEntry, PendingPlan, Rejection, Rollback
from holdfast_component_reconciler.api.status import Status

_NOW = datetime(2030, 1, 1, tzinfo=UTC)


def status(state, message="", running=0, content="a", **fields):
    """`state` is `State/Reason`, or one word for both."""
    state, _, reason = state.partition("/")
    made = Status(observed_generation=1).changed(**fields)
    made = made.in_state(state, reason or state, message, _NOW)
    stored = StoredRevision(running, content * 64)
    return made.with_stored_revision(stored, _NOW) if running else made


def having(status, annotations=None, **spec):
    metadata = {"name": "app", "namespace": "home", "generation": 1, "annotations": annotations}
    return {"metadata": metadata, "spec": spec, "status": msgspec.to_builtins(status)}


def entry(number, result="Ready", content="a"):
    return HistoryEntry(number, content * 64, f"v{number}", result=result)


def plan(number, *objects, change=1):
    return PendingPlan(number, "b" * 64, 0, change, 0, 0, objects)


def held(number, result="Ready"):
    return {"rollback": Rollback(number, 9, held=True, result=result)}


def rejected(result=None):
    """Revision 2 has failed. With a `result`, it is rolled back to 1."""
    rollback = None if result is None else Rollback(1, 2, result=result)
    history = entry(2, "Failed"), entry(1)
    return {"rejected": Rejection(2), "rollback": rollback, "history": history}
