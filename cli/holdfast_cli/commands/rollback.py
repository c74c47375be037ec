"""Hold a Component at an earlier revision, or release it, and wait until it is Ready."""

import argparse

from holdfast_cli import actions, flags
from holdfast_cli.components import Components, run_on_component
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_cli.terminal import printable
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.facade import (
    ROLLBACK_TO,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--to",
        type=flags.revision_number,
        metavar="N",
        help="a revision of `holdfast history`; by default the last Ready one before what runs",
    )
    which.add_argument("--release", action="store_true", help="follow the source again")
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)

    async def hold(components: Components, obj: Json) -> None:
        entry = await actions.rollback_target(components, obj, arguments.to)
        obj = await actions.hold(components, obj, entry)
        print(printable(f"Component {key_of(obj)}: going back to {entry}"))
        await follow(components, obj, Goal(revision=entry.revision, held=True), patience)

    async def release(components: Components, obj: Json) -> None:
        held = ROLLBACK_TO in annotations_of(obj)
        obj = await actions.release(components, obj)
        print(f"Component {key_of(obj)} {'released' if held else 'was not held'}")
        await follow(components, obj, Goal(latest=True), patience)

    return run_on_component(arguments, release if arguments.release else hold)
