"""Live lists of all Components, each serving everyone who asked before it began."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_component_reconciler.controllers.summary import Summary

_GOOD_FOR = 10.0


@dataclass
class Count:
    began: float = -math.inf
    ended: float = -math.inf
    dependencies: dict[Key, tuple[Key, ...]] = field(default_factory=dict)
    dependents: dict[Key, list[Key]] = field(default_factory=dict)
    #: The BlueprintVersions that some status names.
    versions: set[Key] = field(default_factory=set)


class Census:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str | None,
        summarize: Callable[[Json], Summary],
    ) -> None:
        self._client = client
        self._resource = resource
        self._selection = Selection(namespace, page_size=100)
        self._summarize = summarize
        self._latest = Count()
        self._lock = asyncio.Lock()

    async def since(self, asked: float) -> Count:
        async with self._lock:
            if self._latest.began < asked or time.monotonic() - self._latest.ended > _GOOD_FOR:
                self._latest = await self._take()
            return self._latest

    async def _take(self) -> Count:
        count = Count(time.monotonic())
        async for obj in self._client.items(self._resource, self._selection):
            key, summary = key_of(obj), self._summarize(obj)
            if summary.dependencies:
                count.dependencies[key] = summary.dependencies
            for each in summary.dependencies:
                count.dependents.setdefault(each, []).append(key)
            if version := summary.version:
                count.versions.add(version.key)
        count.ended = time.monotonic()
        return count
