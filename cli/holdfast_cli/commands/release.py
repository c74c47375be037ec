"""Undo what a service has put on objects, for an uninstall. Without --yes, only list it."""

import argparse
import contextlib
import json

from holdfast_cli import flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import KubeError, NotFound, remove_finalizer
from holdfast_common.kube.client import Client
from holdfast_common.kube.discovery import State
from holdfast_common.kube.objects import Json, entry_of
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_component_reconciler.facade import INVENTORY_FINALIZER, OPERATOR
from holdfast_inspect import deployed, finalizers, kinds
from holdfast_inspect.finalizers import Removal
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.leases import Lease, find_leases
from holdfast_inspect.services import BIN, PROTECTION, RECONCILER, RULES
from holdfast_inspect.session import Session
from holdfast_inspect.snapshot import RuleSnapshot, take_snapshots
from holdfast_recycle_bin.facade import OWN_POLICY
from holdfast_registry_protection.facade import usable_finalizer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", choices=[*RULES, RECONCILER, BIN])
    parser.add_argument(
        "--finalizer", metavar="NAME", help="only this one, such as a removed rule's"
    )
    parser.add_argument("--kind", help="with a removed rule's --finalizer: search only this kind")
    parser.add_argument("--yes", action="store_true", help="do it")
    parser.add_argument(
        "--force", action="store_true", help="also let terminating objects go that may be in use"
    )
    flags.add_cluster_flags(parser, "only in this namespace; by default in all")


def run(arguments: argparse.Namespace) -> int:
    if arguments.kind and not arguments.finalizer:
        raise CommandError("--kind goes with --finalizer", 2)

    async def release(session: Session) -> int:
        # Only the installed settings tell a Lease that was renamed. The rules are not taken from
        # them, since anyone may write such a ConfigMap.
        for lease in await _leases(session, arguments.service):
            if lease.held:
                raise CommandError(
                    f"{arguments.service} is running: {lease.holder} holds the Lease {lease.key}. "
                    "Stop it first, or it would put its finalizers back."
                )
        removals, failures = await _plan(session, arguments)
        rows = []
        # Handle the terminating ones first, while the count of their referrers is fresh.
        _warn_of_data(removals)
        for removal in sorted(removals, key=lambda planned: not planned.entry.terminating):
            rows.append(await _handle(session, removal, arguments))
            if arguments.output == "text":
                print(_line(rows[-1]))
        if arguments.output == "json":
            print(json.dumps({"objects": rows, "failures": failures}, indent=2))
        else:
            print(*failures, _summary(rows, arguments.yes), sep="\n")
        return 1 if failures or any(row["result"] in ("left", "failed") for row in rows) else 0

    return run_connected(arguments, release)


def _warn_of_data(removals: list[Removal]) -> None:
    for removal in removals:
        if removal.loses_data:
            notice(f"this lets the data of {removal.resource.kind} {removal.entry.key} be deleted")


async def _leases(session: Session, service: str) -> list[Lease]:
    installed = await with_cluster_config(session)
    return [*await find_leases(session, service), *await find_leases(installed, service)]


async def _plan(session: Session, arguments: argparse.Namespace) -> tuple[list[Removal], list[str]]:
    if arguments.service == BIN:
        if arguments.finalizer:
            raise CommandError(f"{BIN} has one finalizer, so leave out --finalizer", 2)
        return await finalizers.from_bin(session)
    if arguments.service == RECONCILER:
        if arguments.finalizer not in (None, OPERATOR, INVENTORY_FINALIZER):
            raise CommandError(f"{arguments.finalizer} is not a finalizer of {RECONCILER}", 2)
        found, failures = await deployed.removals(session)
        return [
            removal for removal in found if arguments.finalizer in (None, removal.finalizer)
        ], failures
    snapshots, wanted = await take_snapshots(session, arguments.service), arguments.finalizer
    if wanted:
        snapshots = [snapshot for snapshot in snapshots if wanted in _finalizers(snapshot)]
        if not snapshots:
            return await _search(session, arguments)
    elif arguments.service == PROTECTION and PROTECTION not in session.configured:
        notice("without --config, the finalizers of the rules in your file stay")
    for snapshot in list(snapshots) if session.scope(arguments.service) else ():
        if (resource := snapshot.bound.protected) and not resource.namespaced:
            notice(f"{resource.qualified_name} is cluster-scoped, and stays unless you pass -n ''")
            snapshots.remove(snapshot)
    removals = [
        removal
        for snapshot in snapshots
        for removal in finalizers.from_snapshot(snapshot)
        if wanted in (None, removal.finalizer)
    ]
    failures = [problem for snapshot in snapshots for problem in _unseen(snapshot)]
    if arguments.service == PROTECTION and not wanted:
        more, unlisted = await finalizers.from_rule_objects(session, snapshots)
        return removals + more, failures + unlisted
    return removals, failures


def _finalizers(snapshot: RuleSnapshot) -> set[str | None]:
    rule = snapshot.bound.rule
    return {rule.finalizer, *(referrer.finalizer for referrer in rule.referrers)}


def _unseen(snapshot: RuleSnapshot) -> list[str]:
    """Say why some objects may still have a finalizer afterwards."""
    rule, locations = snapshot.bound.rule, snapshot.bound.resolution.locations
    carriers = [
        rule.protected,
        *(referrer.resource for referrer in rule.referrers if referrer.finalizer),
    ]
    unreadable = State.ELSEWHERE, State.FAILED
    return snapshot.failures + [
        locations[name].explanation for name in carriers if locations[name].state in unreadable
    ]


async def _search(
    session: Session, arguments: argparse.Namespace
) -> tuple[list[Removal], list[str]]:
    if arguments.service != PROTECTION:
        raise CommandError(f"{arguments.finalizer} is not a finalizer of {arguments.service}", 2)
    try:
        usable_finalizer(arguments.finalizer)
    except ValueError as error:
        raise CommandError(f"no rule can have had this finalizer: {error}", 2) from None
    resources, failures = await session.discovery.everything()
    if arguments.kind:
        resources, failures = await kinds.candidates(session, arguments.kind), []
    # Do not go by the verb patch: a terminating CRD stops announcing it, though it still works.
    writable = kinds.preferred([resource for resource in resources if "watch" in resource.verbs])
    notice(f"no configured rule has {arguments.finalizer}; make sure that it was one of Holdfast's")
    in_use = "its rule is gone, so nothing can tell whether it is in use"
    removals, unlisted = await finalizers.from_search(
        session.client, session.scope(arguments.service), arguments.finalizer, writable, in_use
    )
    return removals, failures + unlisted


async def _handle(session: Session, removal: Removal, arguments: argparse.Namespace) -> Json:
    left = "left", f"terminating, and {removal.in_use}; --force lets it go"
    if not arguments.yes:
        result, why = left if removal.dangerous and not arguments.force else ("planned", "")
    else:
        try:
            done = await _carry_out(session.client, removal, force=arguments.force)
            result, why = ("removed", "") if done else left
        except KubeError as error:
            result, why = "failed", str(error)
    return {
        "kind": removal.resource.kind,
        **removal.entry.key._asdict(),
        "finalizer": removal.finalizer,
        "result": result,
        "reason": why,
    }


def _line(row: Json) -> str:
    verb = {"planned": "would remove", "failed": "failed to remove"}.get(
        row["result"], row["result"]
    )
    where = "/".join(filter(None, (row["namespace"], row["name"])))
    reason = f": {row['reason']}" if row["reason"] else ""
    return f"{verb} {row['finalizer']} on {row['kind']} {where}{reason}"


def _summary(rows: list[Json], done: bool) -> str:
    if not rows:
        return "No object has such a finalizer."
    if done:
        return f"Removed {sum(row['result'] == 'removed' for row in rows)} of {len(rows)}."
    return "Nothing was changed. Add --yes to do it."


async def _carry_out(client: Client, removal: Removal, *, force: bool) -> bool:
    """Remove the finalizer, or return False if it has to stay. Raises KubeError."""
    resource, entry = removal.resource, removal.entry

    async def attempt() -> bool:
        if entry.terminating and removal.in_use and not force:
            return False
        if removal.patch:
            guard = {"resourceVersion": entry.resource_version}
            patch = removal.patch | {"metadata": removal.patch["metadata"] | guard}
            await client.merge_patch(resource, entry.key, patch, metadata_only=True)
        else:
            await remove_finalizer(client, resource, entry, removal.finalizer)
        return True

    async def read_again() -> None:
        nonlocal entry
        if removal.finalizer == OWN_POLICY:  # its patch was made for the volume as it was
            raise KubeError("it has changed meanwhile; run this again")
        entry = entry_of(await client.get(resource, entry.key, metadata_only=True), None)

    with contextlib.suppress(NotFound):
        return await retry_on_conflict(attempt, read_again)
    return True
