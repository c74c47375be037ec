"""Keeping the BlueprintVersions that Components name, and their Blueprints, and no others."""

import contextlib
import time
import weakref
from typing import Any

from holdfast_common import (
    Conflict,
    Iteration,
    Key,
    NotFound,
    add_finalizer,
    remove_finalizer,
)
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import AlreadyExists
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry, key_of
from holdfast_common.runtime.results import Requeue, Result
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.controllers.component_graph import ComponentGraph
from holdfast_component_reconciler.controllers.triggers import Cached, Triggers
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.sources.blueprint import Version, version_object, version_of

#: A user in a namespace that we do not watch sends no event when it lets the version go.
_LOOK_AGAIN = Requeue(60.0)
#: The cache may show a new version before its user. Waiting saves a list of all Components.
_TIME_TO_BE_NAMED = 10.0


def _stem(version: Key) -> Key:
    return Key(version.namespace, version.name.rpartition("--")[0])


def _stem_of(blueprint: Key) -> Key:
    return _stem(Version(blueprint, "").key)


async def preserve_version(
    client: Client, versions: Informer[None], resolved: ResolvedArtifact
) -> None:
    """Keep a Blueprint's files as a BlueprintVersion. Does nothing for other sources."""
    version = version_of(resolved.artifact)
    if version and resolved.files is not None and not versions.cache.get(version.key):
        body = version_object(version, resolved.artifact.revision, resolved.files)
        with contextlib.suppress(AlreadyExists):
            await client.create(versions.resource, body)


class BlueprintKeeper:
    """Deletes unused BlueprintVersions, and keeps a Blueprint from going while it has any."""

    def __init__(
        self,
        iteration: Iteration,
        client: Client,
        triggers: Triggers,
        graph: FreshRead[ComponentGraph],
        upstream: Upstream,
    ) -> None:
        self._client = client
        self._events = iteration.events
        self._triggers = triggers
        self._graph = graph
        self._upstream = upstream
        self._unused_since: dict[Key, float] = {}
        self._new_until: dict[Key, float] = {}
        #: For each namespace that a worker is asking about, the stems of its versions.
        self._stems: weakref.WeakValueDictionary[str, FreshRead[set[Key]]] = (
            weakref.WeakValueDictionary()
        )
        self._of_blueprint = triggers.versions.cache.add_index(lambda entry: [_stem(entry.key)])
        needed: list[Informer[Any]] = [triggers.components, triggers.versions, triggers.blueprints]
        leases = [upstream.leases] if upstream.leases else []
        self._versions = iteration.controller(
            "blueprintversion", self._clean_up, triggers.versions, after=needed, after_trying=leases
        )
        self._blueprints = iteration.controller(
            "blueprint", self._hold, triggers.blueprints, after=needed, after_trying=leases
        )
        triggers.components.on_change.append(self._component_changed)
        triggers.versions.on_change.append(self._version_changed)
        upstream.on_free += [self._versions.resync, self._blueprints.resync]

    def _component_changed(self, old: Cached | None, new: Cached | None) -> None:
        if old and (left := old.fields.version) and left != (new and new.fields.version):
            self._unused_since[left.key] = time.monotonic()
            self._new_until.pop(left.key, None)
            self._versions.enqueue(left.key)
            if self._triggers.versions.cache.get(left.key) is None:
                del self._unused_since[left.key]

    def _version_changed(self, old: Entry[None] | None, new: Entry[None] | None) -> None:
        if new and not old:
            self._new_until[new.key] = time.monotonic() + _TIME_TO_BE_NAMED
        elif old and not new:
            self._unused_since.pop(old.key, None)
            self._new_until.pop(old.key, None)
            stem = _stem(old.key)
            cache = self._triggers.blueprints.cache
            # Only a very long name is cut short in its versions' names.
            named = [stem] if cache.get(stem) else [entry.key for entry in cache]
            for key in (key for key in named if _stem_of(key) == stem):
                self._blueprints.enqueue(key)

    async def _clean_up(self, key: Key) -> Result:
        entry, users = self._triggers.versions.cache.get(key), self._triggers.by_version
        if entry is None or entry.terminating or users.find(key) or self._upstream.why_wait():
            return None
        if (young_for := self._new_until.get(key, 0) - time.monotonic()) > 0:
            return Requeue(young_for)
        asked = self._unused_since.pop(key, None) or time.monotonic()
        if key in (await self._graph.get(asked)).versions:
            return _LOOK_AGAIN

        def still_unused() -> None:
            if users.find(key):
                raise Conflict(409, "the version has come into use")

        with contextlib.suppress(NotFound):
            await self._client.guarded(still_unused).delete(
                self._triggers.versions.resource,
                key,
                uid=entry.uid,
                resource_version=entry.resource_version,
            )
        return None

    async def _hold(self, key: Key) -> Result:
        resource, entry = (
            self._triggers.blueprints.resource,
            self._triggers.blueprints.cache.get(key),
        )
        if entry is None or self._upstream.why_wait():
            return None
        with contextlib.suppress(NotFound):
            if not entry.terminating:
                await add_finalizer(self._client, resource, entry, OPERATOR)
            elif OPERATOR in entry.finalizers:
                if versions := self._of_blueprint.find(_stem_of(key)):
                    self._say_why(ObjectReference(resource, key, entry.uid), versions)
                elif _stem_of(key) in await self._live_stems(key.namespace):
                    return Requeue(1.0)
                else:
                    await remove_finalizer(self._client, resource, entry, OPERATOR)
        return None

    def _say_why(self, subject: ObjectReference, versions: list[Entry[None]]) -> None:
        if users := [
            user.key for entry in versions for user in self._triggers.by_version.find(entry.key)
        ]:
            self._events.warning(
                subject, "DeletionBlocked", f"still used by Component {join_truncated(users)}"
            )

    async def _live_stems(self, namespace: str) -> set[Key]:
        async def read() -> set[Key]:
            selection = Selection(namespace, metadata_only=True)
            listed = self._client.items(self._triggers.versions.resource, selection)
            return {_stem(key_of(version)) async for version in listed}

        return await self._stems.setdefault(namespace, FreshRead(read)).get()
