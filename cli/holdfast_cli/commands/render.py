"""Print the manifests of a deployed Component, as component-reconciler renders them."""

import argparse
import asyncio
import contextlib

from holdfast_cli import flags
from holdfast_cli.completing import complete_with_names
from holdfast_cli.errors import CommandError
from holdfast_cli.preview import Preview, add_file_flags
from holdfast_cli.terminal import notice
from holdfast_common import KubeError
from holdfast_common.kube.objects import key_of
from holdfast_component_reconciler.facade import ComponentError, Retriable, as_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a Component in the cluster, or set/NAME for a set's members"
    complete_with_names(parser.add_argument("name", nargs="*", metavar="NAME", help=about))
    add_file_flags(parser)
    flags.add_cluster_flags(
        parser, "for objects in the files that name none; by default 'default'", ()
    )


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.name) == bool(arguments.filename):
        raise CommandError("pass either names or -f", 2)
    try:
        return asyncio.run(_render(arguments))
    except ComponentError as error:
        raise CommandError(str(error)) from None


async def _render(arguments: argparse.Namespace) -> int:
    """Print each Component whole or not at all, and go on after one that fails."""
    exit_status = 0
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, arguments.source)
        if arguments.name:
            components = await preview.read_named(arguments.name)
        else:
            components = await preview.read_files(arguments.namespace or "default")
        previewer = preview.previewer.view(preview.checkout_for(components))
        for obj in components:
            try:
                objects = await previewer.render(obj)
            except (ComponentError, Retriable, KubeError) as error:
                notice(f"{obj['kind']} {key_of(obj)}: {error}")
                exit_status = 1
                continue
            if not objects:
                notice(f"{obj['kind']} {key_of(obj)}: the source renders no object")
            print("".join(f"---\n{as_yaml(manifest)}" for manifest in objects), end="")
    return exit_status
