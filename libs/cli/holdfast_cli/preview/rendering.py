"""Rendering a Component from files, connecting to a cluster only for what they do not hold."""

import argparse
import contextlib
import functools
import importlib.util
import shutil
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from holdfast_cli.catalog import RECONCILER
from holdfast_cli.errors import CommandError
from holdfast_cli.inspection.session import Session, connected, load_configs, notice
from holdfast_common import Key, KubeError
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_common.runtime.resolver import resolve
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.names import API_VERSION
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import Component, read_component
from holdfast_component_reconciler.apply.manifests import normalized
from holdfast_component_reconciler.cluster.targets import Target, Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.render.documents import Rendered, read_objects, text_of
from holdfast_component_reconciler.render.functions import Clusters, NoCluster, Questions
from holdfast_component_reconciler.render.programs import Programs
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.shared import read_from
from holdfast_component_reconciler.sources.sources import ResolvedArtifact, Sources
from holdfast_component_reconciler.stages import dependencies
from holdfast_component_reconciler.stages.references import SecretReader
from holdfast_component_reconciler.stages.resolve import Inputs, gather_inputs, require_wanted
from holdfast_sandbox.programs import PACKAGES, find_program

_PLURALS = {
    (API_VERSION, "Component"): "components",
    (API_VERSION, "Blueprint"): "blueprints",
    ("v1", "Secret"): "secrets",
}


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


@dataclass(frozen=True)
class Result:
    component: Component
    inputs: Inputs
    #: As it would be once the service has taken up the inputs.
    status: Json
    objects: list[Rendered]


class Preview:
    def __init__(self, arguments: argparse.Namespace, cleanup: contextlib.AsyncExitStack) -> None:
        self.config = cast(
            ComponentReconcilerConfiguration, load_configs(arguments.config)[RECONCILER]
        )
        self.has_source = bool(arguments.source)
        self._arguments = arguments
        self._cleanup = cleanup
        self._workspace = Workspace()
        cleanup.callback(self._workspace.close)
        self._sources = Sources(self.config.artifacts, self._workspace)
        cleanup.push_async_callback(self._sources.web.close)
        self._renderer = Renderer(
            self.config, self._workspace, Programs(self.config.rendering, _find)
        )
        self._given: dict[tuple[str, Key], Json] = {}
        self._cluster: tuple[Session, dict[str, Resource], Targets] | None = None
        if arguments.source and not arguments.source.is_dir():
            raise CommandError(f"--source: {arguments.source} is not a folder", 2)

    def read_files(self, namespace: str) -> list[Json]:
        """The Components in the files. `namespace` is for objects that name none."""
        for name in self._arguments.filename:
            try:
                raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
                for each in read_objects(text_of(raw, name), name):
                    if plural := _PLURALS.get((each.body["apiVersion"], each.body["kind"])):
                        obj = normalized(each.body, namespace)
                        self._given[plural, key_of(obj)] = obj
            except OSError as error:
                raise CommandError(f"{name}: {error.strerror}", 2) from None
            except ValueError as error:
                raise CommandError(f"{name}: {error}", 2) from None
            except ComponentError as error:
                raise CommandError(str(error), 2) from None
        components = [obj for (plural, _), obj in self._given.items() if plural == "components"]
        if not components:
            raise CommandError(
                f"no Component of {API_VERSION} in {', '.join(self._arguments.filename)}", 2
            )
        return components

    async def connect(self) -> tuple[Session, dict[str, Resource], Targets]:
        if self._cluster is None:
            try:
                session = await self._cleanup.enter_async_context(connected(self._arguments))
            except (CommandError, KubeError) as error:
                raise NoCluster(str(error)) from None
            resolution = await resolve(session.discovery, self.config.watched, {})
            targets = Targets(session.client, self.config, self._workspace)
            self._cleanup.push_async_callback(targets.close)
            self._cluster = session, dict(resolution.resources), targets
        return self._cluster

    async def target(self, component: Component, kubeconfig: bytes | None) -> Target:
        try:
            targets = (await self.connect())[2]
        except NoCluster as error:
            notice(f"the source asks about the cluster, but there is none: {error}")
            raise
        return (
            targets.local(component)
            if kubeconfig is None
            else await targets.remote(kubeconfig, component.key)
        )

    async def render(self, obj: Json, redactor: Redactor, *, as_deployed: bool = False) -> Result:
        """Raises ComponentError, Retriable and KubeError.

        With `as_deployed`, the folder of --source passes for the artifact that the status names.
        """
        component, folder = read_component(obj), self._arguments.source
        component.refuse_unknown_fields()
        if self.config.no_cross_namespace_refs:
            dependencies.refuse_cross_namespace(component)
        status = lifecycle.observe(obj.get("status") or {}, component.generation)
        if folder:
            references = await SecretReader(component, self._read, redactor).references()
            deployed = lifecycle.stored_artifact(status) if as_deployed else None
            artifact = deployed or Artifact(folder.resolve().as_uri(), "local", "local")
            inputs = Inputs(references, ResolvedArtifact(artifact), False)
        else:
            inputs = await gather_inputs(component, status, self._sources, self._read, redactor)
            require_wanted(component, inputs.offer)
        status = lifecycle.attempt(inputs.taken_up(status), inputs.offer.artifact)
        target = functools.partial(self.target, component)
        clusters = Clusters(
            lambda: target(inputs.references.kubeconfig), lambda: target(None), target
        )

        @contextlib.asynccontextmanager
        async def fetch() -> AsyncIterator[Path]:
            if folder:
                yield folder.resolve()
            else:
                async with self._sources.fetched(
                    component.source, inputs.offer, self._read
                ) as root:
                    yield root

        questions = Questions(component, status, clusters, redactor)
        objects = await self._renderer.render(questions, inputs.references, fetch)
        self._renderer.forget(component.uid)
        return Result(component, inputs, status, objects)

    async def learn_deployed_secrets(self, obj: Json, redactor: Redactor) -> None:
        """The files may replace Secrets whose present values are in the live objects."""
        session, resources, _ = await self.connect()
        read = functools.partial(read_from, session.client, resources)
        with contextlib.suppress(ComponentError, Retriable, KubeError):
            if self._given and (live := await read("components", key_of(obj))):
                await SecretReader(read_component(live), read, redactor).references()

    async def _read(self, plural: str, key: Key) -> Json | None:
        if given := self._given.get((plural, key)):
            return given
        try:
            session, resources, _ = await self.connect()
        except NoCluster as error:
            hint = "add it with -f" if plural == "secrets" else "pass its files with --source"
            raise ComponentError(
                f"{plural}/{key.name} needs a cluster, or {hint}: {error}"
            ) from None
        return await read_from(session.client, resources, plural, key)


def _find(program: str) -> str | None:
    """On the PATH, or else the sandbox's if that extra is installed."""
    found = shutil.which(program)
    if found or program not in PACKAGES or not importlib.util.find_spec("rattler"):
        return found
    return str(find_program(program))
