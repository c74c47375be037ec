"""Offering the names of Components when Tab is pressed."""

import argparse
import asyncio

from holdfast_cli.components import Components
from holdfast_cli.connecting import connected
from holdfast_cli.errors import CommandError
from holdfast_common import ConfigError, KubeError
from holdfast_common.kube.client import Selection
from holdfast_inspect.errors import InspectionError

#: How long to wait for the cluster. It is short, because the shell hangs meanwhile.
_PATIENCE = 3.0


def complete_with_names(argument: argparse.Action) -> None:
    argument.completer = _names  # type: ignore[attr-defined]  # where argcomplete looks


def _names(*, parsed_args: argparse.Namespace, **_: object) -> list[str]:
    try:
        return asyncio.run(_listed(parsed_args))
    except (CommandError, InspectionError, ConfigError, KubeError, TimeoutError):
        return []


async def _listed(arguments: argparse.Namespace) -> list[str]:
    async with asyncio.timeout(_PATIENCE), connected(arguments, attended=False) as session:
        components = await Components.of(session)
        selection = Selection(components.namespace, metadata_only=True)
        listed = session.client.items(components.resource, selection)
        return [obj["metadata"]["name"] async for obj in listed]
