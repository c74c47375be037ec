"""Show what deleting a Component would remove and what would stay, ask, and delete it."""

import argparse
import sys

from holdfast_cli import fates, flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import Key
from holdfast_common.kube.objects import Json, key_of, labels_of
from holdfast_component_reconciler.engine_facade import Fate, Removals
from holdfast_component_reconciler.facade import SET, consent_to, read_status
from holdfast_inspect.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_component(parser, ("text", "json"))
    parser.add_argument(
        "--data", action="store_true", help="also delete its data, and that of nested Components"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    flags.add_timeout(parser)


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)

    async def find(components: Components, removals: Removals) -> tuple[Json, list[Fate]]:
        obj = await components.get(arguments.name)
        return obj, await removals.of_deletion(obj, with_data=arguments.data)

    shown, objects = fates.look(arguments, find)
    fates.show(objects, arguments.output)
    key, lost = key_of(shown), [fate for fate in objects if fate.loses_data]
    if owner := labels_of(shown).get(SET):
        notice(
            f"it is a member of set/{owner}, which makes it again for as long as it generates it"
        )
    if not arguments.yes:
        data = f", and the data of {len(lost)} objects" if lost else ""
        ask(f"Delete Component {key}{data}?", refusal="nothing is deleted")

    async def delete(session: Session) -> int:
        components = await Components.of(session)
        obj = await _unchanged(components, shown)
        if arguments.data:
            await _confirm(components, objects)
        if "deletionTimestamp" not in (metadata := obj["metadata"]):
            await session.client.delete(
                components.resource, key, uid=metadata["uid"], resource_version=None
            )
        if patience:
            await fates.wait_until_gone(components, obj, patience)
        stream = sys.stderr if arguments.output == "json" else sys.stdout
        print(f"Component {key} is {'deleted' if patience else 'being deleted'}", file=stream)
        fates.tell_what_is_left(session, objects, stream)
        return 0

    return run_connected(arguments, delete)


async def _unchanged(components: Components, shown: Json) -> Json:
    obj = await components.session.client.find(components.resource, key_of(shown))
    if not obj or _version_of(obj) != _version_of(shown):
        raise CommandError(
            f"Component {key_of(shown)} is no longer as shown, so nothing is deleted"
        )
    return obj


def _version_of(obj: Json) -> object:
    return obj["metadata"]["uid"], obj["metadata"]["generation"], read_status(obj).revision


async def _confirm(components: Components, objects: list[Fate]) -> None:
    """Name to each Component the data that was shown. What appears later stays."""
    by_component: dict[Key, set[str]] = {}
    for fate in objects:
        if fate.loses_data:
            by_component.setdefault(fate.component, set()).add(fate.uid)
    client, resource = components.session.client, components.resource
    for key, uids in by_component.items():
        obj = await client.get(resource, key)
        status = read_status(obj)
        consent = consent_to(uids, status) | await components.signature("prune", status.revision)
        patch = {"metadata": {"annotations": consent}}
        await client.merge_patch(resource, key, patch, field_manager="holdfast")
