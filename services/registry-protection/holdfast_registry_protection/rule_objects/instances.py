"""Knowing which CRDs have instances, without caching any.

For a kind that has some, one is watched until it goes. For an empty kind, the watch waits for one.
"""

import asyncio
import contextlib
from collections.abc import Callable

from holdfast_common.kube.client import Selection
from holdfast_common.kube.crds import is_established, served_resource
from holdfast_common.kube.errors import Expired, KubeError
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import CRDS, Key, Resource
from holdfast_common.protection.binding import Marks
from holdfast_common.protection.guards import UNSERVED_LOSS, first_instance, instance_loss
from holdfast_common.runtime.iteration import Iteration

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 10.0
#: A new CRD's storage takes a moment, so only a failure that lasts this long is reported.
_TOLERATED_DELAY = 3.0
_WATCH_SECONDS = 300


class Instances:
    """Follows what the deletion of each selected CRD would lose. It runs on the leader."""

    def __init__(
        self, iteration: Iteration, crds: Informer[Marks], on_change: Callable[[Key], None]
    ) -> None:
        #: By CRD, the loss in words, or "" for none. A CRD that is not known yet is missing.
        self.losses: dict[Key, str] = {}
        #: By CRD, why its instances cannot be listed.
        self.failures: dict[Key, str] = {}
        self.on_news: list[Callable[[], None]] = []
        self._iteration, self._client = iteration, iteration.client
        self._crds = crds
        self._on_change = on_change
        self._changed = asyncio.Event()
        crds.on_key.append(lambda _: self._changed.set())
        iteration.background(self._run)

    @property
    def has_looked(self) -> bool:
        return all(key in self.losses or key in self.failures for key, _ in self._selected())

    def _selected(self) -> set[tuple[Key, tuple[str, int]]]:
        cache = self._crds.cache
        return {(crd.key, (crd.uid, crd.generation)) for crd in cache if crd.fields.selected}

    async def _run(self) -> None:
        await self._iteration.manager_context.elected.wait()
        await self._crds.synced.wait()
        following: dict[tuple[Key, tuple[str, int]], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                selected = self._selected()
                for crd in following.keys() - selected:
                    following.pop(crd).cancel()
                    self.losses.pop(crd[0], None)
                    self.failures.pop(crd[0], None)
                for crd in selected - following.keys():
                    following[crd] = tasks.create_task(self._follow(crd[0]))
                await self._changed.wait()

    async def _follow(self, key: Key) -> None:
        delay = _FIRST_DELAY
        while True:
            try:
                crd = await self._client.get(CRDS, key)
                if not (kind := served_resource(crd)):
                    self._note(key, UNSERVED_LOSS if is_established(crd) else "")
                while kind:
                    instance, version = await first_instance(self._client, kind)
                    self._note(key, instance_loss(kind, instance))
                    await self._until_change(kind, instance, version)
                    delay = _FIRST_DELAY
            except Expired:
                delay = _FIRST_DELAY
            except KubeError as error:
                if delay > _TOLERATED_DELAY:
                    self.failures[key] = f"{key.name} cannot be listed: {error}"
                    self._tell()
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_DELAY)

    async def _until_change(self, kind: Resource, instance: Key | None, version: str) -> None:
        selection, awaited = Selection(metadata_only=True), "ADDED"
        if instance:
            by_name = f"metadata.name={instance.name}"
            selection, awaited = Selection(instance.namespace, "", by_name, True), "DELETED"
        while True:
            events = self._client.watch(kind, selection, version, _WATCH_SECONDS)
            async with contextlib.aclosing(events):
                async for event, obj in events:
                    if event == awaited:
                        return
                    version = obj["metadata"]["resourceVersion"] if obj else version
            await asyncio.sleep(_FIRST_DELAY)

    def _note(self, key: Key, loss: str) -> None:
        self.losses[key] = loss
        self.failures.pop(key, None)
        self._on_change(key)
        self._tell()

    def _tell(self) -> None:
        for listener in self.on_news:
            listener()
