"""The source: an artifact by its tag, by a range of tags, or by its digest."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import OciSpec
from holdfast_component_reconciler.semver import parse_range
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.oci.artifacts import OciArtifacts
from holdfast_component_reconciler.sources.oci.reference import Repository, as_digest, as_tag


@dataclass(frozen=True)
class OciSource:
    """A source whose files are an artifact in an OCI registry."""

    spec: OciSpec
    access: Access

    @staticmethod
    def check(spec: OciSpec) -> None:
        Repository.at(spec.url)
        if spec.digest:
            as_digest(spec.digest)
        if spec.tag:
            as_tag(spec.tag)
        if spec.semver:
            parse_range(spec.semver)

    async def resolve(self) -> ResolvedArtifact:
        spec, artifacts = self.spec, await self._artifacts()
        if spec.digest:
            revision = digest = await artifacts.digest_at(as_digest(spec.digest))
        else:
            tag = (
                await artifacts.tag_in(spec.semver) if spec.semver else as_tag(spec.tag or "latest")
            )
            digest = await artifacts.digest_at(tag)
            revision = f"{tag}@{digest}"
        return ResolvedArtifact(Artifact(artifacts.registry.url, digest, revision))

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return (await self._artifacts()).key, artifact.digest

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        return await (await self._artifacts()).unpack(resolved.artifact.digest, folder)

    async def _artifacts(self) -> OciArtifacts:
        return await OciArtifacts.of(self.spec.url, self.spec, self.access)
