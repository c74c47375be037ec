"""`httpRepository`: a tarball at a URL, whose headers say when it has changed."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.sources.download import Downloader


@dataclass(frozen=True)
class HttpSource:
    """A source whose files are a tarball at a URL."""

    repository: HttpRepository
    downloader: Downloader

    async def resolve(self) -> ResolvedArtifact:
        return ResolvedArtifact(await self.downloader.web.artifact_at(self.repository))

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return artifact.url, artifact.digest, self.repository

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        return await self.downloader.unpack(resolved.artifact, self.repository, folder)
