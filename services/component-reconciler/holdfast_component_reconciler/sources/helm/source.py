"""The Helm source, which reads an index or a registry, by its repository's scheme."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import HelmSpec
from holdfast_component_reconciler.semver import parse_range
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.helm.indexed import IndexedChart, repository_of
from holdfast_component_reconciler.sources.helm.registered import RegisteredChart, url_of
from holdfast_component_reconciler.sources.oci.reference import Repository
from holdfast_component_reconciler.sources.protocol import Source


@dataclass(frozen=True)
class HelmSource:
    """A source whose files are a chart from a Helm repository of either kind."""

    spec: HelmSpec
    access: Access

    @staticmethod
    def check(spec: HelmSpec) -> None:
        in_registry = spec.repository.startswith("oci://")
        if in_registry:
            Repository.at(url_of(spec))
        else:
            repository_of(spec)
        if spec.version:
            parse_range(spec.version.replace("_", "+") if in_registry else spec.version)

    async def resolve(self) -> ResolvedArtifact:
        return await (await self._chart()).resolve()

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return await (await self._chart()).cache_key(artifact)

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        return await (await self._chart()).fetch(resolved, folder)

    async def _chart(self) -> Source:
        if self.spec.repository.startswith("oci://"):
            return await RegisteredChart.of(self.spec, self.access)
        return await IndexedChart.of(self.spec, self.access)
