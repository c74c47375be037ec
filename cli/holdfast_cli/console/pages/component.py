"""A Component: its state and objects, one object, a Pod's log, and the simple actions."""

import shlex
from typing import NamedTuple

from aiohttp import web

from holdfast_cli import actions
from holdfast_cli.components import Components
from holdfast_cli.console.visit import PAGE_SIZE, Paged, Visit
from holdfast_cli.errors import CommandError, Missing
from holdfast_common import KubeError
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.engine_facade import (
    Withheld,
    deadline_of,
    masked_log,
    masked_yaml,
    masking_for,
    object_of,
    page_of_objects,
)
from holdfast_component_reconciler.facade import ROLLBACK_TO, ComponentError, Id, read_status
from holdfast_inspect.status import events_of, source_of, status_of

_MOST_EVENTS, _MOST_RELATIVES = 15, 30


class Confirmation(NamedTuple):
    """What a simple action's page says."""

    button: str
    happens: str
    subcommand: str
    flags: str = ""


_CONFIRMATIONS = {
    "reconcile": Confirmation(
        "Reconcile",
        "Its source is asked now, and whatever is new there is deployed. A revision that has "
        "failed is tried again.",
        "reconcile",
    ),
    "suspend": Confirmation(
        "Suspend",
        "Nothing is deployed, and no drift is repaired, until it is resumed. "
        "Its objects go on running.",
        "suspend",
    ),
    "resume": Confirmation(
        "Resume",
        "The latest revision of its source is deployed, and edits that were made by hand "
        "meanwhile are undone.",
        "resume",
    ),
    "release": Confirmation(
        "Release",
        "It follows its source again, and deploys the latest revision. That may be the one that "
        "it was rolled back from.",
        "rollback",
        " --release",
    ),
}
_WHILE_HELD = (
    "Edits that were made by hand are undone. It stays held at its revision, and deploys nothing "
    "new until it is released."
)
ACTIONS = {
    "reconcile": actions.reconcile,
    "suspend": actions.suspend,
    "resume": actions.resume,
    "release": actions.release,
}


async def open_component(visit: Visit) -> tuple[Components, Json, Json]:
    """Read the Component in the path. The last value is what the head of its pages shows."""
    components = visit.components()
    obj = await components.get(visit.key.name)
    head = {
        "key": visit.key,
        "uid": obj["metadata"]["uid"],
        "status": status_of(components.session, obj),
        "suspended": bool((obj.get("spec") or {}).get("suspend")),
        "held": ROLLBACK_TO in annotations_of(obj),
        "why_not": await visit.why_not("patch", components.resource),
    }
    return components, obj, {"head": head}


async def as_shown(visit: Visit, components: Components) -> tuple[Json, dict[str, str]]:
    """Read the object that a form is about, and the form. Raises if another has its name now."""
    obj, form = await components.get(visit.key.name), await visit.form()
    if form.get("uid") != obj["metadata"]["uid"]:
        raise CommandError(f"{visit.key} was deleted and made again since it was shown")
    return obj, form


async def show(visit: Visit) -> web.Response:
    components, obj, head = await open_component(visit)
    estate, session, key = visit.console.estate, components.session, visit.key
    number, status, row = max(visit.number("page", 1), 1), read_status(obj), estate.get(key)
    try:
        branches, gaps, total = await page_of_objects(
            obj, session.client, (number - 1) * PAGE_SIZE, PAGE_SIZE
        )
    except ComponentError as error:
        branches, gaps, total = [], [str(error)], 0
    try:
        events = (await events_of(session, obj))[:_MOST_EVENTS]
    except Forbidden:
        events = None
    relatives = {
        "Deployed by": [row.parent] if row and row.parent else [],
        "Depends on": list(row.dependencies) if row else [],
        "Needed by": [other.key for other in estate if key in other.dependencies],
        "Children": [other.key for other in estate if other.parent == key != other.key],
    }
    deadline = deadline_of(obj)
    return visit.show(
        "component",
        **head,
        source=source_of(obj),
        running=status.in_history(status.stored_revision.number)
        if status.stored_revision
        else None,
        latest=status.last_attempted_revision,
        commit=status.last_attempted_commit,
        deadline=deadline and deadline.isoformat(),
        paged=Paged(branches, number, total),
        gaps=gaps,
        events=events,
        owner=row and row.set_key,
        relatives={
            title: (sorted(keys)[:_MOST_RELATIVES], len(keys))
            for title, keys in relatives.items()
            if keys
        },
    )


async def _open_object(visit: Visit) -> tuple[Components, Json, Json, Json]:
    components, obj, head = await open_component(visit)
    id_ = Id(*map(visit.text, ("group", "kind", "namespace", "object")))
    if not (id_.kind and id_.name):
        raise Missing("the address names no object")
    if not (live := await object_of(obj, id_, components.session.client)):
        raise Missing(f"Component {visit.key} has no {id_} in the cluster")
    is_pod = id_.type == ("", "Pod")
    lists = (live["spec"].get(name) or () for name in ("containers", "initContainers") if is_pod)
    containers = [container["name"] for listed in lists for container in listed]
    return components, obj, live, head | {"id": id_, "containers": containers}


def _kubectl(components: Components, live: Json, *words: str) -> str:
    where = ["-n", namespace] if (namespace := key_of(live).namespace) else []
    return shlex.join(["kubectl", *words, *where, *components.session.cluster_flags])


async def show_object(visit: Visit) -> web.Response:
    components, obj, live, values = await _open_object(visit)
    id_, text, withheld, events = values["id"], "", "", list[Json]()
    try:
        redactor = await masking_for(obj, live, components.session.client)
        text = masked_yaml(live, redactor)
        found = (await events_of(components.session, live))[:_MOST_EVENTS]
        events = [event | {"message": redactor(event["message"])} for event in found]
    except Withheld as error:
        withheld = str(error)
    except Forbidden:
        visit.warnings.append("you may not list its Events")
    kind = f"{id_.kind.lower()}.{id_.group}".rstrip(".")
    command = _kubectl(components, live, "get", f"{kind}/{id_.name}", "-o", "yaml")
    return visit.show(
        "object",
        **values,
        text=text,
        withheld=withheld,
        events=events,
        command=command,
        container="",
    )


async def show_log(visit: Visit) -> web.Response:
    components, obj, live, values = await _open_object(visit)
    client, container = components.session.client, visit.text("container")
    if container not in values["containers"]:
        raise Missing(f"{values['id']} has no such container")
    previous, text, withheld = bool(visit.text("previous")), "", ""
    try:
        redactor = await masking_for(obj, live, client)
        text = await masked_log(client, key_of(live), container, redactor, previous=previous)
    except Withheld as error:
        withheld = str(error)
    except Forbidden:
        raise
    except KubeError as error:  # the Pod's node answers this, and may be the one that is down
        visit.warnings.append(f"the log cannot be read: {error}")
    command = _kubectl(
        components, live, "logs", key_of(live).name, "-c", container, *["--previous"] * previous
    )
    return visit.show(
        "object",
        **values,
        text=text,
        withheld=withheld,
        events=[],
        command=command,
        container=container,
    )


async def confirm(visit: Visit) -> web.Response:
    components, obj, head = await open_component(visit)
    action = visit.request.match_info["action"]
    asked, is_held = _CONFIRMATIONS[action], head["head"]["held"]
    if action == "release" and not is_held:
        raise CommandError(f"Component {visit.key} is not held")
    if is_held and action in ("reconcile", "resume"):
        asked = asked._replace(happens=_WHILE_HELD)
    elif action != "suspend" and obj["spec"].get("approvalPolicy", "Automatic") != "Automatic":
        asked = asked._replace(happens=f"{asked.happens} What needs approval still waits for it.")
    command = components.session.command(asked.subcommand, visit.key) + asked.flags
    return visit.show("confirm", **head, asked=asked, command=command, section="components")


async def act(visit: Visit) -> web.Response:
    components, action = visit.components(), visit.request.match_info["action"]
    await ACTIONS[action](components, (await as_shown(visit, components))[0])
    return visit.go_to("components", *visit.key, done=action)
