"""A Component's revisions: the plan that waits, the history, comparing, and rolling back."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from aiohttp import web

from holdfast_cli import actions
from holdfast_cli.console import words
from holdfast_cli.console.pages.component import as_shown, open_component
from holdfast_cli.console.visit import Visit
from holdfast_cli.errors import CommandError, Missing
from holdfast_cli.plans import urgency_of
from holdfast_common import KubeError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.engine_facade import ShownChange
from holdfast_component_reconciler.facade import (
    ComponentError,
    Retriable,
    counts_of,
    planned_changes,
    read_status,
)
from holdfast_inspect.previews import previewer_in
from holdfast_inspect.status import actions_of, history_of

_NO_DIFF = ComponentError, Retriable, KubeError


def _changes(visit: Visit, changes: Sequence[ShownChange]) -> Json:
    """Give what the list of changes shows, with deletions and data first."""
    verbs = Counter(change.verb for change in changes)
    return {
        "paged": visit.paged(sorted(changes, key=urgency_of)),
        "verbs": [(look, verbs[verb]) for verb, look in words.CHANGES.items() if verbs[verb]],
        "lost": sum(change.data and change.verb in ("prune", "recreate") for change in changes),
    }


async def show_plan(visit: Visit) -> web.Response:
    components, obj, head = await open_component(visit)
    status = read_status(obj)
    if not status.plan or head["head"]["suspended"] or head["head"]["held"]:
        return visit.show("plan", **head, plan=None)
    plan, listed = actions.waiting_plan(components.session, obj, None), []
    changes: list[ShownChange] = []
    try:
        async with previewer_in(await visit.installed(visit.key.namespace)) as previewer:
            changes, notes = await previewer.diff_plan(obj, plan.revision)
        visit.warnings += notes
    except _NO_DIFF as error:
        visit.warnings.append(f"there is no diff, only the list in status.plan: {error}")
        listed = [line.removeprefix("# ") for line in planned_changes(plan)]
    return visit.show(
        "plan",
        **head,
        **_changes(visit, changes) | {"lost": sum(bool(change.uid) for change in plan.objects)},
        plan=plan,
        counts=counts_of(plan),
        listed=listed,
        latest=status.last_attempted_revision,
        commit=status.last_attempted_commit,
        fingerprint=actions.fingerprint_of(plan),
        command=f"{components.session.command('approve', visit.key)} --revision {plan.revision}",
    )


def _revision_in(form: dict[str, str]) -> int:
    given = form.get("revision", "")
    if not (given.isdecimal() and len(given) < 10 and int(given)):
        raise CommandError("the form names no revision")
    return int(given)


async def approve(visit: Visit) -> web.Response:
    components = visit.components()
    obj, form = await as_shown(visit, components)
    await actions.approve(components, obj, _revision_in(form), form.get("shown", ""))
    return visit.go_to("components", *visit.key, done="approve")


async def show(visit: Visit) -> web.Response:
    _, obj, head = await open_component(visit)
    revisions = history_of(obj)
    # An action in the same second as a revision has caused it, and so is listed below it.
    dated = [(entry.get("appliedAt", ""), 1, entry) for entry in revisions]
    dated += [(action["at"], 0, action) for action in actions_of(obj)]
    timeline = [entry for *_, entry in sorted(dated, key=lambda item: item[:2], reverse=True)]
    return visit.show("history", **head, timeline=timeline, revisions=revisions)


async def compare(visit: Visit) -> web.Response:
    _, obj, head = await open_component(visit)
    old, new = visit.number("from"), visit.number("to")
    async with previewer_in(await visit.installed(visit.key.namespace)) as previewer:
        changes = await previewer.diff_revisions(obj, old, new)
    return visit.show(
        "compare", **head, **_changes(visit, changes), old=old, new=new, revisions=history_of(obj)
    )


async def _rollback_changes(visit: Visit, obj: Json, number: int) -> list[ShownChange] | None:
    """Work out what a rollback would change, or None if the user cannot be shown that."""
    try:
        async with previewer_in(await visit.installed(visit.key.namespace)) as previewer:
            return await previewer.diff_rollback(obj, number)
    except _NO_DIFF as error:
        visit.warnings.append(f"there is no diff: {error}")
        return None


def _fingerprint(obj: Json, changes: list[ShownChange] | None) -> str:
    """Sum up what a rollback was confirmed for: the spec, what runs, and each object's fate."""
    running = read_status(obj).stored_revision
    fates = sorted((change.verb, change.id, change.data) for change in changes or ())
    facts = obj["metadata"]["generation"], running and running.digest, fates
    return hashlib.sha256(repr(facts).encode()).hexdigest()


async def show_rollback(visit: Visit) -> web.Response:
    components, obj, head = await open_component(visit)
    if visit.text("to") and not visit.number("to"):
        raise Missing("the address names no revision")
    entry = await actions.rollback_target(components, obj, visit.number("to"))
    changes = await _rollback_changes(visit, obj, entry.revision)
    command = f"{components.session.command('rollback', visit.key)} --to {entry.revision}"
    return visit.show(
        "rollback",
        **head,
        **_changes(visit, changes or ()),
        entry=entry,
        has_diff=changes is not None,
        shown=_fingerprint(obj, changes),
        command=command,
    )


async def roll_back(visit: Visit) -> web.Response:
    components = visit.components()
    obj, form = await as_shown(visit, components)
    entry = await actions.rollback_target(components, obj, _revision_in(form))
    if form.get("shown") != _fingerprint(obj, await _rollback_changes(visit, obj, entry.revision)):
        raise CommandError("the rollback would no longer change just what was shown")
    await actions.hold(components, obj, entry)
    return visit.go_to("components", *visit.key, done="rollback")
