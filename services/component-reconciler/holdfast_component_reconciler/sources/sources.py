"""Asking any kind of source what it offers, and getting that onto the disk."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from holdfast_common import Key
from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import Json
from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.spec import HttpRepository, Source
from holdfast_component_reconciler.config import Artifacts
from holdfast_component_reconciler.sources import archive, blueprint, flux
from holdfast_component_reconciler.sources.cache import Store
from holdfast_component_reconciler.sources.web import Web

#: Reads an object as the operator, by its resource's plural. Raises Retriable if that is unserved.
Read = Callable[[str, Key], Awaitable[Json | None]]
_BLOCK = 4096


class Unfetchable(ComponentError):
    """The bytes that an artifact's digest stands for cannot be had."""


@dataclass(frozen=True)
class ResolvedArtifact:
    artifact: Artifact
    #: A Blueprint's, if they came with the answer.
    files: dict[str, str] | None = None


class Sources:
    def __init__(self, limits: Artifacts, workspace: Workspace) -> None:
        self.web = Web(limits)
        self.store = Store(workspace, limits.cache_size)
        self._limits = limits
        self._workspace = workspace

    async def offer(self, source: Source, read: Read) -> ResolvedArtifact:
        if isinstance(source, HttpRepository):
            return ResolvedArtifact(await self.web.offer(source))
        name = f"{flux.KINDS.get(source.plural, 'Blueprint')} {source.key}"
        obj = await read(*source)
        if obj is None:
            raise Retriable(f"{name} does not exist")
        if source.plural not in flux.KINDS:
            return ResolvedArtifact(blueprint.artifact_of(obj), blueprint.files_of(obj))
        offered = flux.offer_of(obj)
        if isinstance(offered, str):
            raise Retriable(f"{name} {offered}")
        return ResolvedArtifact(offered)

    def fetched(
        self, source: Source, offer: ResolvedArtifact, read: Read
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        """The artifact's files, for as long as the block lasts. Raises Unfetchable."""
        artifact = offer.artifact
        origin = source if isinstance(source, HttpRepository) else None
        # A URL that a server or a Flux status gave must never be taken for a Blueprint's.
        in_cluster = not isinstance(source, HttpRepository) and source.plural == "blueprints"
        version = blueprint.version_of(artifact) if in_cluster else None

        async def fill(folder: Path) -> int:
            try:
                if version is None:
                    return await self._download(artifact, origin, folder)
                files = offer.files if offer.files is not None else await _preserved(version, read)
                size = await in_thread(blueprint.write_files, files, folder)
                return size + _BLOCK * (len(files) + 1)
            except ComponentError as error:
                raise Unfetchable(str(error)) from None

        # Never the digest alone: claiming another tenant's would then be enough to get its files.
        key = version or (artifact.url, artifact.digest, origin)
        return self.store.use(key, fill)

    async def _download(
        self, artifact: Artifact, origin: HttpRepository | None, folder: Path
    ) -> int:
        budget = archive.Budget(self._limits)
        async with self._workspace.scratch() as scratch:
            await self.web.download(artifact, scratch / "packed", origin)
            await in_thread(archive.unpack, scratch / "packed", folder, budget)
        return budget.on_disk


async def _preserved(version: blueprint.Version, read: Read) -> dict[str, str]:
    for plural, key in (("blueprintversions", version.key), ("blueprints", version.blueprint)):
        obj = await read(plural, key)
        if obj and blueprint.digest_of_files(files := blueprint.files_of(obj)) == version.digest:
            return files
    raise ComponentError(f"BlueprintVersion {version.key} is gone or was changed")
