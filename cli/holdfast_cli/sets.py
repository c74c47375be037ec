"""What the subcommands do when they are given `set/NAME`."""

import asyncio
import contextlib
import json
import time
from datetime import UTC, datetime

from rich.text import Text
from rich.tree import Tree

from holdfast_cli import actions
from holdfast_cli.components import Components
from holdfast_cli.errors import CommandError
from holdfast_cli.following import UNSEEN
from holdfast_cli.outcomes import ERROR_GRACE
from holdfast_cli.terminal import age, drawn, one_line, plain_console, printable, table
from holdfast_common.kube.objects import Json, key_of
from holdfast_inspect.sets import members_of, set_status_of

_EVERY = 0.25
_MEMBER_COLUMNS = {
    "WAVE": "wave",
    "MEMBER": "name",
    "CLUSTER": "cluster",
    "STATE": "state",
    "REASON": "reason",
    "SET REVISION": "setRevision",
    "SOURCE": "sourceRevision",
    "MESSAGE": "message",
}


def sets_table(rows: list[Json], *, with_namespace: bool) -> str:
    headers = "NAMESPACE", "SET", "STATE", "REASON", "REVISION", "WAVE", "READY", "AGE", "MESSAGE"

    def cells(row: Json) -> list[object]:
        outdated = "" if row["current"] else "(its latest change has not been seen yet) "
        return [
            *(row[name] for name in ("namespace", "name", "state", "reason", "revision")),
            row["wave"] and f"{row['wave']}/{len(row['waves'])}",
            f"{row['ready']}/{row['members']}",
            age(row["createdAt"], datetime.now(UTC)),
            outdated + row["message"],
        ][not with_namespace :]

    return table(headers[not with_namespace :], map(cells, rows))


async def _with_members(components: Components, obj: Json) -> tuple[Json, list[Json]]:
    session = components.session
    return set_status_of(session, obj), await members_of(session, components.resource, obj)


async def show_status(components: Components, obj: Json, output: str) -> None:
    row, members = await _with_members(components, obj)
    if output == "json":
        print(json.dumps(row | {"components": members}, indent=2))
        return
    print(sets_table([row], with_namespace=False))
    has_clusters = any(member["cluster"] for member in members)
    headers = [header for header in _MEMBER_COLUMNS if header != "CLUSTER" or has_clusters]
    if members:
        print(f"\n{table(headers, ([m[_MEMBER_COLUMNS[h]] for h in headers] for m in members))}")
    if row["next"]:
        print(printable("\n".join(["", *row["next"]])))


async def show_tree(components: Components, obj: Json, output: str) -> None:
    if output == "json":
        await show_status(components, obj, output)
        return
    row, members = await _with_members(components, obj)
    tree = Tree(Text(one_line(f"ComponentSet {key_of(obj)}: {_state(row)}")))
    branches = {
        at: tree.add(
            f"wave {at}: {wave['ready']} of {wave['members']} Ready at revision {row['revision']}"
        )
        for at, wave in enumerate(row["waves"], 1)
    }
    for member in members:
        wave = member["wave"] if member["wave"] in branches else -member["removal"]
        if wave not in branches:
            branches[wave] = tree.add("no longer generated" if wave else "in no wave yet")
        why = "" if member["state"] == "Ready" else f": {member['message']}"
        label = f"Component {member['name']}, revision {member['setRevision']}: {_state(member)}"
        branches[wave].add(Text(one_line(label + why)))
    print(drawn(tree))


def _state(row: Json) -> str:
    return f"{row['state']} ({row['reason']})" if row["state"] else "not seen yet"


async def suspend(components: Components, obj: Json, patience: float) -> None:
    done = "was suspended already" if obj["spec"].get("suspend") else "suspended"
    obj = await actions.suspend(components.sets, obj)
    print(f"ComponentSet {key_of(obj)} {done}")
    if patience:
        await follow(components, obj, patience, goal="Suspended")


async def resume(components: Components, obj: Json, patience: float) -> None:
    done = "resumed" if obj["spec"].get("suspend") else "was not suspended"
    obj = await actions.resume(components.sets, obj)
    print(f"ComponentSet {key_of(obj)} {done}")
    if patience:
        await follow(components, obj, patience)


async def reconcile(components: Components, obj: Json, patience: float) -> None:
    obj = await actions.reconcile(components.sets, obj)
    print(f"ComponentSet {key_of(obj)}: reconcile requested")
    if patience:
        await follow(components, obj, patience)


async def follow(components: Components, obj: Json, patience: float, goal: str = "Ready") -> None:
    """Show a set's progress, and raise CommandError unless its reason comes to be `goal`."""
    console, told = plain_console(), UNSEEN
    problem, undecided_at = f"is not {goal} after {patience:g}s (--timeout)", time.monotonic()
    row = set_status_of(components.session, obj)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while not (row["current"] and row["reason"] == goal):
                if row["current"] and told != (line := f"{row['state']}: {row['message']}"):
                    console.print(printable(told := line))
                is_stopped = row["state"] in ("Error", "Pending") and row["reason"] != "Retrying"
                if not (row["current"] and is_stopped):
                    undecided_at = time.monotonic()
                elif time.monotonic() - undecided_at >= min(ERROR_GRACE, patience):
                    problem = "has stopped"
                    break
                await asyncio.sleep(_EVERY)
                row = set_status_of(components.session, await components.sets.again(obj))
            else:
                console.print(
                    printable("\n".join([f"{row['state']}: {row['message']}", *row["next"]]))
                )
                return
    raise CommandError("\n  ".join([f"ComponentSet {key_of(obj)} {problem}: {told}", *row["next"]]))
