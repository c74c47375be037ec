"""Show the data that a Component retains or has left behind, ask, and delete it."""

import argparse
import contextlib
import sys
from typing import NamedTuple, TextIO

from holdfast_cli import fates, flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components, bare_name, require_active
from holdfast_cli.errors import CommandError
from holdfast_cli.inspection.leftovers import find_left_behind
from holdfast_cli.inspection.session import Session, run_connected
from holdfast_cli.terminal import notice
from holdfast_common import Conflict, Key, NotFound
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.facade import (
    DELETE_DATA,
    Fate,
    LeftBehind,
    Removals,
    Status,
    consent_to,
    inventory_of,
    some_of,
)


class _Shown(NamedTuple):
    key: Key
    #: None if the Component has been deleted.
    obj: Json | None
    retained: list[Fate]
    left: list[tuple[Fate, LeftBehind]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, ("text", "json"))
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)

    async def find(components: Components, removals: Removals) -> _Shown:
        session, key = components.session, Key(components.namespace, bare_name(arguments.name))
        obj = await session.client.find(components.resource, key)
        found = {e.id: e for e in await find_left_behind(session, None) if e.component == key}
        if not obj and not found:
            raise CommandError(f"there is no Component {key}, and none has left anything behind")
        if obj and found:  # until then, it may yet take them back
            found = found if Status.of(obj).state == "Ready" else {}
        left = await removals.of_left_behind(key, list(found.values())) if found else []
        retained = await removals.of_retained(obj) if obj else []
        if obj and retained:
            require_active(session, obj)
        return _Shown(key, obj, retained, [(fate, found[fate.id]) for fate in left])

    shown = fates.look(arguments, find)
    everything = [*shown.retained, *(fate for fate, _ in shown.left)]
    fates.show(everything, arguments.output)
    if not (going := [fate for fate in everything if fate.verb == "prune"]):
        notice(f"Component {shown.key} retains nothing that can be deleted{_hint(shown.obj)}")
        return 0
    if not arguments.yes:
        ask(f"Delete these {len(going)} objects, with their data?", refusal="nothing is deleted")

    async def prune(session: Session) -> int:
        left = [fate.id for fate, found in shown.left if not await _delete(session, fate, found)]
        uids = {fate.uid for fate in shown.retained if fate.verb == "prune"}
        if shown.obj and uids:
            await _confirm(await Components.of(session), shown, uids, patience)
        if left:
            raise CommandError(f"these are in use or have changed, and stay: {some_of(left)}")
        done = "deleted" if patience else "being deleted"
        print(f"{len(going)} objects are {done}", file=_stream(arguments))
        return 0

    return run_connected(arguments, prune)


def _stream(arguments: argparse.Namespace) -> TextIO:
    return sys.stderr if arguments.output == "json" else sys.stdout


def _hint(obj: Json | None) -> str:
    ready = Status.of(obj or {}).ready
    return f"; but {ready.message}" if ready.reason == "PruneHeld" else ""


async def _delete(session: Session, fate: Fate, found: LeftBehind) -> bool:
    """No Component has it, so it is deleted with the user's rights. False if it has to stay."""
    if fate.verb != "prune" or fate.waits:
        return fate.verb != "prune"
    try:
        with contextlib.suppress(NotFound):
            version = found.live["metadata"]["resourceVersion"]
            await session.client.delete(
                found.resource, fate.id.key, uid=fate.uid, resource_version=version
            )
    except Conflict:
        return False
    return True


async def _confirm(components: Components, shown: _Shown, uids: set[str], patience: float) -> None:
    """Have the service delete them, and wait until they have left the inventory."""
    obj = await components.again(shown.obj or {})
    if (status := Status.of(obj)).revision != Status.of(shown.obj or {}).revision:
        raise CommandError(f"Component {shown.key} has a new revision, so nothing is deleted")
    await components.change(obj, annotations=consent_to(uids, status))
    if not patience:
        return
    left = {fate.id for fate in shown.retained if fate.uid in uids}
    async for _ in fates.ticks(patience):
        obj = await components.again(obj)
        if not (left := left & await inventory_of(obj, components.session.client)):
            await components.change(obj, annotations={DELETE_DATA: None})
            return
    status = Status.of(obj)
    raise CommandError(
        f"{some_of(sorted(left))} is not gone after {patience:g}s (--timeout). The confirmation "
        f"holds until the next revision of Component {key_of(obj)}, which is {status.state}: "
        f"{status.ready.message}"
    )
