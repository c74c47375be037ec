"""Show the state of deployed Components, and which revision each runs."""

import argparse
import json
from datetime import UTC, datetime

from holdfast_cli import flags
from holdfast_cli.completing import complete_with_names
from holdfast_cli.components import Components
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import age, notice, printable, table
from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import (
    CLAIMS,
    left_behind,
    planned_changes,
    read_status,
)
from holdfast_inspect import leftovers
from holdfast_inspect.session import Session
from holdfast_inspect.status import status_of

_COLUMNS = {
    "NAMESPACE": "namespace",
    "NAME": "name",
    "STATE": "state",
    "REASON": "reason",
    "REVISION": "revision",
    "SOURCE": "sourceRevision",
    "AGE": "age",
    "MESSAGE": "message",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    name = parser.add_argument("name", nargs="?", metavar="NAME", help="only this Component")
    complete_with_names(name)
    parser.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every Component in the cluster"
    )
    flags.add_cluster_flags(parser, "the Components' namespace; by default the context's")


def run(arguments: argparse.Namespace) -> int:
    name, everywhere = arguments.name, arguments.all_namespaces
    if everywhere and (name is not None or arguments.namespace):
        raise CommandError("-A goes with neither a name nor -n", 2)

    async def show(session: Session) -> int:
        components = await Components.of(session)
        if name is not None:
            _show_one(session, await components.get(name), arguments.output)
            return 0
        selection = Selection(None if everywhere else components.namespace, page_size=100)
        listed = session.client.items(components.resource, selection)
        rows = [status_of(session, obj) async for obj in listed]
        # Claims are what costs money. A search of every kind is left to `doctor`.
        left = await left_behind(session.client, [CLAIMS], selection.namespace)
        if arguments.output == "json":
            claims = [
                {**behind.id._asdict(), "component": str(behind.component)} for behind in left
            ]
            print(json.dumps({"components": rows, "leftBehind": claims}, indent=2))
            return 0
        if rows:
            print(_table(rows, with_namespace=everywhere))
        else:
            notice(f"there is no Component in {selection.namespace or 'any namespace'}")
        for key, text in leftovers.in_words(left, session.command):
            print(printable(f"Component {key} {text}"))
        return 0

    return run_connected(arguments, show)


def _show_one(session: Session, obj: Json, output: str) -> None:
    row, plan = status_of(session, obj), read_status(obj).plan
    if output == "json":
        print(json.dumps(row, indent=2))
        return
    print(_table([row], with_namespace=False))
    if more := [*(planned_changes(plan) if plan else ()), *row["next"]]:
        print(printable("\n".join(["", *more])))


def _table(rows: list[Json], *, with_namespace: bool) -> str:
    headers, now = list(_COLUMNS)[not with_namespace :], datetime.now(UTC)

    def cells(row: Json) -> list[object]:
        outdated = "" if row["current"] else "(its latest change has not been seen yet) "
        row = row | {"age": age(row["createdAt"], now), "message": outdated + row["message"]}
        return [row[_COLUMNS[header]] for header in headers]

    return table(headers, map(cells, rows))
