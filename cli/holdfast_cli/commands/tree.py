"""Show a Component's objects with their health, and the workloads and Pods that they own."""

import argparse
import functools
import json

import msgspec
from rich.text import Text
from rich.tree import Tree

from holdfast_cli import flags, sets
from holdfast_cli.components import Components, run_on_component
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import drawn, notice, one_line
from holdfast_common import Key
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.engine_facade import Branch, objects_of
from holdfast_component_reconciler.facade import ComponentError, read_status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, ("text", "json"), or_set=True)


def run(arguments: argparse.Namespace) -> int:
    async def show(components: Components, obj: Json) -> None:
        status, key = read_status(obj), key_of(obj)
        try:
            branches, gaps = await objects_of(obj, components.session.client)
        except ComponentError as error:
            raise CommandError(f"Component {key}: {error}") from None
        if arguments.output == "json":
            about = {**key._asdict(), "state": status.state, "reason": status.ready.reason}
            print(json.dumps(about | {"objects": msgspec.to_builtins(branches)}, indent=2))
        else:
            state = f"{status.state} ({status.ready.reason})" if status.state else "not seen yet"
            print(drawn(_grown(Tree(Text(one_line(f"Component {key}: {state}"))), branches)))
        for gap in gaps:
            notice(gap)

    return run_on_component(
        arguments, show, functools.partial(sets.show_tree, output=arguments.output)
    )


def _grown(tree: Tree, branches: list[Branch]) -> Tree:
    for branch in branches:
        why = f" ({branch.message})" if branch.message else ""
        label = f"{branch.kind} {Key(branch.namespace, branch.name)}: {branch.health}{why}"
        _grown(tree.add(Text(one_line(label))), branch.owns)
    return tree
