"""The watches, and which Components each change wakes."""

import asyncio
import functools
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from holdfast_common import Iteration, Key
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import CONFIG_MAPS, SECRETS, Entry, Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.names import FLUX_PLURALS, ORPHAN_FINALIZER
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.api.spec import SourceObject
from holdfast_component_reconciler.controllers.summary import Summary, summarize
from holdfast_component_reconciler.revisions.secrets import component_of
from holdfast_component_reconciler.sources import flux

Cached = Entry[Summary]


def _nothing(_: Json) -> None:
    return None


class Triggers:
    """Wakes the Components that a change concerns.

    Every shard caches all Components, since dependencies and Blueprints reach across shards.
    """

    def __init__(self, iteration: Iteration, shard: str, cross_namespace: bool) -> None:
        resources = iteration.resources
        self.shard = Selector.parse(shard)
        self.summarize = functools.partial(
            summarize, shard=self.shard, cross_namespace=cross_namespace
        )
        self.components = iteration.watch(resources["components"], self.summarize, page_size=100)
        self.blueprints = iteration.watch(resources["blueprints"], _nothing, metadata_only=True)
        self.versions = iteration.watch(
            resources["blueprintversions"], _nothing, metadata_only=True
        )
        self.secrets = iteration.watch(SECRETS, component_of, metadata_only=True, best_effort=True)
        # A cluster has many ConfigMaps, so they are watched only once a Component reads one.
        self._reads_config_maps = asyncio.Event()
        self.config_maps = iteration.watch(
            CONFIG_MAPS,
            _nothing,
            metadata_only=True,
            best_effort=True,
            once=self._reads_config_maps,
        )
        self.flux: dict[str, Informer[Artifact | str]] = {
            plural: iteration.watch(resources[plural], flux.artifact_of, best_effort=True)
            for plural in FLUX_PLURALS
            if plural in resources
        }
        #: Reconciles a Component, and has it read its inputs again.
        self.wake: Callable[[Key], None] = lambda _: None
        #: When we first saw each Component being deleted.
        self.deleted_since: dict[Key, float] = {}
        #: Those of them that we saw with the finalizer of `--cascade=orphan`.
        self.orphaned: set[Key] = set()
        #: When we saw the annotations of each Component with a polled source change. All that ask
        #: for a reconcile together thus share one poll.
        self.requested_since: dict[Key, float] = {}
        cache = self.components.cache
        self.by_version = cache.add_index(
            lambda entry: [v.key] if (v := entry.fields.version) else []
        )
        self.by_dependency = cache.add_index(lambda entry: entry.fields.dependencies)
        self._by_source = cache.add_index(lambda entry: [entry.fields.source])
        self._by_secret = cache.add_index(
            lambda entry: [Key(entry.key.namespace, n) for n in entry.fields.secrets]
        )
        self._by_config_map = cache.add_index(self._config_maps_of)
        self.components.on_change.append(self._component_changed)
        self.blueprints.on_change.append(self._blueprint_changed)
        self.versions.on_change.append(self._version_changed)
        self.secrets.on_key.append(lambda key: self._wake_all(self._by_secret.find(key)))
        self.config_maps.on_key.append(lambda key: self._wake_all(self._by_config_map.find(key)))
        self.config_maps.on_sync.append(functools.partial(self._wake_readers, self.config_maps))
        # A Component begins to poll only when it is reconciled while the watch is refused.
        for watch in *self.optional, self.config_maps:
            watch.on_forbidden.append(functools.partial(self._wake_readers, watch))
        for plural, informer in self.flux.items():
            informer.on_change.append(functools.partial(self._flux_changed, plural))

    @property
    def optional(self) -> list[Informer[Any]]:
        """The watches that begin at once, and that RBAC may refuse."""
        return [self.secrets, *self.flux.values()]

    def optional_watches_of(self, summary: Summary) -> list[Informer[Any]]:
        """Return those watches of a Component's inputs that RBAC may refuse."""
        watches: list[Informer[Any]] = [self.secrets] if summary.secrets else []
        if summary.config_maps:
            watches.append(self.config_maps)
        if isinstance(summary.source, SourceObject) and summary.source.plural in self.flux:
            watches.append(self.flux[summary.source.plural])
        return watches

    def servers_of(self, key: Key) -> Hashable:
        return (entry := self.components.cache.get(key)) and entry.fields.servers

    def own_keys(self) -> list[Key]:
        return [entry.key for entry in self.components.cache if entry.fields.in_shard]

    def dependencies_of(self, key: Key) -> tuple[Key, ...]:
        entry = self.components.cache.get(key)
        return entry.fields.dependencies if entry else ()

    def sees_inputs_of(self, key: Key) -> bool:
        """Tell whether any change to its source, references or dependencies would have woken it."""
        entry = self.components.cache.get(key)
        if not entry or not all(map(self.components.cache.get, entry.fields.dependencies)):
            return False  # they may be beyond our namespace
        source, needed = entry.fields.source, list[Informer[Any]]()
        if isinstance(source, SourceObject):
            informer: Informer[Any] = self.flux.get(source.plural, self.blueprints)
            found = informer.cache.get(source.key)
            # A Flux source that turns unready wakes nobody.
            if not found or isinstance(found.fields, str):
                return False
            needed.append(informer)
        elif not isinstance(
            source, PolledReference
        ):  # an httpRepository that begins to fail wakes nobody either
            return False
        needed += self.components, self.versions, self.secrets, self.config_maps
        return not any(informer.failure for informer in needed)

    def _wake_all(self, entries: Iterable[Cached | None]) -> None:
        for entry in entries:
            if entry and entry.fields.in_shard:
                self.wake(entry.key)

    def _config_maps_of(self, entry: Cached) -> list[Key]:
        if entry.fields.config_maps:
            self._reads_config_maps.set()
        return [Key(entry.key.namespace, name) for name in entry.fields.config_maps]

    def _wake_readers(self, watch: Informer[Any]) -> None:
        self._wake_all(
            entry
            for entry in self.components.cache
            if watch in self.optional_watches_of(entry.fields)
        )

    def _component_changed(self, old: Cached | None, new: Cached | None) -> None:
        entry = new or old
        if entry is None:
            return
        key = entry.key
        if not new or (old and old.uid != new.uid):
            self.orphaned.discard(key)
        if new and new.terminating and ORPHAN_FINALIZER in new.finalizers:
            self.orphaned.add(key)
        if new is None:
            self.deleted_since.pop(key, None)
            self.requested_since.pop(key, None)
        elif new.terminating:
            self.deleted_since.setdefault(key, time.monotonic())
        elif isinstance(new.fields.source, PolledReference) and (
            not old or old.fields.annotations != new.fields.annotations
        ):
            self.requested_since[key] = asyncio.get_running_loop().time()
        if _asks_for(old) != _asks_for(new) and any(
            entry and entry.fields.in_shard for entry in (old, new)
        ):
            self.wake(key)
        if _offers(old) != _offers(new):
            self._wake_all(self.by_dependency.find(key))
        if new and _waits_with(old) != _waits_with(new):
            self._wake_all(self._behind(new.fields))
        if old and old.fields.dependencies != (new.fields.dependencies if new else ()):
            self._wake_all(
                entry
                for entry in map(self.components.cache.get, old.fields.dependencies)
                if entry and entry.terminating
            )

    def _behind(self, dependent: Summary) -> Iterable[Cached]:
        """Yield its dependencies that would see the same artifact only at their own next poll."""
        if isinstance(dependent.source, PolledReference) and (artifact := dependent.artifact):
            for entry in filter(None, map(self.components.cache.get, dependent.dependencies)):
                if entry.fields.source == dependent.source and not artifact.same_as(
                    entry.fields.artifact
                ):
                    yield entry

    def _blueprint_changed(self, old: Entry[None] | None, new: Entry[None] | None) -> None:
        if (entry := new or old) and (old and old.generation) != (new and new.generation):
            self._wake_all(self._by_source.find(SourceObject("blueprints", entry.key)))

    def _version_changed(self, old: Entry[None] | None, new: Entry[None] | None) -> None:
        if old and not new:
            self._wake_all(self.by_version.find(old.key))

    def _flux_changed(
        self, plural: str, old: Entry[Artifact | str] | None, new: Entry[Artifact | str] | None
    ) -> None:
        # A source is unready during each of its reconciles, which is no news for a Ready Component.
        if (entry := new or old) and (old and old.fields) != (new and new.fields):
            users = self._by_source.find(SourceObject(plural, entry.key))
            offered = new.fields if new else None
            self._wake_all(
                entry
                for entry in users
                if entry.fields.state != "Ready"
                or not (
                    isinstance(offered, str) or (offered and offered.same_as(entry.fields.artifact))
                )
            )


def _asks_for(entry: Cached | None) -> object:
    """Return the fields whose change calls for a reconcile. Our own status writes change none."""
    if entry is None:
        return None
    finalizers = entry.finalizers if entry.terminating else None
    return entry.generation, entry.fields.annotations, entry.fields.in_shard, finalizers


def _waits_with(entry: Cached | None) -> object:
    return entry and (entry.fields.artifact, entry.fields.dependencies)


def _offers(entry: Cached | None) -> object:
    """Return the fields that matter to its dependents. The state Error may mean a cycle."""
    if entry is None:
        return None
    fields = entry.fields
    return (
        fields.ready and fields.artifact and (fields.artifact.digest, fields.artifact.revision),
        fields.dependencies,
        fields.state == "Error",
        fields.behind,
    )
