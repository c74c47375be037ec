"""Hold a Component at an earlier revision, or release it, and wait until it is Ready."""

import argparse

from holdfast_cli import flags
from holdfast_cli.components import Components, new_request, require_active, run_on_component
from holdfast_cli.errors import CommandError
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_cli.terminal import printable
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.facade import (
    FAILED,
    READY,
    ROLLBACK_TO,
    HistoryEntry,
    Status,
    read_status,
)
from holdfast_inspect.older_crd import OLDER_CRD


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
        require_active(components.session, obj)
        status, key = read_status(obj), key_of(obj)
        if not status.history and await components.have_older_crd():
            raise CommandError(f"Component {key} cannot be rolled back: {OLDER_CRD}")
        if not (entry := status.in_history(arguments.to) if arguments.to else previous(status)):
            lacks = (
                f"revision {arguments.to}"
                if arguments.to
                else "earlier revision that was Ready and differs from what runs"
            )
            history = components.session.command("history", key)
            raise CommandError(f"Component {key} has no {lacks}; see: {history}")
        annotations = {ROLLBACK_TO: str(entry.revision)}
        if (last := status.rollback) and (last.revision, last.result) == (entry.revision, FAILED):
            # A rollback that has failed is run again only on a new request.
            annotations |= new_request()
        obj = await components.change(obj, annotations=annotations, verb="rollback")
        print(printable(f"Component {key}: going back to {entry}"))
        await follow(components, obj, Goal(revision=entry.revision, held=True), patience)

    async def release(components: Components, obj: Json) -> None:
        require_active(components.session, obj)
        held = ROLLBACK_TO in annotations_of(obj)
        obj = await components.change(obj, annotations={ROLLBACK_TO: None}, verb="release")
        print(f"Component {key_of(obj)} {'released' if held else 'was not held'}")
        await follow(components, obj, Goal(latest=True), patience)

    return run_on_component(arguments, release if arguments.release else hold)


def previous(status: Status) -> HistoryEntry | None:
    """Find the last Ready revision before the running one whose content differs from it.

    Several numbers may share a content, and going back to one of those would change nothing.
    """
    if not (running := status.stored_revision):
        return None
    older = (
        entry
        for entry in status.history
        if entry.revision < running.number and entry.result == READY
    )
    return next((entry for entry in older if entry.digest != running.digest), None)
