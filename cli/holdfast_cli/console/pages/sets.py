"""A ComponentSet: its waves and members, its simple actions, and confirming its removals."""

import dataclasses
import json

import msgspec
from aiohttp import web

from holdfast_cli import set_removals
from holdfast_cli.components import Components
from holdfast_cli.console.pages.component import ACTIONS, Confirmation, as_shown
from holdfast_cli.console.visit import Visit
from holdfast_cli.errors import CommandError
from holdfast_common.kube.objects import Json
from holdfast_inspect.previews import removals_in
from holdfast_inspect.sets import as_member, in_order, set_command, set_status_of

_CONFIRMATIONS = {
    "reconcile": Confirmation(
        "Reconcile",
        "Its source is asked now. A revision that was rolled back starts again at the first wave.",
        "reconcile",
    ),
    "suspend": Confirmation(
        "Suspend",
        "No member is changed until it is resumed. The members go on running and repairing drift.",
        "suspend",
    ),
    "resume": Confirmation("Resume", "The latest revision is rolled out, wave by wave.", "resume"),
}


async def _open(visit: Visit) -> tuple[Components, Json, Json]:
    components = visit.components()
    obj = await components.sets.get(visit.key.name)
    head = {
        "key": visit.key,
        "uid": obj["metadata"]["uid"],
        "status": set_status_of(components.session, obj),
        "suspended": bool(obj["spec"].get("suspend")),
        "why_not": await visit.why_not("patch", components.sets.resource),
    }
    return components, obj, head


async def show(visit: Visit) -> web.Response:
    _, obj, head = await _open(visit)
    status, key, wave = head["status"], visit.key, visit.number("wave")
    rows, removals = (
        (row for row in visit.console.estate if not row.is_set and row.set_key == key),
        set(status["removals"]),
    )
    members = in_order([as_member(row.status, row.labels, removals) for row in rows])
    members = [member for member in members if wave in (0, member["wave"])]
    members.sort(key=lambda member: member["state"] != "Error")
    rules: list[Json] = [*obj["spec"].get("waves", ()), {}]
    waves = [counts | rule for counts, rule in zip(status["waves"], rules, strict=False)]
    return visit.show("set", head=head, waves=waves, paged=visit.paged(members), chosen=wave)


async def confirm(visit: Visit) -> web.Response:
    components, _, head = await _open(visit)
    asked = _CONFIRMATIONS[visit.request.match_info["action"]]
    command = set_command(components.session, asked.subcommand, visit.key)
    return visit.show("confirm", head=head, asked=asked, command=command, section="sets")


async def act(visit: Visit) -> web.Response:
    sets, action = visit.components().sets, visit.request.match_info["action"]
    await ACTIONS[action](sets, (await as_shown(visit, sets))[0])
    return visit.go_to("sets", *visit.key, done=action)


async def show_removals(visit: Visit) -> web.Response:
    components, _, head = await _open(visit)
    session = await visit.installed(visit.key.namespace)
    async with removals_in(session) as removals:
        shown = await set_removals.plan(
            dataclasses.replace(components, session=session), removals, visit.key.name
        )
    fates = sorted(shown.objects, key=lambda fate: (not fate.loses_data, fate.verb != "prune"))
    return visit.show(
        "removals",
        head=head | {"why_not": await visit.why_not("delete", components.resource)},
        members=list(shown.members),
        shown=json.dumps(shown.members),
        lost=sum(fate.loses_data for fate in fates),
        paged=visit.paged(fates),
        command=set_command(session, "prune", visit.key),
    )


async def prune(visit: Visit) -> web.Response:
    components = visit.components()
    _, form = await as_shown(visit, components.sets)
    try:
        shown = msgspec.json.decode(form.get("shown", ""), type=dict[str, str])
    except msgspec.DecodeError:
        raise CommandError("the form names no members") from None
    await set_removals.confirm(components, visit.key.name, shown)
    return visit.go_to("sets", *visit.key, done="prune")
