"""Turning an artifact's URL, or a Blueprint's text, into files on the disk."""

from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.settings import Artifacts
from holdfast_component_reconciler.sources import archive
from holdfast_component_reconciler.sources.blueprint_files import write_files
from holdfast_component_reconciler.sources.web import Web
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workspace import Workspace


@dataclass(frozen=True)
class Downloader:
    """Puts artifacts onto the disk, within the configured limits."""

    web: Web
    limits: Artifacts
    workspace: Workspace
    workers: Workers

    async def unpack(self, artifact: Artifact, origin: HttpRepository | None, folder: Path) -> int:
        """Download and unpack an artifact, and return its size on the disk."""
        async with self.workspace.scratch() as scratch:
            await self.web.download(artifact, scratch / "packed", origin)
            packed, budget = scratch / "packed", new_budget(self.limits)
            return await self.workers.run(
                "unpacking the artifact", archive.unpack, packed, folder, budget
            )

    async def write(self, files: dict[str, str], folder: Path) -> int:
        """Write a Blueprint's files, and return their size on the disk."""
        budget = new_budget(self.limits)
        return await self.workers.run(
            "writing the Blueprint's files", write_files, files, folder, budget
        )


def new_budget(limits: Artifacts) -> archive.SizeLimit:
    return archive.SizeLimit(limits.max_files, limits.max_unpacked_size)
