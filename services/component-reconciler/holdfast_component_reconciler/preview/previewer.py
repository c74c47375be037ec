"""Previewing a reconcile, for Components and files that need not be in any cluster."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import msgspec

from holdfast_common import Key, KubeError
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.cache import Cache
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import SECRETS, Json, Resource, entry_of, key_of, labels_of
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import Id, Inventory, id_of
from holdfast_component_reconciler.api.names import (
    API_VERSION,
    SET,
    SET_API_VERSION,
    TAKEN_OVER_CONTENT,
)
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.sets import read_set
from holdfast_component_reconciler.api.spec import Component, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.apply.forecast import forecast
from holdfast_component_reconciler.cluster.targets import Clusters, Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.inspection import Inspection
from holdfast_component_reconciler.controllers.peers import Directory
from holdfast_component_reconciler.controllers.summary import summarize
from holdfast_component_reconciler.describe.reading import named_secrets
from holdfast_component_reconciler.describe.removals import Removals
from holdfast_component_reconciler.errors import (
    ComponentError,
    NoCluster,
    Retriable,
    join_truncated,
)
from holdfast_component_reconciler.inputs.references import read_kubeconfig, read_references
from holdfast_component_reconciler.inputs.resolver import Resolver
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.manifests import normalized
from holdfast_component_reconciler.plan.removal import Occasion
from holdfast_component_reconciler.preview.checkout import Checkout, CheckoutResolver
from holdfast_component_reconciler.preview.checks import check_nested, without_cluster
from holdfast_component_reconciler.preview.comparison import REFUSE, ShownChange, compare, shown
from holdfast_component_reconciler.preview.renders import Side, compare_renders
from holdfast_component_reconciler.preview.sets import CheckoutPins, SetSide
from holdfast_component_reconciler.preview.steps import ReadOnlySteps
from holdfast_component_reconciler.prune.outlook import Outlook
from holdfast_component_reconciler.reconcile.status_patcher import WorkingStatus
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.revisions.foresight import Foresight
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.revisions.secrets import BlobSecrets
from holdfast_component_reconciler.revisions.store import RevisionStore, uncached_store
from holdfast_component_reconciler.sets.expansion import places_in
from holdfast_component_reconciler.sets.generation import generate, list_secrets
from holdfast_component_reconciler.sets.pins import Pins
from holdfast_component_reconciler.sources.sources import Sources, reader
from holdfast_component_reconciler.status import history, lifecycle
from holdfast_component_reconciler.takeover.checked import checked_digest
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
    (SET_API_VERSION, "ComponentSet"): "componentsets",
    (API_VERSION, "Blueprint"): "blueprints",
    ("v1", "Secret"): "secrets",
    ("v1", "ConfigMap"): "configmaps",
}

_DEPLOYING = "components", "componentsets"
#: Gives a client and the served resources, or raises NoCluster. It is called only when needed.
Connect = Callable[[], Awaitable[tuple[Client, Mapping[str, Resource]]]]


@dataclass(frozen=True)
class Diff:
    """What the service would do next, and the render that leads there."""

    side: Side
    changes: list[ShownChange]
    #: What the API server would refuse, in words.
    refused: str
    #: For each object that someone else has now, why it may not be adopted.
    contested: dict[Id, str]


class Previewer:
    """Renders and compares Components without writing anything.

    Its methods raise ComponentError, Retriable and KubeError, with Secret values masked.
    """

    def __init__(
        self,
        config: ComponentReconcilerConfiguration,
        connect: Connect,
        find_program: Callable[[str], str | None],
        notice: Callable[[str], None],
    ) -> None:
        self._config = config
        self.data_kinds = data_kinds_of(config)
        self._connect = connect
        self._checkout: Checkout | None = None
        #: The secret values seen so far, which a parent may have put into a child's spec.
        self.secrets = set[str]()
        self._notice: Callable[[str], None] = functools.cache(notice)  # each is said once
        self._workspace = Workspace()
        self._workers = new_workers(Programs(config.rendering, find_program))
        self._sources = Sources(config.artifacts, self._workspace, self._workers)
        self._renderer = new_renderer(config, self._workspace, self._workers)
        self._given: dict[tuple[str, Key], Json] = {}
        self._targets: list[Targets] = []  # views share it
        self._directory = FreshRead(self._list_components)

    def view(self, checkout: Checkout | None, *, offline: bool = False) -> "Previewer":
        """Return one that takes this checkout, and that has the files added so far.

        It shares this one's workers, and needs no closing. `offline` keeps it from the cluster.
        """
        view = copy.copy(self)
        view._checkout, view._given = checkout, dict(self._given)
        if offline:
            view._connect, view._notice = _no_cluster, lambda _: None
        return view

    def follow_installation(self, config: ComponentReconcilerConfiguration) -> None:
        """Take from the installed service's settings what it counts as data."""
        self.data_kinds = data_kinds_of(config)

    async def close(self) -> None:
        for targets in self._targets:
            await targets.close()
        await self._sources.close()
        self._workspace.close()

    def add_read(self, bodies: Iterable[Json], name: str, namespace: str) -> list[Json]:
        """Add the objects of the file `name`, and return the Components and sets among them."""
        try:
            objects = [normalized(body, namespace) for body in bodies if _plural_of(body)]
        except ValueError as error:
            raise ComponentError(f"{name}: {error}") from None
        self.add_objects(objects)
        return [obj for obj in objects if _plural_of(obj) in _DEPLOYING]

    def add_objects(self, objects: Iterable[Json]) -> bool:
        """Let objects stand in for the cluster's. Tells whether an input among them is new."""
        added = {(plural, key_of(obj)): obj for obj in objects if (plural := _plural_of(obj))}
        is_new = any(place[0] not in _DEPLOYING and place not in self._given for place in added)
        self._given |= added
        return is_new

    async def read_folder(self, root: Path, path: str) -> list[Json]:
        """Read the objects of a folder below `root`, as a Component without templates would."""
        spec = {"sourceRef": {"blueprint": {"name": "-"}}, "path": path, "templating": "Disabled"}
        obj = {"metadata": {"name": "folder", "namespace": "default"}, "spec": spec}
        view = self.view(Checkout(root).of_components([obj]), offline=True)
        return [rendered.body for rendered in (await view.first_render(obj)).content.objects]

    async def live(self, key: Key) -> Json | None:
        return await reader(*await self._connect())("components", key)

    async def render(self, obj: Json) -> list[Json]:
        """Render a Component's objects as for a first install, and check the nested ones.

        A set's objects are its members.
        """
        if _plural_of(obj) == "componentsets":
            side = await self.expand(obj)
            for note in side.notes:
                self._notice(note)
            return list(side.members.values())
        content = (await self.first_render(obj)).content
        for warning in content.warnings:
            self._notice(warning)
        for rendered in content.objects:
            if _plural_of(rendered.body) in _DEPLOYING:
                check_nested(rendered)
        return [rendered.body for rendered in content.objects]

    async def expand(self, obj: Json, *, lenient: bool = False) -> SetSide:
        """Make a set's members. If `lenient`, it has none where only a cluster has its Secrets."""
        component_set, notes = read_set(obj), list[str]()

        async def secrets(namespace: str, selector: Selector) -> list[Json]:
            found = {
                key: secret
                for (plural, key), secret in self._given.items()
                if plural == "secrets" and key.namespace == namespace
                if selector.matches(labels_of(secret))
            }
            try:
                listed = await list_secrets((await self._connect())[0], namespace, selector)
            except NoCluster as error:
                if not found and not lenient:
                    raise ComponentError(
                        f"clusters needs a cluster, or add its Secrets with -f: {error}"
                    ) from None
                notes.append(
                    "only a cluster knows all Secrets for clusters, so members may be lacking"
                )
                listed = []
            return list(({key_of(secret): secret for secret in listed} | found).values())

        pins = CheckoutPins(Pins(self._sources, self._read), self._checkout)
        generated = await generate(component_set, pins, secrets)
        expansion = generated.expansion
        places_in(component_set.waves, expansion)
        manifests = map(expansion.manifest, expansion.members.values())
        is_local = bool(generated.sources.keys() - expansion.content.pins.keys())
        return SetSide(
            {id_of(manifest): manifest for manifest in manifests},
            "local" if is_local else expansion.content.source_revision,
            (*generated.notes, *notes),
            is_local,
        )

    async def live_members(self, key: Key) -> SetSide:
        client, resources = await self._connect()
        selection = Selection(key.namespace, f"{SET}={key.name}", page_size=100)
        listed = client.items(resources["components"], selection)
        return SetSide({id_of(member): member async for member in listed})

    async def first_render(
        self, obj: Json, like: Side | None = None, *, lenient: bool = False
    ) -> Side:
        """Render a Component as for a first install, or take `like` if it is of the same inputs.

        If `lenient`, it goes on without the values and variables that only a cluster has.
        """
        component, missing = read_component(obj), list[str]()
        if lenient:
            component, missing = without_cluster(component, self._given.keys())
        steps = self._steps(component, uncached_store(None), takes_over=False)
        patcher = WorkingStatus(lifecycle.observe(Status(), component.generation), Inventory())
        inputs = await steps.resolve(patcher)
        references = dataclasses.replace(inputs.references, lacks_variables=bool(missing))
        inputs = dataclasses.replace(inputs, references=references)
        content = (
            await steps.unchanged(inputs, like) or (await steps.revise(inputs, patcher)).content
        )
        notes = (f"it is rendered without {join_truncated(missing)}",) if missing else ()
        cluster = (given := read_component(obj)).spec.kube_config
        if content.kube_config != cluster:
            content = msgspec.structs.replace(content, kube_config=cluster)
        return Side(given, content, inputs.artifact.revision, notes)

    async def running(self, key: Key) -> Side | None:
        """Load the revision that a Component runs, if it has one."""
        obj = await self.live(key)
        if not obj or not (stored := (status := read_status(obj)).stored_revision):
            return None
        (revision,) = await self._stored(obj, stored.number)
        return Side(read_component(obj), revision.content, status.last_applied_revision)

    async def next_render(self, obj: Json, running: Side | None) -> Side:
        """Render what would follow the running revision, with the user's rights alone."""
        steps, patcher, inputs = await self._resolved(obj, as_deployed=False, as_user=True)
        content = await steps.unchanged(inputs, running)
        content = content or (await self._revised(steps, inputs, patcher)).content
        return Side(read_component(obj), content, inputs.artifact.revision)

    async def diff(self, obj: Json) -> Diff:
        """Show what the service would do next, if the Component were `obj`."""
        # Unchanged files are no new revision, which would rerun hooks.
        is_local = self.is_local(read_component(obj))
        if is_local and not (same := await self._diff(obj, as_deployed=True)).changes:
            return same
        return await self._diff(obj, as_deployed=False)

    async def diff_plan(self, obj: Json, number: int) -> tuple[list[ShownChange], tuple[str, ...]]:
        """Show what a stored revision would change, with notes. It asks no source."""
        component, (revision,) = read_component(obj), await self._stored(obj, number)
        status, store = read_status(obj), uncached_store((await self._connect())[0])
        patcher = WorkingStatus(status, await store.load_inventory(obj))
        changes, refused = await self._changes(self._steps(component, store), revision, patcher)
        if refused:
            raise ComponentError(refused)
        return changes, _takeover(component, revision, status)

    async def diff_rollback(self, obj: Json, number: int) -> list[ShownChange]:
        """Show what holding a revision of the history would change."""
        component, (revision,) = read_component(obj), await self._stored(obj, number)
        status = history.go_back(read_status(obj), number, held=True, requested_at="")
        store = uncached_store((await self._connect())[0])
        patcher = WorkingStatus(status, await store.load_inventory(obj))
        changes, refused = await self._changes(
            self._steps(component, store), revision, patcher, rolls_back=True
        )
        if refused:
            raise ComponentError(refused)
        return changes

    async def diff_revisions(self, obj: Json, old: int, new: int) -> list[ShownChange]:
        """Show how the manifests of two stored revisions differ."""
        revisions = await self._stored(obj, old, new)
        before, after = (Side(read_component(obj), revision.content) for revision in revisions)
        secrets = {secret for revision in revisions for secret in revision.redactor.secrets}
        return compare_renders(before, after, {}, self.data_kinds, secrets | self.secrets)

    async def _stored(self, obj: Json, *numbers: int) -> list[Revision]:
        status, key, (client, _) = read_status(obj), key_of(obj), await self._connect()
        revisions = []
        for number in numbers:
            if not status.digest_of_revision(number):
                raise ComponentError(f"revision {number} is not in the history")
            if not (revision := await uncached_store(client).load_number(key, status, number)):
                # The store takes a refusal for a loss. This raises it.
                await BlobSecrets(client).read(key, status.digest_of_revision(number))
                raise ComponentError(f"the Secrets of revision {number} are gone or were changed")
            revisions.append(revision)
        running = await uncached_store(client).load(key, status)
        await self._note_named_secrets(obj, [*revisions, *filter(None, [running])])
        return revisions

    async def _note_named_secrets(self, obj: Json, revisions: list[Revision]) -> None:
        """Mask the Secrets that the workloads name too, since a manifest may repeat a value."""
        sides = (Side(read_component(obj), revision.content) for revision in revisions)
        keys = {
            key for side in sides for body in side.objects.values() for key in named_secrets(body)
        }
        (client, _), found = await self._connect(), Redactor()
        for key in keys:
            with contextlib.suppress(Forbidden):
                found.add_encoded((await client.find(SECRETS, key) or {}).get("data"))
        self.secrets |= found.secrets

    async def removals(self) -> Removals:
        """Build `Removals` with the rights of the user, who may be unable to act as a Component."""
        return Removals(await self._inspection(as_user=True))

    async def _diff(self, obj: Json, *, as_deployed: bool) -> Diff:
        steps, patcher, inputs = await self._resolved(obj, as_deployed=as_deployed)
        revision = await self._revised(steps, inputs, patcher)
        if steps.component.is_taken_over:  # the take-over is going to name this very content
            checked = {TAKEN_OVER_CONTENT: checked_digest(revision.content)}
            annotations = checked | steps.component.annotations
            steps = dataclasses.replace(
                steps, component=dataclasses.replace(steps.component, annotations=annotations)
            )
        notes = _takeover(steps.component, revision, patcher.status)
        side = Side(read_component(obj), revision.content, inputs.artifact.revision, notes)
        contested: dict[Id, str] = {}
        return Diff(side, *await self._changes(steps, revision, patcher, contested), contested)

    async def _resolved(
        self, obj: Json, *, as_deployed: bool, as_user: bool = False
    ) -> tuple[ReadOnlySteps, WorkingStatus, Inputs]:
        component, (client, _) = read_component(obj), await self._connect()
        store = uncached_store(client)
        steps = self._steps(component, store, as_deployed=as_deployed, as_user=as_user)
        status = lifecycle.observe(read_status(obj), component.generation)
        patcher = WorkingStatus(status, await store.load_inventory(obj))
        inputs = await steps.resolve(patcher)
        if inputs.outage:
            raise ComponentError(inputs.outage.message)
        return steps, patcher, inputs

    async def _revised(
        self, steps: ReadOnlySteps, inputs: Inputs, patcher: WorkingStatus
    ) -> Revision:
        if self.is_local(steps.component):
            # Only a render can tell what is in a folder, whatever the store has for that artifact.
            status = patcher.status.with_stored_revision(None, datetime.now(UTC))
            patcher = copy.copy(patcher)
            patcher.status = status.changed(plan=None, rollback=None)
        return await steps.revise(inputs, patcher)

    def doubts_about(self, component: Component) -> list[str]:
        """Say where it takes the checkout's repository at another revision than the checkout's."""
        sources = (component.source, *component.values_sources) if self._checkout else ()
        others = (self._checkout and self._checkout.other_revision(source) for source in sources)
        return [
            f"it follows {other}, which is fetched, and not taken from the checkout"
            for other in others
            if other
        ]

    def is_local(self, component: Component) -> bool:
        sources = component.source, *component.values_sources
        return bool(self._checkout and any(map(self._checkout.stands_for, sources)))

    async def _changes(
        self,
        steps: ReadOnlySteps,
        revision: Revision,
        patcher: WorkingStatus,
        contested: dict[Id, str] | None = None,
        *,
        rolls_back: bool = False,
    ) -> tuple[list[ShownChange], str]:
        component, plan = (
            steps.component,
            await steps.plan(revision, patcher, rolls_back=rolls_back),
        )
        redactor = revision.redactor.extended()
        self.secrets |= await self._deployed_secrets(component.raw, steps.loader.store)
        redactor.secrets |= self.secrets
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
                approved=component.spec.approval_policy != "Automatic" and not rolls_back,
                removal=Occasion.ROLLBACK if rolls_back else Occasion.PRUNE,
                with_drift=True,
                observed={},
                contested=contested,
            )
            target = await steps.clusters.target()
            changes = await compare(change_set, target, prune_held=held, redactor=redactor)
        listed = shown(changes, redactor)
        refused = join_truncated((change.note for change in listed if change.verb == REFUSE), "; ")
        return [change for change in listed if change.verb != REFUSE], refused

    async def _inspection(self, *, as_user: bool = False) -> Inspection:
        client, _ = await self._connect()
        resolver = self._resolver()
        loader = RevisionLoader(self._renderer, uncached_store(client), resolver, lambda _: None)
        return Inspection(
            client,
            self.data_kinds,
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

    def _resolver(self, *, as_deployed: bool = False) -> Resolver:
        evaluator, checkout = new_evaluator(self._config, self._workers), self._checkout
        usual = self._sources, self._read, not self._config.no_cross_namespace_refs, None, evaluator
        return CheckoutResolver(*usual, checkout, as_deployed) if checkout else Resolver(*usual)

    def _steps(
        self,
        component: Component,
        store: RevisionStore,
        *,
        as_deployed: bool = False,
        takes_over: bool = True,
        as_user: bool = False,
    ) -> ReadOnlySteps:
        resolver, is_local = self._resolver(as_deployed=as_deployed), self.is_local(component)
        if is_local:  # a folder has no digest or revision to wait for
            spec = msgspec.structs.replace(component.spec, digest="", revision="")
            component = dataclasses.replace(component, spec=spec)
        loader = RevisionLoader(
            self._renderer, store, resolver, lambda _: None, takes_over, not is_local
        )
        return ReadOnlySteps(component, self._clusters(component, as_user=as_user), loader)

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
        if not self._targets:
            self._targets.append(new_targets(self._config, self._workspace, client))
        return self._targets[0]

    async def _read(self, plural: str, key: Key) -> Json | None:
        if given := self._given.get((plural, key)):
            return given
        try:
            return await reader(*await self._connect())(plural, key)
        except NoCluster as error:
            is_reference = plural in ("secrets", "configmaps")
            if is_reference and self._connect is _no_cluster:
                return None
            hint = "add it with -f" if is_reference else "pass its files with --source"
            raise ComponentError(
                f"{plural}/{key.name} needs a cluster, or {hint}: {error}"
            ) from None


def _plural_of(obj: Json) -> str | None:
    return _PLURALS.get((obj["apiVersion"], obj["kind"]))


def _takeover(component: Component, revision: Revision, status: Status) -> tuple[str, ...]:
    if not (takeover := revision.content.takeover) or status.helm_release:
        return ()
    release = f"{component.target_namespace}/{component.release_name}"
    return (f"take over revision {takeover.helm_revision} of the Helm release {release}",)


async def _no_cluster() -> NoReturn:
    raise NoCluster("none is used for this")
