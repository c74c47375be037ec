"""Show the data that a Component retains or has left behind, or a set's removals; ask; delete."""

import argparse
import contextlib
import sys
from typing import NamedTuple, TextIO

from holdfast_cli import fates, flags, set_removals
from holdfast_cli.asking import ask
from holdfast_cli.components import Components, bare_name, require_active, set_name
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import Key, NotFound
from holdfast_common.kube.errors import NotServed
from holdfast_common.kube.objects import SECRETS, Json, key_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_component_reconciler.engine_facade import Fate, Removals, inventory_of
from holdfast_component_reconciler.facade import (
    DELETE_DATA,
    Id,
    LeftBehind,
    consent_to,
    join_truncated,
    list_input_secrets,
    read_status,
)
from holdfast_inspect.leftovers import find_left_behind
from holdfast_inspect.session import Session


class _Shown(NamedTuple):
    key: Key
    #: None if the Component has been deleted.
    obj: Json | None
    retained: list[Fate]
    left: list[tuple[Fate, LeftBehind]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, ("text", "json"), or_set=True)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    if (name := set_name(arguments.name)) is not None:
        return set_removals.run(arguments, name)
    patience = flags.patience_of(arguments)

    async def find(components: Components, removals: Removals) -> _Shown:
        session, key = components.session, Key(components.namespace, bare_name(arguments.name))
        obj = await session.client.find(components.resource, key)
        found = {
            behind.id: behind
            for behind in await find_left_behind(session, None)
            if behind.component == key
        }
        # An orphaning leaves its input Secrets for a later Component of the same name.
        if not obj:
            inputs = await list_input_secrets(session.client, key)
            found |= {
                behind.id: behind for behind in (LeftBehind(SECRETS, secret) for secret in inputs)
            }
        if not obj and not found:
            raise CommandError(f"there is no Component {key}, and none has left anything behind")
        # Until the Component is Ready, it may yet take these objects back.
        if obj and found:
            found = found if read_status(obj).state == "Ready" else {}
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
        left = await _delete_left_behind(session, shown.left, patience)
        uids = {fate.uid for fate in shown.retained if fate.verb == "prune"}
        if shown.obj and uids:
            await _confirm(await Components.of(session), shown, uids, patience)
        if left:
            raise CommandError(
                f"these are in use or have changed, and stay: {join_truncated(left)}"
            )
        done = "deleted" if patience else "being deleted"
        print(f"{len(going)} objects are {done}", file=_stream(arguments))
        return 0

    return run_connected(arguments, prune)


def _stream(arguments: argparse.Namespace) -> TextIO:
    return sys.stderr if arguments.output == "json" else sys.stdout


def _hint(obj: Json | None) -> str:
    ready = read_status(obj or {}).ready
    return f"; but {ready.message}" if ready.reason == "PruneHeld" else ""


async def _delete_left_behind(
    session: Session, objects: list[tuple[Fate, LeftBehind]], patience: float
) -> list[Id]:
    """Delete them with the user's rights, since no Component has them. Returns those that stay.

    Custom resources go first, because their finalizers may need the others.
    """
    going = [(fate, found) for fate, found in objects if fate.verb == "prune"]
    left = [fate.id for fate, _ in going if fate.waits]
    instances = [found for fate, found in going if not fate.waits and fate.id.is_custom]
    others = [found for fate, found in going if not fate.waits and not fate.id.is_custom]
    changed = [found.id for found in instances if not await _delete(session, found)]
    if changed:
        return [*left, *changed, *(found.id for found in others)]
    if others and (held := await _lingering(session, instances, patience)):
        raise CommandError(
            f"{join_truncated(held)} is not gone after {patience:g}s (--timeout). Its finalizer "
            "may need the other objects, so they stay; run this again once it has gone"
        )
    left += [found.id for found in others if not await _delete(session, found)]
    deleted = [found for found in (*instances, *others) if found.id not in left]
    if patience and (held := await _lingering(session, deleted, patience)):
        raise CommandError(f"{join_truncated(held)} is deleted, but a finalizer still holds it")
    return left


async def _delete(session: Session, found: LeftBehind) -> bool:
    """Delete the object that was shown. Return False if a Component has taken it back since."""
    client, shown = session.client, found.live["metadata"]

    async def attempt() -> bool:
        now = (await client.get(found.resource, found.id.key, metadata_only=True))["metadata"]
        if any(now.get(name) != shown.get(name) for name in ("uid", "labels")):
            return False
        version = now["resourceVersion"]
        await client.delete(found.resource, found.id.key, uid=now["uid"], resource_version=version)
        return True

    with contextlib.suppress(NotFound):
        return await retry_on_conflict(attempt)
    return True


async def _lingering(session: Session, deleted: list[LeftBehind], patience: float) -> list[Id]:
    """Wait until the objects have gone, and return those that have not."""

    async def exists(found: LeftBehind) -> bool:
        with contextlib.suppress(NotServed):  # its CRD was among them
            return bool(await session.client.find(found.resource, found.id.key, metadata_only=True))
        return False

    async def still_there() -> list[Id]:
        return [found.id for found in deleted if await exists(found)]

    if await still_there():
        async for _ in fates.ticks(patience):
            if not await still_there():
                break
    return await still_there()


async def _confirm(components: Components, shown: _Shown, uids: set[str], patience: float) -> None:
    """Have the service delete them, and wait until they have left the inventory."""
    obj = await components.again(shown.obj or {})
    if (status := read_status(obj)).revision != read_status(shown.obj or {}).revision:
        raise CommandError(f"Component {shown.key} has a new revision, so nothing is deleted")
    await components.change(
        obj, annotations=consent_to(uids, status), verb="prune", revision=status.revision
    )
    if not patience:
        return
    left = {fate.id for fate in shown.retained if fate.uid in uids}
    async for _ in fates.ticks(patience):
        obj = await components.again(obj)
        if not (left := left & await inventory_of(obj, components.session.client)):
            await components.change(obj, annotations={DELETE_DATA: None})
            return
    status = read_status(obj)
    raise CommandError(
        f"{join_truncated(sorted(left))} is not gone after {patience:g}s (--timeout). The "
        f"confirmation holds until the next revision of Component {key_of(obj)}, which is "
        f"{status.state}: {status.ready.message}"
    )
