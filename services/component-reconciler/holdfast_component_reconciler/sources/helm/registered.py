"""A chart in a registry."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import HelmSpec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.oci.artifacts import OciArtifacts
from holdfast_component_reconciler.sources.oci.reference import as_tag


@dataclass(frozen=True)
class RegisteredChart:
    """A source whose chart is in an OCI registry."""

    artifacts: OciArtifacts
    version: str

    @classmethod
    async def of(cls, spec: HelmSpec, access: Access) -> "RegisteredChart":
        return cls(await OciArtifacts.of(url_of(spec), spec, access), spec.version or "*")

    async def resolve(self) -> ResolvedArtifact:
        if semver.parse_version(self.version.replace("_", "+"), three_parts=True):
            tag = as_tag(self.version)
        else:
            tag = await self.artifacts.tag_in(self.version)
        digest, url = await self.artifacts.digest_at(tag), self.artifacts.registry.url
        return ResolvedArtifact(Artifact(url, digest, tag.replace("_", "+")))

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return self.artifacts.key, artifact.digest

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        return await self.artifacts.unpack(resolved.artifact.digest, folder)


def url_of(spec: HelmSpec) -> str:
    if not spec.chart:
        raise ComponentError("the chart's name is empty")
    if spec.digest or spec.pass_credentials:
        raise ComponentError(
            "digest and passCredentials are only for a repository with an index.yaml; "
            "in a registry, spec.digest waits for one manifest"
        )
    return f"{spec.repository.rstrip('/')}/{spec.chart}"
