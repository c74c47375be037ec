"""What every kind of source can do."""

from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path
from typing import Protocol

from holdfast_common import Key
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact

#: Reads an object as the service, by its resource's plural. Raises Retriable if that is unserved.
Read = Callable[[str, Key], Awaitable[Json | None]]


class Source(Protocol):
    """A place that offers artifacts."""

    async def resolve(self) -> ResolvedArtifact:
        """Return what the source offers now. Raises ComponentError or Retriable."""

    async def cache_key(self, artifact: Artifact) -> Hashable:
        """Return the key under which the artifact is cached.

        It is never the digest alone: claiming another tenant's would be enough to get its files.
        """

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        """Put the artifact's verified files into the folder. Returns their size on the disk."""
