"""Flux's sources, which all publish `status.artifact`."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.spec import SourceObject
from holdfast_component_reconciler.errors import Retriable
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.protocol import Read

KINDS = {
    "gitrepositories": "GitRepository",
    "ocirepositories": "OCIRepository",
    "buckets": "Bucket",
    "helmcharts": "HelmChart",
}


@dataclass(frozen=True)
class FluxSource:
    """A source whose artifact is published by one of Flux's objects."""

    reference: SourceObject
    read: Read
    downloader: Downloader

    async def resolve(self) -> ResolvedArtifact:
        obj = await self.read(*self.reference)
        offered = artifact_of(obj) if obj else "does not exist"
        if isinstance(offered, str):
            raise Retriable(f"{KINDS[self.reference.plural]} {self.reference.key} {offered}")
        return ResolvedArtifact(offered)

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return artifact.url, artifact.digest

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        return await self.downloader.unpack(resolved.artifact, None, folder)


def artifact_of(source: Json) -> Artifact | str:
    """Return the source's artifact, or a text that says why it has no usable one."""
    status = source.get("status")
    status = status if isinstance(status, dict) else {}
    ready = find_condition(status, "Ready") or {}
    if ready.get("status") != "True":
        return f"is not ready: {ready['message']}" if ready.get("message") else "is not ready"
    if ready.get("observedGeneration") != source["metadata"].get("generation"):
        return "is not ready: Flux has not seen its latest change yet"
    artifact = status.get("artifact")
    parts = (
        [artifact.get(name) for name in ("url", "digest", "revision")]
        if isinstance(artifact, dict)
        else []
    )
    if not parts or not all(part and isinstance(part, str) for part in parts):
        return "has no artifact with a url, digest and revision"
    url, digest, revision = map(str, parts)
    return Artifact(url, digest, revision)
