"""Stop deploying and repairing a Component. Its objects go on running."""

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

    async def suspend(components: Components, obj: Json) -> None:
        done = "was suspended already" if obj["spec"].get("suspend") else "suspended"
        obj = await actions.suspend(components, obj)
        print(f"Component {key_of(obj)} {done}")
        await follow(components, obj, Goal(suspended=True), patience)

    return run_on_component(arguments, suspend, functools.partial(sets.suspend, patience=patience))
