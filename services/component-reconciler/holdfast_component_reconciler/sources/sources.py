"""Picking the kind of source for a reference, and getting its artifact onto the disk."""

import contextlib
import functools
import math
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from holdfast_common import Key
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import CONFIG_MAPS, SECRETS, Json, Resource
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.api.spec import HttpRepository, SourceReference
from holdfast_component_reconciler.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.settings import Artifacts
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.blueprint import BlueprintSource
from holdfast_component_reconciler.sources.cache import ArtifactCache
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.flux import FluxSource
from holdfast_component_reconciler.sources.http import HttpSource
from holdfast_component_reconciler.sources.input_secrets import require_unchanged
from holdfast_component_reconciler.sources.kinds import remote_source
from holdfast_component_reconciler.sources.polls import Polls
from holdfast_component_reconciler.sources.protocol import Read, Source
from holdfast_component_reconciler.sources.web import Web
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workspace import Workspace

_BUILT_IN = {resource.plural: resource for resource in (CONFIG_MAPS, SECRETS)}


def reader(client: Client, resources: Mapping[str, Resource]) -> Read:
    async def read(plural: str, key: Key) -> Json | None:
        resource = _BUILT_IN.get(plural) or resources.get(plural)
        if resource is None:
            raise Retriable(f"the cluster does not serve {plural}; is its CRD installed?")
        found = await client.find(resource, key)
        if found and resource is SECRETS:
            require_unchanged(found)
        return found

    return read


class Sources:
    """Opens sources of every kind, and holds the polls, connections and cache that they share."""

    def __init__(self, limits: Artifacts, workspace: Workspace, workers: Workers) -> None:
        self.workers = workers
        self._polls = Polls()
        self.web = Web(limits)
        self.cache = ArtifactCache(workspace, limits.cache_size)
        self._downloader = Downloader(self.web, limits, workspace, workers)

    async def close(self) -> None:
        """Stop the polls, connections and workers. The object can be used again afterwards."""
        await self._polls.close()
        await self.web.close()
        await self.workers.close()

    def open(self, reference: SourceReference, read: Read, not_before: float = -math.inf) -> Source:
        """Return the source for a reference.

        A shared answer from before `not_before`, on the event loop's clock, is not used.
        """
        if isinstance(reference, PolledReference):
            return remote_source(reference, self.access(reference, read, not_before))
        if isinstance(reference, HttpRepository):
            return HttpSource(reference, self._downloader)
        if reference.plural == "blueprints":
            return BlueprintSource(reference.key, read, self._downloader)
        return FluxSource(reference, read, self._downloader)

    def access(self, remote: PolledReference, read: Read, not_before: float = -math.inf) -> Access:
        return Access(
            remote.namespace, read, self._downloader, self._polls, remote.interval, not_before
        )

    @contextlib.asynccontextmanager
    async def fetched(
        self, source: Source, resolved: ResolvedArtifact, *, whole: bool = True
    ) -> AsyncIterator[Path]:
        """Lend a folder with the artifact's files for as long as the block lasts.

        Raises Unfetchable.
        """

        async def fill(folder: Path) -> int:
            try:
                fetch = functools.partial(source.fetch, resolved, folder)
                access: Access | None = getattr(source, "access", None)  # a polled source has one
                return await (access.unless_failed(("fetch", key), fetch) if access else fetch())
            except ComponentError as error:
                unfetchable = Unfetchable(str(error))
                unfetchable.retry_after = error.retry_after
                raise unfetchable from None

        key = await source.cache_key(resolved.artifact)
        async with self.cache.use(key, fill, whole=whole) as folder:
            yield folder
