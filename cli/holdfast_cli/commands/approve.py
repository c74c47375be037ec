"""Show what a Component's waiting revision would change, approve it, and wait until it is Ready."""

import argparse
import asyncio
import contextlib

from holdfast_cli import flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components, require_active
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_cli.preview import Preview
from holdfast_cli.terminal import notice, printable
from holdfast_common import KubeError
from holdfast_common.kube.objects import Json, annotations_of, key_of
from holdfast_component_reconciler.facade import (
    APPROVE,
    ROLLBACK_TO,
    ComponentError,
    NoCluster,
    PendingPlan,
    Retriable,
    counts_of,
    planned_changes,
    read_status,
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
        now = _waiting_plan(session, obj, plan.revision)
        if (now.digest, _data_in(now)) != (plan.digest, _data_in(plan)):
            raise CommandError(f"revision {plan.revision} is no longer what was shown")
        obj = await components.change(
            obj, annotations={APPROVE: str(plan.revision)}, verb="approve"
        )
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
        plan = _waiting_plan(session, obj, arguments.revision)
        try:
            await preview.follow_installation()
            lines = await preview.previewer.diff_plan(obj, plan.revision)
        except (ComponentError, Retriable, KubeError) as error:
            notice(f"there is no diff, only the list in status.plan: {error}")
            lines = planned_changes(plan)
    title = f"## Component {key_of(obj)}, revision {plan.revision}: {counts_of(plan)}"
    print(printable("\n".join([title, *(lines or ["# no object differs from it now"])])))
    return obj, plan


def _data_in(plan: PendingPlan) -> set[str]:
    return {change.uid for change in plan.objects if change.uid}


def _waiting_plan(session: Session, obj: Json, number: int | None) -> PendingPlan:
    require_active(session, obj)
    status, key = read_status(obj), key_of(obj)
    if ROLLBACK_TO in annotations_of(obj):
        release = f"{session.command('rollback', key)} --release"
        raise CommandError(f"Component {key} is held by {ROLLBACK_TO}; first run: {release}")
    if not (plan := status.plan):
        state = f"; it is {status.state}: {status.ready.message}" if status.state else ""
        raise CommandError(f"Component {key} has no revision that awaits approval{state}")
    if number not in (None, plan.revision):
        raise CommandError(
            f"revision {plan.revision} awaits approval, not {number}, so nothing is approved; "
            f"to see it, run: {session.command('approve', key)}"
        )
    return plan
