"""What a Component's message says of the objects that a removal has left."""

from collections.abc import Mapping

from holdfast_common import Key
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.api.names import LEFT_BEHIND, PRUNE_IN_USE
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.plan.removal import Reason, Removal, Verdict

_USES = {
    Reason.IN_USE: "for {}",
    Reason.RETAINED_USER: "for {}",
    Reason.UNSEEN_USERS: "until {} may be listed",
}


def of_pass(
    staying: Mapping[Id, Removal], component: Key, revision: int, *, deleting: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Word what is settled, and what is waited for. Only the second may quote others' names."""
    by_verdict: dict[Verdict, dict[Id, Removal]] = {verdict: {} for verdict in Verdict}
    for id_, removal in sorted(staying.items()):
        by_verdict[removal.verdict][id_] = removal
    notes, waits, in_use = [], [], []
    if orphans := by_verdict[Verdict.ORPHAN]:
        notes.append(f"left in place: {_with_reasons(orphans)}")
    if kept := by_verdict[Verdict.RETAIN]:
        left = f"left behind with the label {LEFT_BEHIND}: {_with_reasons(kept)}"
        notes.append(left if deleting else retained(kept, component))
    for id_, removal in by_verdict[Verdict.WAIT].items():
        if use := _USES.get(removal.reason):
            in_use.append(f"{id_} {use.format(removal.detail)}")
        else:
            waits.append(f"{id_} stays, since {removal.why}")
    if any(each.reason is Reason.MAY_HAVE_MOVED for each in staying.values()):
        waits.append(f"if nothing has moved, the annotation {PRUNE_IN_USE}={revision} prunes now")
    if in_use:
        state, verb = ("what is in use", "deletes") if deleting else ("kept while in use", "prunes")
        way_out = f"The annotation {PRUNE_IN_USE}={revision} {verb} them now"
        waits.append(f"{state}: {join_truncated(in_use, '; ')}. {way_out}")
    return tuple(notes), tuple(waits)


def retained(removals: Mapping[Id, Removal], component: Key) -> str:
    command = f"holdfast prune {component.name} -n {component.namespace}"
    return f"retained: {_with_reasons(removals)}. To delete what is retained, run: {command}"


def _with_reasons(removals: Mapping[Id, Removal]) -> str:
    return join_truncated(f"{id_} ({removal.why})" for id_, removal in removals.items())
