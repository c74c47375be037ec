"""What `render`, `diff` and `approve` share: files, and a cluster that is contacted if needed."""

import argparse
import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from holdfast_cli.connecting import connected, program_path
from holdfast_cli.errors import CommandError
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
)
from holdfast_inspect.errors import InspectionError
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.previews import reconciler_config
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session, load_configs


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
    """The reconciler's previewer, with a connection to the cluster that is made on first use."""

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
        self.previewer = Previewer(self._config, self._client, program_path, source, notice)
        cleanup.push_async_callback(self.previewer.close)

    def read_files(self, namespace: str) -> list[Json]:
        """Read the files, and return their Components. `namespace` is for objects with none."""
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
            except (InspectionError, KubeError) as error:
                raise NoCluster(str(error)) from None
            resolution = await resolve(session.discovery, self._config.watched, {})
            self._cluster = session, resolution.resources
        return self._cluster

    async def follow_installation(self) -> None:
        """Adopt the installed service's settings, which say what is data. Do so before a diff."""
        session, _ = await self.connect()
        self.previewer.follow_installation(reconciler_config(await with_cluster_config(session)))

    async def _client(self) -> tuple[Client, Mapping[str, Resource]]:
        session, resources = await self.connect()
        return session.client, resources
