"""What `render`, `diff` and `approve` share: files, and a cluster that is contacted if needed."""

import argparse
import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from holdfast_cli import checkouts
from holdfast_cli.components import bare_name, set_name
from holdfast_cli.connecting import connected, program_path
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import KubeError
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json, Key, Resource
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.engine_facade import (
    Checkout,
    Previewer,
    place_in_tree,
    repository_of,
)
from holdfast_component_reconciler.facade import (
    API_VERSION,
    ComponentError,
    ComponentReconcilerConfiguration,
    NoCluster,
    read_objects,
    text_of,
)
from holdfast_inspect.errors import InspectionError
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.previews import reconciler_config
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session, load_configs


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="Components or sets, and any Blueprints and Secrets to use in place of the cluster's; "
        "a file, a folder, or - for standard input; may be repeated",
    )
    parser.add_argument(
        "--source",
        metavar="DIR",
        type=Path,
        help="a checkout or folder to use in place of its source",
    )


class Preview:
    """The reconciler's previewer, with a connection to the cluster that is made on first use."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        cleanup: contextlib.AsyncExitStack,
        source: Path | None,
        *,
        guessed: bool = False,
    ) -> None:
        """Set it up. A `source` that is `guessed` stands only for what its git remotes name."""
        if source and not source.is_dir():
            raise CommandError(f"--source: {source} is not a folder", 2)
        self._config = cast(
            ComponentReconcilerConfiguration, load_configs(arguments.config)[RECONCILER]
        )
        self._arguments, self._source, self._guessed = arguments, source, guessed
        self._cleanup = cleanup
        self._cluster: tuple[Session, Mapping[str, Resource]] | None = None
        self.previewer = Previewer(self._config, self._client, program_path, notice)
        cleanup.push_async_callback(self.previewer.close)

    async def read_files(self, namespace: str) -> list[Json]:
        """Read the files, and return their Components. `namespace` is for objects with none."""
        names = self._arguments.filename
        if not (components := await read_components(self.previewer, names, namespace)):
            raise CommandError(f"no Component of {API_VERSION} in {', '.join(names)}", 2)
        return components

    async def read_named(self, names: Sequence[str]) -> list[Json]:
        """Read from the cluster the Components with these names, and the sets for `set/NAME`."""
        session, resources = await self.connect()
        found = []
        for typed in names:
            name = set_name(typed)
            plural = "components" if name is None else "componentsets"
            if plural not in resources:
                raise ComponentError(f"the cluster does not serve {plural}; is Holdfast installed?")
            key = Key(session.default_namespace, bare_name(typed) if name is None else name)
            found.append(await session.client.get(resources[plural], key))
        return found

    def checkout_for(self, roots: Sequence[Json] | None) -> Checkout | None:
        """Say what --source stands for: a source of these Components, or else its repository."""
        if not self._source:
            return None
        checkout, remotes = checkouts.checkout_at(self._source), checkouts.remotes_of(self._source)
        if (
            roots
            and (chosen := checkout.of_components(roots, remotes, strictly=self._guessed)).sources
        ):
            return chosen
        if roots and not self._guessed:  # their specs are at fault, which each will report
            return checkout
        if not self._guessed and not any(map(repository_of, remotes)):
            raise CommandError(
                f"{self._source} has no git remote that says what it is a checkout of", 2
            )
        return checkout.of_default_branch(remotes)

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


async def read_components(
    previewer: Previewer, names: Sequence[str], namespace: str, root: Path | None = None
) -> list[Json]:
    """Add files and folders to a preview, and return their Components and sets."""
    components: dict[Key, Json] = {}
    for name in names:
        try:
            added = previewer.add_read(await read_path(previewer, name, root), name, namespace)
        except ComponentError as error:
            raise CommandError(str(error), 2) from None
        components |= {place_in_tree(obj): obj for obj in added}
    return list(components.values())


async def read_path(previewer: Previewer, name: str, root: Path | None = None) -> list[Json]:
    """Read the objects of a file, of standard input, or of a folder as it would be deployed.

    A folder's kustomization may reach up to `root`, which is by default that of its checkout.
    """
    try:
        if folder := folder_at(name):
            if not root or not folder.is_relative_to(root):
                root = checkouts.root_of(folder) or folder
            return await previewer.read_folder(root, folder.relative_to(root).as_posix())
        return _read_file(name)
    except OSError as error:
        raise CommandError(f"{name}: {error.strerror}", 2) from None
    except ComponentError as error:
        raise CommandError(str(error), 2) from None


def folder_at(name: str) -> Path | None:
    return Path(name).resolve() if name != "-" and Path(name).is_dir() else None


def _read_file(name: str) -> list[Json]:
    raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    return [rendered.body for rendered in read_objects(text_of(raw, name), name)]
