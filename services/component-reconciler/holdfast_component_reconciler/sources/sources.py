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
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.api.remotes import GitSpec, HelmSpec, OciSpec, Remote
from holdfast_component_reconciler.api.settings import Artifacts
from holdfast_component_reconciler.api.spec import HttpRepository, SourceReference
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.blueprint import BlueprintSource
from holdfast_component_reconciler.sources.cache import ArtifactCache
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.flux import FluxSource
from holdfast_component_reconciler.sources.git.source import GitSource
from holdfast_component_reconciler.sources.helm.source import HelmSource
from holdfast_component_reconciler.sources.http import HttpSource
from holdfast_component_reconciler.sources.input_secrets import require_unchanged
from holdfast_component_reconciler.sources.oci.source import OciSource
from holdfast_component_reconciler.sources.polls import Polls
from holdfast_component_reconciler.sources.protocol import Read, Source
from holdfast_component_reconciler.sources.web import Web
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workspace import Workspace

_BUILT_IN = {each.plural: each for each in (CONFIG_MAPS, SECRETS)}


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
    def __init__(self, limits: Artifacts, workspace: Workspace, workers: Workers) -> None:
        self.workers = workers
        self._polls = Polls()
        self.web = Web(limits)
        self.cache = ArtifactCache(workspace, limits.cache_size)
        self._downloader = Downloader(self.web, limits, workspace, workers)

    async def close(self) -> None:
        """It can be used again afterwards."""
        await self._polls.close()
        await self.web.close()
        await self.workers.close()

    def open(self, reference: SourceReference, read: Read, not_before: float = -math.inf) -> Source:
        """A shared answer from before `not_before`, on the event loop's clock, is not used."""
        if isinstance(reference, Remote):
            return remote_source(reference, self.access(reference, read, not_before))
        if isinstance(reference, HttpRepository):
            return HttpSource(reference, self._downloader)
        if reference.plural == "blueprints":
            return BlueprintSource(reference.key, read, self._downloader)
        return FluxSource(reference, read, self._downloader)

    def access(self, remote: Remote, read: Read, not_before: float = -math.inf) -> Access:
        return Access(
            remote.namespace, read, self._downloader, self._polls, remote.interval, not_before
        )

    @contextlib.asynccontextmanager
    async def fetched(
        self, source: Source, resolved: ResolvedArtifact, *, whole: bool = True
    ) -> AsyncIterator[Path]:
        """The artifact's files, for as long as the block lasts. Raises Unfetchable."""

        async def fill(folder: Path) -> int:
            try:
                if isinstance(source, GitSource | HelmSource | OciSource):
                    fetch = functools.partial(source.fetch, resolved, folder)
                    return await source.access.unless_failed(("fetch", key), fetch)
                return await source.fetch(resolved, folder)
            except ComponentError as error:
                unfetchable = Unfetchable(str(error))
                unfetchable.retry_after = error.retry_after
                raise unfetchable from None

        key = await source.cache_key(resolved.artifact)
        async with self.cache.use(key, fill, whole=whole) as folder:
            yield folder


def remote_source(remote: Remote, access: Access) -> Source:
    match remote.spec:
        case GitSpec():
            return GitSource(remote.spec, access)
        case HelmSpec():
            return HelmSource(remote.spec, access)
        case OciSpec():
            return OciSource(remote.spec, access)
