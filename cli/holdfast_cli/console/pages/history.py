"""A Component's revisions: the plan that waits, the history, comparing, and rolling back."""

from collections import Counter
from collections.abc import Sequence

from aiohttp import web

from holdfast_cli import actions
from holdfast_cli.console import words
from holdfast_cli.console.pages.component import as_shown, open_component
from holdfast_cli.console.visit import Visit
from holdfast_cli.errors import CommandError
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
    if not status.plan:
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


async def show_rollback(visit: Visit) -> web.Response:
    components, obj, head = await open_component(visit)
    entry, changes, has_diff = (
        await actions.rollback_target(components, obj, visit.number("to")),
        [],
        True,
    )
    try:
        async with previewer_in(await visit.installed(visit.key.namespace)) as previewer:
            changes = await previewer.diff_rollback(obj, entry.revision)
    except _NO_DIFF as error:
        visit.warnings.append(f"there is no diff: {error}")
        has_diff = False
    command = f"{components.session.command('rollback', visit.key)} --to {entry.revision}"
    return visit.show(
        "rollback",
        **head,
        **_changes(visit, changes),
        entry=entry,
        has_diff=has_diff,
        shown=_running(obj),
        command=command,
    )


def _running(obj: Json) -> str:
    running = read_status(obj).stored_revision
    return running.digest if running else ""


async def roll_back(visit: Visit) -> web.Response:
    components = visit.components()
    obj, form = await as_shown(visit, components)
    if form.get("shown") != _running(obj):
        raise CommandError("another revision runs now, so the rollback would change something else")
    await actions.hold(
        components, obj, await actions.rollback_target(components, obj, _revision_in(form))
    )
    return visit.go_to("components", *visit.key, done="rollback")
