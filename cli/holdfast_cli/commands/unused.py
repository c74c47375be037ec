"""List the objects of a kind that nothing uses."""

import argparse
import json
from datetime import UTC, datetime

from holdfast_cli import flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import age, notice, table
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_inspect.session import Session
from holdfast_inspect.unused import caveat_of, find_unused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", metavar="KIND", help="such as secrets, cm, pvc, sa or sc")
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="in every namespace")
    flags.add_cluster_flags(parser, "by default the context's")


def run(arguments: argparse.Namespace) -> int:
    if arguments.all_namespaces and arguments.namespace:
        raise CommandError("pass -A or -n, not both", 2)

    async def show(session: Session) -> int:
        resource, unused, total, unseen = await find_unused(
            session, arguments.kind, everywhere=arguments.all_namespaces
        )
        if arguments.output == "json":
            rows = [{**key_of(obj)._asdict(), "note": caveat_of(obj)} for obj in unused]
            about = {"resource": resource.qualified_name, "unseen": unseen}
            print(json.dumps({**about, "unused": rows}, indent=2))
        else:
            _print_text(resource, unused, total)
        for gap in unseen:
            notice(f"not seen, so these may be in use: {gap}")
        return 1 if unseen else 0

    return run_connected(arguments, show)


def _print_text(resource: Resource, unused: list[Json], total: int) -> None:
    now, skipped = datetime.now(UTC), int(not resource.namespaced)
    rows = [
        (*key_of(obj), age(obj["metadata"]["creationTimestamp"], now), caveat_of(obj))
        for obj in unused
    ]
    if rows:
        print(
            table(("NAMESPACE", "NAME", "AGE", "NOTE")[skipped:], (row[skipped:] for row in rows))
        )
    caveat = ". A program that reads one through the API, or a custom kind, may still need it"
    notice(f"{len(unused)} of {total} {resource.qualified_name} unused{caveat * bool(unused)}")
