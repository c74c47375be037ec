"""Show the revisions that a Component or set has run, newest first, and who has done what."""

import argparse
import json
from datetime import UTC, datetime

from holdfast_cli import flags
from holdfast_cli.components import Components, run_on_component
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import age, notice, printable, table
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.facade import HistoryEntry, next_steps, read_status
from holdfast_inspect.older_crd import OLDER_CRD
from holdfast_inspect.sets import set_history_of
from holdfast_inspect.status import actions_of, history_of

_HEADERS = "REVISION", "RESULT", "SOURCE", "CONTENT", "AGE", "AUTHOR", "SUBJECT", "NOTE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, ("text", "json"), or_set=True)


def run(arguments: argparse.Namespace) -> int:
    async def show(components: Components, obj: Json) -> None:
        status, key = read_status(obj), key_of(obj)
        if not status.history and await components.have_older_crd():
            raise CommandError(f"Component {key} has no history: {OLDER_CRD}")
        running = status.stored_revision.number if status.stored_revision else None
        if arguments.output == "json":
            print(json.dumps({"history": history_of(obj), "actions": actions_of(obj)}, indent=2))
            return
        if status.history:
            print(table(_HEADERS, (_row(entry, running) for entry in status.history)))
        else:
            notice(f"Component {key} has no revision in its history yet")
        _print_actions(obj)
        if steps := next_steps(obj, lambda verb: components.session.command(verb, key)):
            print(printable("\n".join(["", *steps])))

    async def show_set(_: Components, obj: Json) -> None:
        records = set_history_of(obj)
        if arguments.output == "json":
            print(json.dumps({"history": records, "actions": actions_of(obj)}, indent=2))
            return
        rows = (
            [
                r["revision"],
                r["result"],
                r["sourceRevision"],
                age(r["startedAt"], datetime.now(UTC)),
                r["cause"],
            ]
            for r in records
        )
        print(table(("REVISION", "RESULT", "SOURCE", "AGE", "NOTE"), rows))
        _print_actions(obj)

    return run_on_component(arguments, show, show_set)


def _print_actions(obj: Json) -> None:
    if actions := actions_of(obj):
        rows = ([age(action["at"], datetime.now(UTC)), action["text"]] for action in actions)
        print(f"\n{table(('AGE', 'ACTION'), rows)}")


def _row(entry: HistoryEntry, running: int | None) -> list[object]:
    notes = "running" if entry.revision == running else "", entry.cause
    return [
        entry.revision,
        entry.result or "Processing",
        entry.source_revision,
        entry.digest.removeprefix("sha256:")[:12],
        age(entry.applied_at, datetime.now(UTC)),
        entry.author,
        entry.subject,
        "; ".join(filter(None, notes)),
    ]
