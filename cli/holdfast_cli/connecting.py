"""Opening the session that a subcommand's flags ask for."""

import argparse
import asyncio
import contextlib
import importlib.util
import shutil
from collections.abc import Awaitable, Callable

from holdfast_cli.terminal import notice
from holdfast_inspect.session import Connection, Session, open_session
from holdfast_sandbox.programs import PACKAGES, find_program


def run_connected(arguments: argparse.Namespace, work: Callable[[Session], Awaitable[int]]) -> int:
    async def run() -> int:
        async with connected(arguments) as session:
            return await work(session)

    return asyncio.run(run())


def connected(
    arguments: argparse.Namespace, *, attended: bool = True, may_be_deleted: bool = False
) -> contextlib.AbstractAsyncContextManager[Session]:
    connection = Connection(
        arguments.kubeconfig,
        arguments.context,
        arguments.namespace,
        arguments.config,
        attended,
        may_be_deleted,
    )
    return open_session(connection, notice, program_path)


def program_path(program: str) -> str | None:
    """Find a program on the PATH, or else take the sandbox's if that extra is installed."""
    found = shutil.which(program)
    if found or program not in PACKAGES or not importlib.util.find_spec("rattler"):
        return found
    return str(find_program(program))
