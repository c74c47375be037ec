"""`holdfast prune set/NAME`: deleting the members that a set no longer generates."""

import argparse
import contextlib
import math
import sys
from collections.abc import Mapping
from typing import NamedTuple

from holdfast_cli import fates, flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import Key, NotFound
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json, key_of, labels_of
from holdfast_component_reconciler.engine_facade import Fate, Removals
from holdfast_component_reconciler.facade import (
    ROLLED_BACK,
    SET,
    SET_WAVE,
    SetStatus,
    join_truncated,
    read_set_status,
    read_status,
)
from holdfast_inspect.session import Session
from holdfast_inspect.sets import is_current


class Shown(NamedTuple):
    """The members to delete, and what would become of their objects."""

    #: The `version_of` each member, by name.
    members: dict[str, str]
    objects: list[Fate]


def version_of(member: Json) -> str:
    metadata = member["metadata"]
    return f"{metadata['uid']}/{metadata['generation']}/{read_status(member).revision}"


async def _unwanted(components: Components, name: str) -> list[Json]:
    """Read the members that the set lists as removals, if that list is known to be current."""
    obj = await components.sets.get(name)
    status, key = read_set_status(obj), key_of(obj)
    if not is_current(obj) or status.condition.reason in ("Suspended", "Error", "Retrying"):
        why = status.condition.message if is_current(obj) else "its last change is not seen yet"
        raise CommandError(f"nothing is deleted, since the members of {key} are not known: {why}")
    if status.condition.reason == ROLLED_BACK:
        raise CommandError(
            f"nothing is deleted, since the revision of {key} that drops them is rolled back"
        )
    client, keys = components.session.client, (Key(key.namespace, n) for n in status.removals)
    found = [await client.find(components.resource, member) for member in keys]
    members = [member for member in found if member and labels_of(member).get(SET) == key.name]
    due = [member for member in members if _has_its_turn(member, status)]
    if later := [key_of(member).name for member in members if member not in due]:
        why = f"{join_truncated(later)} can be deleted once its wave has revision {status.revision}"
        if not due:
            raise CommandError(f"nothing is deleted: {why}")
        components.session.warn(why)
    return due


def _has_its_turn(member: Json, status: SetStatus) -> bool:
    """Tell whether the revision has reached a member's wave, where it may have a new name."""
    label = labels_of(member).get(SET_WAVE, "")
    if not status.wave or (status.history and status.history[0].complete):
        return True
    wave, current = int(label) if label.isdecimal() else math.inf, status.waves[status.wave - 1]
    return wave < status.wave or (wave == status.wave and current.updated == current.members)


async def plan(components: Components, removals: Removals, name: str) -> Shown:
    members = await _unwanted(components, name)
    objects = [f for m in members for f in await removals.of_deletion(m, with_data=False)]
    return Shown({key_of(member).name: version_of(member) for member in members}, objects)


async def confirm(components: Components, name: str, shown: Mapping[str, str]) -> list[Json]:
    """Delete the members that were shown, with the user's own rights, and return them."""
    members = [m for m in await _unwanted(components, name) if key_of(m).name in shown]
    if {key_of(member).name: version_of(member) for member in members} != shown:
        raise CommandError(
            f"the removals of set/{name} are no longer as shown, so nothing is deleted"
        )
    for member in members:
        with contextlib.suppress(NotFound):
            await components.session.client.delete(
                components.resource,
                key_of(member),
                uid=member["metadata"]["uid"],
                resource_version=None,
            )
    with contextlib.suppress(Forbidden):  # deleting members takes no right to change their set
        await components.sets.change(await components.sets.get(name), verb="remove")
    return members


def run(arguments: argparse.Namespace, name: str) -> int:
    patience = flags.patience_of(arguments)
    shown = fates.look(arguments, lambda components, removals: plan(components, removals, name))
    fates.show(shown.objects, arguments.output)
    if not shown.members:
        notice(f"set/{name} generates all its members, so there is nothing to delete")
        return 0
    named = join_truncated(shown.members)
    if not arguments.yes:
        lost = sum(fate.loses_data for fate in shown.objects)
        data = f", and the data of {lost} objects" if lost else ""
        ask(f"Delete the members {named}{data}?", refusal="nothing is deleted")

    async def delete(session: Session) -> int:
        components = await Components.of(session)
        for member in await confirm(components, name, shown.members):
            if patience:
                await fates.wait_until_gone(components, member, patience)
        stream = sys.stderr if arguments.output == "json" else sys.stdout
        print(f"The members {named} are {'deleted' if patience else 'being deleted'}", file=stream)
        fates.tell_what_is_left(session, shown.objects, stream)
        return 0

    return run_connected(arguments, delete)
