"""From an artifact's URL to its unpacked files."""

from dataclasses import dataclass
from pathlib import Path

from holdfast_common.concurrency import in_thread
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.settings import Artifacts
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.sources import archive
from holdfast_component_reconciler.sources.web import Web


@dataclass(frozen=True)
class Downloader:
    web: Web
    limits: Artifacts
    workspace: Workspace

    async def unpack(self, artifact: Artifact, origin: HttpRepository | None, folder: Path) -> int:
        """Returns the size on the disk."""
        budget = archive.Budget(self.limits)
        async with self.workspace.scratch() as scratch:
            await self.web.download(artifact, scratch / "packed", origin)
            await in_thread(archive.unpack, scratch / "packed", folder, budget)
        return budget.on_disk
