"""Wait until a Component is Ready, and exit 1 if it fails or needs someone to act."""

import argparse
import functools

from holdfast_cli import flags, sets
from holdfast_cli.components import Components, require_alive, run_on_component
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_common.kube.objects import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, or_set=True)
    flags.add_timeout(parser, "0 looks once")


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)

    async def wait(components: Components, obj: Json) -> None:
        require_alive(obj)
        await follow(components, obj, Goal(), patience, changed=False)

    return run_on_component(arguments, wait, functools.partial(sets.follow, patience=patience))
