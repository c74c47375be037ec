"""Show what uses an object, through to the workloads."""

import argparse
import collections
import json
from collections.abc import Sequence

from rich.text import Text
from rich.tree import Tree

from holdfast_cli import flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.terminal import drawn, notice, one_line
from holdfast_common.kube.objects import Json
from holdfast_inspect.impact import Impact, impact_of, owned_by
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.kinds import find_object
from holdfast_inspect.session import Session
from holdfast_inspect.usage import Usage

_MOST_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_object(parser, ("text", "json"))


def run(arguments: argparse.Namespace) -> int:
    kind, name = flags.kind_and_name(arguments)

    async def show(session: Session) -> int:
        resource, obj = await find_object(session, kind, name)
        usage = Usage(await with_cluster_config(session))
        root = await impact_of(usage, resource, obj)
        if arguments.output == "json":
            print(json.dumps({**_as_json(root), "unseen": list(usage.unseen)}, indent=2))
        else:
            print(drawn(_grown(Tree(Text(one_line(_label(root)))), root)))
            if not root.used_by:
                print("Nothing that could be seen uses it." if usage.unseen else "Nothing uses it.")
        for gap in usage.unseen:
            notice(f"not seen: {gap}")
        return 1 if usage.unseen else 0

    return run_connected(arguments, show)


def _counted(branches: Sequence[Impact]) -> str:
    kinds = collections.Counter(branch.kind for branch in branches)
    return ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())


def _label(branch: Impact) -> str:
    notes = []
    if made := _counted(list(owned_by(branch))):
        notes.append(f"with {made}" if branch.uses else f"only through {made}")
    if branch.origin.component:
        notes.append(f"deployed by Component {branch.origin.component}")
    return f"{branch.kind} {branch.key}" + (f" ({'; '.join(notes)})" if notes else "")


def _grown(tree: Tree, branch: Impact) -> Tree:
    for referrer in branch.used_by[:_MOST_SHOWN]:
        _grown(tree.add(Text(one_line(_label(referrer)))), referrer)
    if rest := branch.used_by[_MOST_SHOWN:]:
        tree.add(Text(one_line(f"and {len(rest)} more, which -o json lists")))
    return tree


def _as_json(branch: Impact) -> Json:
    return {
        "kind": branch.kind,
        **branch.key._asdict(),
        "component": branch.origin.component or None,
        "usedBy": [_as_json(referrer) for referrer in branch.used_by],
        "owns": [_as_json(own) for own in branch.owns],
    }
