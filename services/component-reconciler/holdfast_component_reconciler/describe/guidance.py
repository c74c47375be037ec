"""What a person has to decide about a Component, and the command that goes on from there."""

from collections.abc import Callable, Iterator

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.history import FAILED, READY, PendingPlan, Rollback
from holdfast_component_reconciler.api.inventory import RETAINED, Id
from holdfast_component_reconciler.api.names import APPROVE, PAUSED, ROLLBACK_TO
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.takeover.released_status import read_status

#: Gives the command line of a subcommand, such as `approve`, for the Component.
Command = Callable[[str], str]


def next_steps(obj: Json, command: Command) -> list[str]:
    """List what a person can do next. It is empty for a Component that just follows its source."""
    return [] if "deletionTimestamp" in obj["metadata"] else list(_steps(obj, command))


def retained_by(obj: Json) -> list[Id]:
    """List what a Component retains, by its status, which has only some of a large inventory."""
    listed = (obj.get("status") or {}).get("inventory") or ()
    return [
        Id(item["group"], item["kind"], item.get("namespace", ""), item["name"])
        for item in listed
        if item.get("status") == RETAINED
    ]


def counts_of(plan: PendingPlan) -> str:
    counts = (f"{count} to {verb}" for verb, count in _counts(plan).items() if count)
    return ", ".join(counts)


def planned_changes(plan: PendingPlan) -> list[str]:
    lines = [
        f"# {change.action.lower()} {change.kind} {Key(change.namespace, change.name)}"
        f"{f': {change.note}' * bool(change.note)}"
        for change in plan.objects
    ]
    rest = sum(_counts(plan).values()) - sum(change.action != "Retain" for change in plan.objects)
    return [*lines, f"# and {rest} more"] if rest > 0 else lines


def _counts(plan: PendingPlan) -> dict[str, int]:
    """Count the changes by verb. The status counts a hook's run under `create`; this does not."""
    counts = {verb: getattr(plan, verb) for verb in ("create", "change", "recreate", "delete")}
    runs = sum(change.action == "Run" for change in plan.objects)
    return counts | {"create": plan.create - runs, "run": runs}


def _steps(obj: Json, command: Command) -> Iterator[str]:
    status, annotations = read_status(obj), annotations_of(obj)
    rollback, plan = status.rollback, status.plan
    if (obj.get("spec") or {}).get("suspend"):
        yield f"it is suspended; to go on, run: {command('resume')}"
    if retained := retained_by(obj):
        named = join_truncated(retained)
        yield f"it retains {named}; to delete what is retained, run: {command('prune')}"
    if paused := status.bookkeeping.paused:
        named = join_truncated(paused)
        yield f"{named} may differ from the source, until {PAUSED} is removed from it"
    if (wanted := annotations.get(ROLLBACK_TO)) is not None:
        if rollback and rollback.held and str(rollback.revision) == wanted:
            held = f"it is held at {_named(status, rollback.revision)}"
            if rollback.result == FAILED:
                again = f"{command('rollback')} --to {rollback.revision}"
                yield f"the rollback has failed; to run it again, run: {again}"
        else:
            held = f"{ROLLBACK_TO} asks for revision {wanted}, which it does not run"
        yield f"{held}; to follow the source again, run: {command('rollback')} --release"
    elif plan and annotations.get(APPROVE) != str(plan.revision):
        waits = f"revision {plan.revision} awaits approval ({counts_of(plan)})"
        yield f"{waits}; to see the diff and approve it, run: {command('approve')}"
    elif status.rejected and not plan:
        failed = _named(status, status.rejected.revision)
        yield f"{failed} has failed, and {_fate(status, rollback)}"
        yield f"fix the source, or to try that revision again, run: {command('reconcile')}"
        if not rollback or rollback.result == FAILED:
            yield f"to choose another revision to go back to, see: {command('history')}"


def _fate(status: Status, rollback: Rollback | None) -> str:
    if not rollback:
        return "has not been rolled back"
    words = {READY: "was rolled back to", FAILED: "so has the rollback to"}
    target = _named(status, rollback.revision)
    return f"{words.get(rollback.result, 'is being rolled back to')} {target}"


def _named(status: Status, number: int) -> str:
    return str(status.in_history(number) or f"revision {number}")
