"""Print the manifests of a deployed Component, as component-reconciler renders them."""

import argparse
import asyncio
import contextlib

from holdfast_cli import flags
from holdfast_cli.errors import CommandError
from holdfast_cli.preview import Preview, add_file_flags
from holdfast_cli.terminal import notice
from holdfast_common import KubeError
from holdfast_common.kube.objects import key_of
from holdfast_component_reconciler.facade import ComponentError, Retriable, as_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_flags(parser, required=True)
    flags.add_cluster_flags(
        parser, "for objects in the files that name none; by default 'default'", ()
    )


def run(arguments: argparse.Namespace) -> int:
    # Print only once all have rendered, or half of the output might be piped into kubectl.
    print(asyncio.run(_render(arguments)), end="")
    return 0


async def _render(arguments: argparse.Namespace) -> str:
    documents = []
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, arguments.source)
        for obj in preview.read_files(arguments.namespace or "default"):
            try:
                objects = await preview.previewer.render(obj)
            except (ComponentError, Retriable, KubeError) as error:
                raise CommandError(f"Component {key_of(obj)}: {error}") from None
            if not objects:
                notice(f"Component {key_of(obj)}: the source renders no object")
            documents += [f"---\n{as_yaml(manifest)}" for manifest in objects]
    return "".join(documents)
