"""Bring back a deleted object with all that it took along, or take back a held deletion."""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Sequence

from holdfast_cli import flags, restoring
from holdfast_cli.asking import ask
from holdfast_cli.connecting import connected
from holdfast_cli.terminal import notice, one_line, table
from holdfast_inspect.deleted import moment
from holdfast_inspect.restoring import Question, Restoration, plan_restore
from holdfast_recycle_bin.facade import ALREADY_BACK, Action, Step

#: A longer plan counts the plain objects in namespaces, and lists only the others.
_MOST_LISTED = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("object", nargs="+", metavar="KIND/NAME", help="one or several")
    parser.add_argument("--dry-run", action="store_true", help="only show the plan")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument(
        "--id",
        action="append",
        default=[],
        help="the deletion to undo, by default the newest; may be repeated",
    )
    parser.add_argument(
        "--with-status", action="store_true", help="also give custom resources their old status"
    )
    flags.add_timeout(parser)
    flags.add_bin(parser)
    flags.add_cluster_flags(parser, "the object's namespace; by default the context's")


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)
    waiting = 0.0 if arguments.dry_run else patience
    question = Question(_objects(arguments), arguments.bin_namespace, arguments.id, waiting)
    plan = asyncio.run(_plan(arguments, question))
    steps, as_text = [*(held.step for held in plan.held), *plan.steps], arguments.output == "text"
    if as_text:
        _print_plan(plan)
    for warning in (*plan.warnings, *(f"this may not be all: {doubt}" for doubt in plan.doubts)):
        notice(warning)
    due = [step for step in steps if step.is_restored]
    if due and not arguments.dry_run:
        if not arguments.yes:
            ask(f"Restore {_objects_in_words(len(due))}?", refusal="nothing was restored")
        steps = asyncio.run(_carry_out(arguments, plan, patience))
    if not as_text:
        print(json.dumps(_as_json(plan, steps, arguments.dry_run), indent=2))
    elif not arguments.dry_run:
        _print_outcome(steps, {step.uid: step for step in plan.steps})
    return 0 if due and not any(step.has_failed for step in steps) else 1


def _objects(arguments: argparse.Namespace) -> list[tuple[str, str]]:
    if not any("/" in word for word in arguments.object):
        return [flags.kind_and_name(arguments)]
    given = dict.fromkeys(arguments.object)
    return [flags.kind_and_name(argparse.Namespace(object=[word])) for word in given]


async def _plan(arguments: argparse.Namespace, question: Question) -> Restoration:
    async with connected(arguments, may_be_deleted=True) as session:
        return await plan_restore(session, question)


async def _carry_out(
    arguments: argparse.Namespace, plan: Restoration, patience: float
) -> list[Step]:
    async with connected(arguments, may_be_deleted=True) as session:
        return await restoring.restore(session, plan, patience, with_status=arguments.with_status)


def _print_plan(plan: Restoration) -> None:
    for held in plan.held:
        print(
            one_line(
                f"{held.step.label} is only held by a rule. It is replaced by a copy of itself."
            )
        )
    for deletion in plan.deletions:
        by = f" by {deletion.user}" if deletion.user else ""
        source = f"The recycle bin in {plan.bin_namespace} has {deletion.root.label}"
        print(one_line(f"{source}, deleted at {moment(deletion.began)}{by}."))
    plain = [s for s in plan.steps if s.is_restored and s.key.namespace and not s.volume_name]
    counted = {step.uid for step in plain} if len(plan.steps) > _MOST_LISTED else set()
    rows = [
        (
            step.action.value,
            step.label,
            step.note or (step.volume_name and f"on {step.volume_name}"),
        )
        for step in plan.steps
        if step.uid not in counted
    ]
    groups = Counter((s.action.value, s.resource.kind, s.key.namespace) for s in plain if counted)
    rows += (
        (action, f"{count} of {kind} in {home}", "")
        for (action, kind, home), count in groups.items()
    )
    if rows:
        print(table(("ACTION", "OBJECT", "NOTE"), rows))


def _print_outcome(steps: Sequence[Step], planned: dict[str, Step]) -> None:
    restored = [step for step in steps if step.is_restored]
    bound = (f"{step.label} is bound to its old volume." for step in restored if step.volume_name)
    before = sum(step.note == ALREADY_BACK for step in restored)
    earlier = [f"An earlier run has restored {before}."] if before else []
    summary = f"Restored {_objects_in_words(len(restored) - before)}."
    print(one_line(" ".join([summary, *earlier, *bound])))
    for step in steps:
        if step.has_failed:
            print(one_line(f"{step.label} is not restored: {step.note}"))
        elif step.note not in ("", ALREADY_BACK) and step != planned.get(step.uid):
            print(one_line(f"{step.label}: {step.note}"))
    if any(step.action is Action.BLOCKED for step in steps):
        print("Once that is mended, run this again. It goes on where it has stopped.")


def _as_json(plan: Restoration, steps: Sequence[Step], dry_run: bool) -> dict[str, object]:
    objects = [
        {"apiVersion": step.resource.api_version, "kind": step.resource.kind}
        | step.key._asdict()
        | {"action": step.action.value, "note": step.note, "volume": step.volume_name}
        for step in steps
    ]
    return {"dryRun": dry_run, "objects": objects, "warnings": plan.warnings, "gaps": plan.doubts}


def _objects_in_words(count: int) -> str:
    return f"{count} object{'s' * (count != 1)}"
