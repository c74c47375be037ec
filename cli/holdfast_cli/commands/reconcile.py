"""Ask a Component's source now, try a failed revision again, and wait until it is Ready."""

import argparse
import functools

from holdfast_cli import actions, flags, sets
from holdfast_cli.components import Components, run_on_component
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_common.kube.objects import Json, key_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, or_set=True)
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)

    async def reconcile(components: Components, obj: Json) -> None:
        obj = await actions.reconcile(components, obj)
        print(f"Component {key_of(obj)}: reconcile requested")
        await follow(components, obj, Goal(latest=True), patience)

    return run_on_component(
        arguments, reconcile, functools.partial(sets.reconcile, patience=patience)
    )
