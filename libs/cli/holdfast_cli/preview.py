"""What `render`, `diff` and `approve` share: files, and a cluster that is contacted if needed."""

import argparse
import contextlib
import importlib.util
import shutil
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import cast

from holdfast_cli.catalog import RECONCILER
from holdfast_cli.errors import CommandError
from holdfast_cli.inspection.installation import informed
from holdfast_cli.inspection.session import Session, connected, load_configs
from holdfast_cli.terminal import notice
from holdfast_common import KubeError
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json, Resource
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.facade import (
    API_VERSION,
    ComponentError,
    ComponentReconcilerConfiguration,
    NoCluster,
    Previewer,
    Removals,
)
from holdfast_sandbox.programs import PACKAGES, find_program


def add_file_flags(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        required=required,
        metavar="FILE",
        help="Components, and any Blueprints and Secrets to use in place of the cluster's; "
        "- for standard input; may be repeated",
    )
    parser.add_argument(
        "--source", metavar="DIR", type=Path, help="use this folder as the artifact"
    )


class Preview:
    def __init__(
        self, arguments: argparse.Namespace, cleanup: contextlib.AsyncExitStack, source: Path | None
    ) -> None:
        if source and not source.is_dir():
            raise CommandError(f"--source: {source} is not a folder", 2)
        self._config = cast(
            ComponentReconcilerConfiguration, load_configs(arguments.config)[RECONCILER]
        )
        self._arguments = arguments
        self._cleanup = cleanup
        self._cluster: tuple[Session, Mapping[str, Resource]] | None = None
        self.previewer = Previewer(self._config, self._client, _find, source, notice)
        cleanup.push_async_callback(self.previewer.close)

    def read_files(self, namespace: str) -> list[Json]:
        """The Components in the files. `namespace` is for objects that name none."""
        for name in self._arguments.filename:
            try:
                raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
                self.previewer.add_file(raw, name, namespace)
            except OSError as error:
                raise CommandError(f"{name}: {error.strerror}", 2) from None
            except ComponentError as error:
                raise CommandError(str(error), 2) from None
        if not (components := self.previewer.components):
            raise CommandError(
                f"no Component of {API_VERSION} in {', '.join(self._arguments.filename)}", 2
            )
        return components

    async def connect(self) -> tuple[Session, Mapping[str, Resource]]:
        if self._cluster is None:
            try:
                session = await self._cleanup.enter_async_context(connected(self._arguments))
            except (CommandError, KubeError) as error:
                raise NoCluster(str(error)) from None
            resolution = await resolve(session.discovery, self._config.watched, {})
            self._cluster = session, resolution.resources
        return self._cluster

    async def follow_installation(self) -> None:
        """Call this before a diff, since the installed service's settings say what is data."""
        session, _ = await self.connect()
        self.previewer.follow_installation(_config_of(await informed(session)))

    async def _client(self) -> tuple[Client, Mapping[str, Resource]]:
        session, resources = await self.connect()
        return session.client, resources


@contextlib.asynccontextmanager
async def removals_in(session: Session) -> AsyncIterator[Removals]:
    """`session` has to be `informed`, since the service's settings say what is data."""
    config = _config_of(session)

    async def connect() -> tuple[Client, Mapping[str, Resource]]:
        return session.client, resources

    resources = (await resolve(session.discovery, config.watched, {})).resources
    previewer = Previewer(config, connect, _find, None, notice)
    try:
        yield await previewer.removals()
    finally:
        await previewer.close()


def _config_of(session: Session) -> ComponentReconcilerConfiguration:
    return cast(ComponentReconcilerConfiguration, session.configs[RECONCILER])


def _find(program: str) -> str | None:
    """On the PATH, or else the sandbox's if that extra is installed."""
    found = shutil.which(program)
    if found or program not in PACKAGES or not importlib.util.find_spec("rattler"):
        return found
    return str(find_program(program))
