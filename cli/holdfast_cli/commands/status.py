"""Show the state of deployed Components and sets, and which revision each runs."""

import argparse
import asyncio
import dataclasses
import functools
import json
from datetime import UTC, datetime

from holdfast_cli import flags, sets
from holdfast_cli.completing import complete_with_names
from holdfast_cli.components import Components, set_name
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import age, notice, printable, table
from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Entry, Json, key_of
from holdfast_component_reconciler.facade import (
    CLAIMS,
    SET,
    left_behind,
    planned_changes,
    read_status,
)
from holdfast_inspect import leftovers
from holdfast_inspect.session import Session
from holdfast_inspect.sets import list_sets, set_status_of
from holdfast_inspect.status import status_of

_COLUMNS = {
    "NAMESPACE": "namespace",
    "NAME": "name",
    "CLUSTER": "cluster",
    "STATE": "state",
    "REASON": "reason",
    "REVISION": "revision",
    "SOURCE": "sourceRevision",
    "AGE": "age",
    "MESSAGE": "message",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    name = parser.add_argument(
        "name", nargs="?", metavar="NAME", help="only this Component, or set/NAME"
    )
    complete_with_names(name)
    parser.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every Component in the cluster"
    )
    parser.add_argument("-l", "--selector", default="", help="only Components with these labels")
    parser.add_argument(
        "-w", "--watch", action="store_true", help="go on, and print a row for each change"
    )
    flags.add_cluster_flags(parser, "the Components' namespace; by default the context's")


def run(arguments: argparse.Namespace) -> int:
    name, everywhere = arguments.name, arguments.all_namespaces
    if everywhere and (name is not None or arguments.namespace):
        raise CommandError("-A goes with neither a name nor -n", 2)

    if name is not None and arguments.selector:
        raise CommandError("-l does not go with a name", 2)
    try:
        Selector.parse(arguments.selector)
    except ValueError as error:
        raise CommandError(f"-l: {error}", 2) from None

    async def show(session: Session) -> int:
        components = await Components.of(session)
        namespace = None if everywhere else components.namespace
        selection = Selection(namespace, arguments.selector, page_size=100)
        if name is not None and (of_set := set_name(name)) is not None:
            obj = await components.sets.get(of_set)
            if arguments.watch:
                members = dataclasses.replace(selection, labels=f"{SET}={of_set}")
                await _watch(components, members, arguments.output)
            await sets.show_status(components, obj, arguments.output)
            return 0
        if arguments.watch:
            named = (
                "" if name is None else f"metadata.name={key_of(await components.get(name)).name}"
            )
            await _watch(components, dataclasses.replace(selection, fields=named), arguments.output)
        if name is not None:
            _show_one(session, await components.get(name), arguments.output)
            return 0
        listed = session.client.items(components.resource, selection)
        rows = [status_of(session, obj) async for obj in listed]
        found = await list_sets(session, components.set_resource, selection)
        set_rows = [set_status_of(session, obj) for obj in found]
        # Claims are what costs money. A search of every kind is left to `doctor`.
        left = [] if arguments.selector else await left_behind(session.client, [CLAIMS], namespace)
        if arguments.output == "json":
            claims = [
                {**behind.id._asdict(), "component": str(behind.component)} for behind in left
            ]
            print(
                json.dumps({"components": rows, "sets": set_rows, "leftBehind": claims}, indent=2)
            )
            return 0
        if set_rows:
            print(sets.sets_table(set_rows, with_namespace=everywhere), end="\n\n")
        if rows:
            print(_table(rows, with_namespace=everywhere))
        else:
            such = "such " * bool(arguments.selector)
            notice(f"there is no {such}Component in {namespace or 'any namespace'}")
        for key, text in leftovers.in_words(left, session.command):
            print(printable(f"Component {key} {text}"))
        return 0

    return run_connected(arguments, show)


async def _watch(components: Components, selection: Selection, output: str) -> None:
    """Print all rows, and then each that changes, until the command is interrupted."""
    session, everywhere = components.session, selection.namespace is None
    informer = Informer(
        session.client, components.resource, functools.partial(status_of, session), selection
    )

    def show(rows: list[Json], *, first: bool) -> None:
        if output == "json":
            print("".join(f"{json.dumps(row)}\n" for row in rows), end="", flush=True)
        else:
            lines = _table(rows, with_namespace=everywhere, with_cluster=True).splitlines()
            print(*lines[not first :], sep="\n", flush=True)

    def changed(old: Entry[Json] | None, new: Entry[Json] | None) -> None:
        if new and (not old or old.fields != new.fields):
            show([new.fields], first=False)
        elif old and not new:
            show([old.fields | {"state": "Gone", "reason": "", "message": ""}], first=False)

    # An informer only retries, so this read is what reports a missing right.
    await session.client.current_version(components.resource, selection.namespace)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(informer.run())
        await informer.synced.wait()
        show([entry.fields for entry in sorted(informer.cache, key=lambda e: e.key)], first=True)
        informer.on_change.append(changed)


def _show_one(session: Session, obj: Json, output: str) -> None:
    row, plan = status_of(session, obj), read_status(obj).plan
    if output == "json":
        print(json.dumps(row, indent=2))
        return
    print(_table([row], with_namespace=False))
    if more := [*(planned_changes(plan) if plan else ()), *row["next"]]:
        print(printable("\n".join(["", *more])))


def _table(rows: list[Json], *, with_namespace: bool, with_cluster: bool = False) -> str:
    """Lay out the rows. The column CLUSTER is left out while all are for this cluster."""
    headers, now = list(_COLUMNS)[not with_namespace :], datetime.now(UTC)
    if not (with_cluster or any(row["cluster"] for row in rows)):
        headers.remove("CLUSTER")

    def cells(row: Json) -> list[object]:
        outdated = "" if row["current"] else "(its latest change has not been seen yet) "
        row = row | {"age": age(row["createdAt"], now), "message": outdated + row["message"]}
        return [row[_COLUMNS[header]] for header in headers]

    return table(headers, map(cells, rows))
