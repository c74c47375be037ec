"""List what the recycle bin holds, one row for each deletion."""

import argparse
import asyncio
import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from holdfast_cli import flags
from holdfast_cli.connecting import connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import age, notice, table
from holdfast_common.config.durations import parse_duration
from holdfast_common.kube.objects import Json
from holdfast_inspect import deleted
from holdfast_recycle_bin.facade import DOWN, Contents, DeletedObject, Deletion

_MOST_GAPS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "object", nargs="*", metavar="KIND[/NAME]", help="with a name, list what went with it"
    )
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="in every namespace")
    parser.add_argument("--since", metavar="DURATION", help="only the last 2h, for example")
    parser.add_argument(
        "--by", metavar="USER", default="", help="only if this is in the user's name"
    )
    flags.add_bin(parser)
    flags.add_cluster_flags(parser, "by default the context's, and what is cluster-scoped")


def run(arguments: argparse.Namespace) -> int:
    if arguments.all_namespaces and arguments.namespace:
        raise CommandError("pass -A or -n, not both", 2)
    typed, _, name = "/".join(arguments.object).partition("/")
    if "/" in name or (arguments.object and not typed):
        raise CommandError("name one KIND or KIND/NAME, such as secret/db", 2)
    try:
        earliest = time.time() - parse_duration(arguments.since) if arguments.since else 0
    except ValueError as error:
        raise CommandError(f"--since: {error}", 2) from None
    contents, found = asyncio.run(_find(arguments, typed, name))
    found = [d for d in found if d.began >= earliest and arguments.by in d.user]
    gaps = [gap for gap in contents.gaps if gap.until >= earliest]
    if arguments.output == "json":
        listed = [
            {"reason": gap.reason, "since": deleted.moment(gap.since)}
            | {"until": deleted.moment(gap.until), "message": deleted.gap_in_words(gap)}
            for gap in gaps
        ]
        damage = [text for _, text in contents.damage]
        answer = {"deletions": list(map(_as_json, found)), "gaps": listed, "damaged": damage}
        print(json.dumps(answer, indent=2))
        return int(bool(damage))
    _print_text(found, whole=bool(name))
    if not found:
        others = contents.deletions and not arguments.all_namespaces
        notice(f"no deletion is recorded{'; -A shows all namespaces' if others else ''}")
    # Those that may have cost records come last, so they are the ones that are shown.
    for gap in sorted(gaps, key=lambda gap: (gap.reason != DOWN, gap.until))[-_MOST_GAPS:]:
        notice(f"gap: {deleted.gap_in_words(gap)}")
    if len(gaps) > _MOST_GAPS:
        notice(f"-o json lists all {len(gaps)} gaps")
    for _, text in contents.damage:
        notice(text)
    return int(bool(contents.damage))


async def _find(
    arguments: argparse.Namespace, typed: str, name: str
) -> tuple[Contents, list[Deletion]]:
    async with connected(arguments, may_be_deleted=True) as session:
        contents = await deleted.open_bin(session, arguments.bin_namespace)
        kinds = await deleted.kinds_named(session, contents, typed) if typed else None
    namespace = "" if arguments.all_namespaces else session.default_namespace
    of_kind = deleted.chooser(kinds, name, namespace) if kinds else None

    def fits(obj: DeletedObject) -> bool:
        everywhere = not namespace or not (arguments.namespace or obj.record.namespace)
        here = everywhere or deleted.share_of_object(obj) == namespace
        return of_kind(obj) and (here or bool(name)) if of_kind else here

    return contents, [
        deletion for deletion in contents.deletions if any(map(fits, deletion.objects))
    ]


def _print_text(deletions: Sequence[Deletion], *, whole: bool) -> None:
    now = datetime.now(UTC)
    rows = [
        (
            deletion.id,
            deletion.root.record.namespace,
            _name_of(deletion.root),
            age(deleted.moment(deletion.began), now),
            deletion.user,
            deleted.kinds_taken_along(deletion),
        )
        for deletion in deletions
    ]
    if rows:
        print(table(("ID", "NAMESPACE", "OBJECT", "AGE", "BY", "WITH"), rows))
    for deletion in (d for d in deletions if whole and len(d.objects) > 1):
        members = sorted((obj.record.namespace, _name_of(obj)) for obj in deletion.objects[1:])
        print(
            f"\nThe deletion {deletion.id} took along:\n{table(('NAMESPACE', 'OBJECT'), members)}"
        )


def _name_of(obj: DeletedObject) -> str:
    return f"{obj.record.kind.lower()}/{obj.record.name}{'' if obj.last else ' (terminating)'}"


def _as_json(deletion: Deletion) -> Json:
    objects = [
        {"apiVersion": obj.record.api_version, "kind": obj.record.kind}
        | obj.record.key._asdict()
        | {"uid": obj.record.uid, "gone": obj.last is not None}
        for obj in deletion.objects
    ]
    about = {"id": deletion.id, "at": deleted.moment(deletion.began), "user": deletion.user}
    return about | {"object": objects[0], "takenAlong": objects[1:]}
