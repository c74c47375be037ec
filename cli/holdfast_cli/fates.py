"""Showing what would become of objects, for `holdfast prune` and `delete`."""

import argparse
import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TextIO, TypeVar

from holdfast_cli.components import Components
from holdfast_cli.connecting import connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import table
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.engine_facade import Fate, Removals
from holdfast_component_reconciler.facade import ComponentError, Retriable, read_status
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.previews import removals_in
from holdfast_inspect.session import Session

_ACTIONS = {"prune": "delete", "retain": "retain", "orphan": "keep"}
_EVERY = 0.25

T = TypeVar("T")


def look(arguments: argparse.Namespace, work: Callable[[Components, Removals], Awaitable[T]]) -> T:
    """Run the part of a command that only reads, before its question."""

    async def run() -> T:
        async with connected(arguments) as session:
            session = await with_cluster_config(session)
            components = await Components.of(session)
            try:
                async with removals_in(session) as removals:
                    return await work(components, removals)
            except (ComponentError, Retriable) as error:
                raise CommandError(f"nothing is deleted, since this is unknown: {error}") from None

    return asyncio.run(run())


def show(fates: Sequence[Fate], output: str) -> None:
    if output == "json":
        rows = [
            {
                **fate.id._asdict(),
                "uid": fate.uid,
                "component": str(fate.component),
                "action": _ACTIONS[fate.verb],
                "losesData": fate.loses_data,
                "note": fate.note,
            }
            for fate in fates
        ]
        print(json.dumps({"objects": rows}, indent=2))
    elif fates:
        cells = ((_ACTIONS[fate.verb], fate.id, fate.note) for fate in fates)
        print(table(("ACTION", "OBJECT", "NOTE"), cells))


async def ticks(patience: float) -> AsyncIterator[None]:
    """Yield at once, and then a few times a second until the time is up."""
    until = asyncio.get_running_loop().time() + patience
    yield
    while asyncio.get_running_loop().time() < until:
        await asyncio.sleep(_EVERY)
        yield


async def wait_until_gone(components: Components, obj: Json, patience: float) -> None:
    session, key, message = components.session, key_of(obj), ""
    async for _ in ticks(patience):
        live = await session.client.find(components.resource, key)
        if not live or live["metadata"]["uid"] != obj["metadata"]["uid"]:
            return
        message = read_status(live).ready.message
    raise CommandError(
        f"Component {key} is not gone after {patience:g}s (--timeout): {message}\n"
        f"  for more, run: {session.why_command(components.resource, key)}"
    )


def tell_what_is_left(session: Session, fates: Sequence[Fate], stream: TextIO) -> None:
    for owner in sorted({fate.component for fate in fates if fate.verb == "retain"}):
        print(f"To delete what {owner} leaves, run: {session.command('prune', owner)}", file=stream)
