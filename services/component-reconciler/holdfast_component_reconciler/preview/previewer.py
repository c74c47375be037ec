"""Previewing a reconcile, for Components and files that need not be in any cluster."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from holdfast_common import Key, KubeError
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.cache import Cache
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Json, Resource, entry_of, key_of
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.inputs import Inputs, References
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import API_VERSION
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.forecast import forecast
from holdfast_component_reconciler.cluster.targets import Clusters, Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.inspection import Inspection
from holdfast_component_reconciler.controllers.peers import Directory
from holdfast_component_reconciler.controllers.summary import summarize
from holdfast_component_reconciler.describe.removals import Removals
from holdfast_component_reconciler.errors import ComponentError, NoCluster, Retriable
from holdfast_component_reconciler.inputs.references import read_kubeconfig, read_references
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.preview.comparison import compare, lines_of
from holdfast_component_reconciler.preview.steps import ReadOnlySteps
from holdfast_component_reconciler.prune.outlook import Outlook
from holdfast_component_reconciler.reconcile.status_patcher import WorkingStatus
from holdfast_component_reconciler.render.yaml.documents import read_objects, text_of
from holdfast_component_reconciler.revisions.foresight import Foresight
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.revisions.store import RevisionStore, uncached_store
from holdfast_component_reconciler.sources.sources import Sources, reader
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.takeover.released_status import read_status
from holdfast_component_reconciler.wiring import (
    data_kinds_of,
    new_evaluator,
    new_renderer,
    new_targets,
    new_workers,
)
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace

_PLURALS = {
    (API_VERSION, "Component"): "components",
    (API_VERSION, "Blueprint"): "blueprints",
    ("v1", "Secret"): "secrets",
    ("v1", "ConfigMap"): "configmaps",
}

#: Gives a client and the served resources, or raises NoCluster. It is called only when needed.
Connect = Callable[[], Awaitable[tuple[Client, Mapping[str, Resource]]]]


@dataclass(frozen=True)
class Diff:
    """The lines of a diff, and the revision that it leads to."""

    # The source's revision.
    revision: str
    lines: list[str]


@dataclass(frozen=True)
class _FolderResolver(Resolver):
    """Takes a local folder for the artifact, and asks no source."""

    folder: Path
    #: The folder passes for the artifact that the status names.
    as_deployed: bool

    async def with_artifact(
        self, component: Component, status: Status, references: References
    ) -> Inputs:
        local = Artifact(self.folder.as_uri(), "local", "local")
        return Inputs(references, ResolvedArtifact((self.as_deployed and status.artifact) or local))

    def fetched(
        self, component: Component, inputs: Inputs, *, whole: bool = True
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        return contextlib.nullcontext(self.folder)


class Previewer:
    """Renders and compares Components without writing anything.

    Its methods raise ComponentError, Retriable and KubeError, with Secret values masked.
    """

    def __init__(
        self,
        config: ComponentReconcilerConfiguration,
        connect: Connect,
        find_program: Callable[[str], str | None],
        folder: Path | None,
        notice: Callable[[str], None],
    ) -> None:
        """Set up a preview. If `folder` is given, it stands in for every artifact."""
        self._config = config
        self._data_kinds = data_kinds_of(config)
        self._connect = connect
        self._folder = folder and folder.resolve()
        self._notice = functools.cache(notice)  # each is said once
        self._workspace = Workspace()
        self._workers = new_workers(Programs(config.rendering, find_program))
        self._sources = Sources(config.artifacts, self._workspace, self._workers)
        self._renderer = new_renderer(config, self._workspace, self._workers)
        self._given: dict[tuple[str, Key], Json] = {}
        self._targets: Targets | None = None
        self._directory = FreshRead(self._list_components)

    def follow_installation(self, config: ComponentReconcilerConfiguration) -> None:
        """Take from the installed service's settings what it counts as data."""
        self._data_kinds = data_kinds_of(config)

    async def close(self) -> None:
        if self._targets:
            await self._targets.close()
        await self._sources.close()
        self._workspace.close()

    def add_file(self, raw: bytes, name: str, namespace: str) -> None:
        """Read a file, whose Blueprints, Secrets and ConfigMaps stand in for the cluster's."""
        for rendered in read_objects(text_of(raw, name), name):
            if plural := _PLURALS.get((rendered.body["apiVersion"], rendered.body["kind"])):
                try:
                    obj = normalized(rendered.body, namespace)
                except ValueError as error:
                    raise ComponentError(f"{name}: {error}") from None
                self._given[plural, key_of(obj)] = obj

    @property
    def components(self) -> list[Json]:
        """The Components in the files that were added."""
        return [obj for (plural, _), obj in self._given.items() if plural == "components"]

    async def render(self, obj: Json) -> list[Json]:
        """Render a Component's objects as for a first install."""
        component = read_component(obj)
        steps = self._steps(component, uncached_store(None), takes_over=False)
        patcher = WorkingStatus(lifecycle.observe(Status(), component.generation), Inventory())
        revision = await steps.revise(await steps.resolve(patcher), patcher)
        for warning in revision.content.warnings:
            self._notice(warning)
        return [rendered.body for rendered in revision.content.objects]

    async def diff(self, obj: Json) -> Diff:
        """Show what the service would do next, if the Component were `obj`."""
        # Unchanged files are no new revision, which would rerun hooks.
        if self._folder and not (same := await self._diff(obj, as_deployed=True)).lines:
            return same
        return await self._diff(obj, as_deployed=False)

    async def diff_plan(self, obj: Json, number: int) -> list[str]:
        """Show what a stored revision would change, without asking the source or rendering."""
        component, (client, _) = read_component(obj), await self._connect()
        status, store = read_status(obj), uncached_store(client)
        if not (revision := await store.load_number(component.key, status, number)):
            # The store takes a refusal for a loss. This raises it.
            await BlobSecrets(client).read(component.key, status.digest_of_revision(number))
            raise ComponentError(f"the Secrets of revision {number} are gone or were changed")
        patcher = WorkingStatus(status, await store.load_inventory(obj))
        return await self._changes(self._steps(component, store), revision, patcher, store)

    async def removals(self) -> Removals:
        """Build `Removals` with the rights of the user, who may be unable to act as a Component."""
        return Removals(await self._inspection(as_user=True))

    async def _diff(self, obj: Json, *, as_deployed: bool) -> Diff:
        component, (client, _) = read_component(obj), await self._connect()
        store = uncached_store(client)
        steps = self._steps(component, store, as_deployed=as_deployed)
        status = lifecycle.observe(read_status(obj), component.generation)
        patcher = WorkingStatus(status, await store.load_inventory(obj))
        inputs = await steps.resolve(patcher)
        if inputs.outage:
            raise ComponentError(inputs.outage.message)
        # Only a render can tell what is in a folder, whatever the store has for that artifact.
        unstored = copy.copy(patcher)
        unstored.status = patcher.status.with_stored_revision(None, datetime.now(UTC)).changed(
            plan=None, rollback=None
        )
        revision = await steps.revise(inputs, unstored if self._folder else patcher)
        lines = await self._changes(steps, revision, patcher, store)
        return Diff(inputs.artifact.revision, lines)

    async def _changes(
        self, steps: ReadOnlySteps, revision: Revision, patcher: WorkingStatus, store: RevisionStore
    ) -> list[str]:
        component, plan = steps.component, await steps.plan(revision, patcher)
        redactor = revision.redactor.extended()
        redactor.secrets |= await self._deployed_secrets(component.raw, store)
        status = patcher.status.changed(revision=revision.number)
        status = status.with_stored_revision(patcher.running(revision), datetime.now(UTC))
        limit = prune_limits.prune_limit(component, self._config.prune_limit)
        held = bool(prune_limits.unconfirmed_prune(component, plan.inventory, limit, status))
        inspection = await self._inspection()
        inspector_for = functools.partial(
            inspection.inspector,
            component,
            patcher.status.changed(revision=revision.number),
            plan.inventory,
            from_helm=revision.content.from_helm,
        )
        with redactor.masking():
            change_set = await forecast(
                plan,
                component,
                inspector_for,
                Outlook(inspection.of_deletion),
                approved=component.spec.approval_policy != "Automatic",
                with_drift=True,
                observed={},
            )
            target = await steps.clusters.target()
            changes = await compare(change_set, target, prune_held=held, redactor=redactor)
        lines = lines_of(changes, redactor)
        if (takeover := revision.content.takeover) and not patcher.status.helm_release:
            release = f"{component.target_namespace}/{component.release_name}"
            lines.insert(
                0, f"# take over revision {takeover.helm_revision} of the Helm release {release}"
            )
        return lines

    async def _inspection(self, *, as_user: bool = False) -> Inspection:
        client, _ = await self._connect()
        resolver = self._resolver(self._folder)
        loader = RevisionLoader(self._renderer, uncached_store(client), resolver, lambda _: None)
        return Inspection(
            client,
            self._data_kinds,
            uncached_store(client),
            self._directory.once,
            Foresight(loader, lambda component: self._clusters(component, as_user=as_user)),
        )

    async def _list_components(self) -> Directory:
        client, resources = await self._connect()
        directory = Directory(Cache(), self._config.default_service_account)
        shard, anywhere = Selector.parse(""), not self._config.no_cross_namespace_refs
        with contextlib.suppress(Forbidden):
            async for obj in client.items(resources["components"], Selection(page_size=100)):
                summary = summarize(obj, shard, cross_namespace=anywhere)
                directory.components.put(key_of(obj), entry_of(obj, summary))
        return directory

    async def _deployed_secrets(self, obj: Json, store: RevisionStore) -> set[str]:
        """Collect the secrets in the live objects, which the given files may have replaced."""
        running = await store.load(key_of(obj), read_status(obj))
        secrets = set(running.redactor.secrets if running else ())
        read = reader(*await self._connect())
        with contextlib.suppress(ComponentError, Retriable, KubeError):
            if self._given and (live := await read("components", key_of(obj))):
                secrets |= (
                    await read_references(read_component(live), read, self._workers)
                ).secrets
        return secrets

    def _resolver(self, folder: Path | None, *, as_deployed: bool = False) -> Resolver:
        evaluator = new_evaluator(self._config, self._workers)
        usual = self._sources, self._read, not self._config.no_cross_namespace_refs, None, evaluator
        return _FolderResolver(*usual, folder, as_deployed) if folder else Resolver(*usual)

    def _steps(
        self,
        component: Component,
        store: RevisionStore,
        *,
        as_deployed: bool = False,
        takes_over: bool = True,
    ) -> ReadOnlySteps:
        folder, resolver = self._folder, self._resolver(self._folder, as_deployed=as_deployed)
        if folder:  # a folder has no digest or revision to wait for
            spec = msgspec.structs.replace(component.spec, digest="", revision="")
            component = dataclasses.replace(component, spec=spec)
        loader = RevisionLoader(
            self._renderer, store, resolver, lambda _: None, takes_over, not folder
        )
        return ReadOnlySteps(component, self._clusters(component), loader)

    def _clusters(self, component: Component, *, as_user: bool = False) -> Clusters:
        if as_user:
            spec = msgspec.structs.replace(component.spec, service_account_name="")
            component = dataclasses.replace(component, spec=spec)
        kubeconfig = functools.partial(read_kubeconfig, component, self._read)
        return Clusters(component, self._open_targets, kubeconfig)

    async def _open_targets(self) -> Targets:
        try:
            client, _ = await self._connect()
        except NoCluster as error:
            self._notice(f"the source asks about the cluster, but there is none: {error}")
            raise
        self._targets = self._targets or new_targets(self._config, self._workspace, client)
        return self._targets

    async def _read(self, plural: str, key: Key) -> Json | None:
        if given := self._given.get((plural, key)):
            return given
        try:
            return await reader(*await self._connect())(plural, key)
        except NoCluster as error:
            is_reference = plural in ("secrets", "configmaps")
            hint = "add it with -f" if is_reference else "pass its files with --source"
            raise ComponentError(
                f"{plural}/{key.name} needs a cluster, or {hint}: {error}"
            ) from None
