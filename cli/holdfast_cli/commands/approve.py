"""Show what a Component's waiting revision would change, approve it, and wait until it is Ready."""

import argparse
import asyncio
import contextlib

from holdfast_cli import actions, flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_cli.preview import Preview
from holdfast_cli.terminal import notice, printable
from holdfast_common import KubeError
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.facade import (
    ComponentError,
    NoCluster,
    PendingPlan,
    Retriable,
    counts_of,
    planned_changes,
)
from holdfast_inspect.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser)
    parser.add_argument(
        "--revision",
        type=flags.revision_number,
        metavar="N",
        help="refuse unless this is the revision that waits",
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)
    shown, plan = asyncio.run(_show(arguments))
    if not arguments.yes:
        agreeing = f"--revision {plan.revision} --yes"
        ask(f"Approve revision {plan.revision}?", refusal="nothing is approved", agreeing=agreeing)

    async def approve(session: Session) -> int:
        components = await Components.of(session)
        obj = await components.again(shown)
        obj = await actions.approve(components, obj, plan.revision, actions.fingerprint_of(plan))
        print(f"Component {key_of(obj)}: revision {plan.revision} approved")
        await follow(components, obj, Goal(revision=plan.revision), patience)
        return 0

    return run_connected(arguments, approve)


async def _show(arguments: argparse.Namespace) -> tuple[Json, PendingPlan]:
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, None)
        try:
            session, _ = await preview.connect()
        except NoCluster as error:
            raise CommandError(str(error), 2) from None
        obj = await (await Components.of(session)).get(arguments.name)
        plan = actions.waiting_plan(session, obj, arguments.revision)
        try:
            await preview.follow_installation()
            changes, notes = await preview.previewer.diff_plan(obj, plan.revision)
            lines = [*(f"# {note}" for note in notes), *(line for c in changes for line in c.lines)]
        except (ComponentError, Retriable, KubeError) as error:
            notice(f"there is no diff, only the list in status.plan: {error}")
            lines = planned_changes(plan)
    title = f"## Component {key_of(obj)}, revision {plan.revision}: {counts_of(plan)}"
    print(printable("\n".join([title, *(lines or ["# no object differs from it now"])])))
    return obj, plan
