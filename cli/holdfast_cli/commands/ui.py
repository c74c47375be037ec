"""Serve the console on loopback, with your own kubeconfig, until Ctrl-C."""

import argparse
import contextlib

from holdfast_cli import flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_inspect.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=0, metavar="N", help="by default a free one")
    add("--no-browser", action="store_true", help="only print the URL")
    add("--read-only", action="store_true", help="offer no action, and refuse every change")
    flags.add_bin(parser)
    flags.add_cluster_flags(parser, "only this namespace; by default all that you may see", ())


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port < 1 << 16:
        raise CommandError("--port must be from 0 to 65535", 2)
    from holdfast_cli.console.server import Options, serve  # other subcommands need no templates

    options = Options(
        arguments.port, not arguments.no_browser, arguments.read_only, arguments.bin_namespace
    )

    async def work(session: Session) -> int:
        await serve(session, options)
        return 0

    with contextlib.suppress(KeyboardInterrupt):
        run_connected(arguments, work)
    return 0
