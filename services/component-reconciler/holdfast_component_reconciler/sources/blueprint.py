"""Blueprints, which hold their files themselves, and the versions that preserve them."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.digests import GO_ESCAPES
from holdfast_component_reconciler.api.names import API_VERSION
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sources.download import Downloader
from holdfast_component_reconciler.sources.input_secrets import with_secret_files
from holdfast_component_reconciler.sources.protocol import Read

_SCHEME = "blueprint://"
_LONGEST_STEM = 253 - len("--") - 64


class Version(NamedTuple):
    """One state of a Blueprint."""

    blueprint: Key
    digest: str

    @property
    def key(self) -> Key:
        stem = self.blueprint.name[:_LONGEST_STEM].rstrip(".")
        return Key(self.blueprint.namespace, f"{stem}--{self.digest}")


@dataclass(frozen=True)
class BlueprintSource:
    """A source whose files are in a Blueprint."""

    key: Key
    read: Read
    downloader: Downloader

    async def resolve(self) -> ResolvedArtifact:
        if (obj := await self.read("blueprints", self.key)) is None:
            raise Retriable(f"Blueprint {self.key} does not exist")
        return ResolvedArtifact(artifact_of(obj), files_of(obj))

    async def cache_key(self, artifact: Artifact) -> Hashable:
        return Version(self.key, artifact.digest)

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        files = resolved.files
        if files is None:
            files = await self._preserved(Version(self.key, resolved.artifact.digest))
        files = await with_secret_files(files, self.key.namespace, self.read)
        return await self.downloader.write(files, folder)

    async def _preserved(self, version: Version) -> dict[str, str]:
        for plural, key in (("blueprintversions", version.key), ("blueprints", self.key)):
            obj = await self.read(plural, key)
            if obj and digest_of_files(files := files_of(obj)) == version.digest:
                return files
        raise ComponentError(f"BlueprintVersion {version.key} is gone or was changed")


def files_of(obj: Json) -> dict[str, str]:
    return dict((obj.get("spec") or {}).get("files") or {})


def digest_of_files(files: Mapping[str, str]) -> str:
    """Compute exactly upstream's digest of the files, since BlueprintVersions are named by it."""
    spec = {"files": files} if files else {}
    text = json.dumps([spec], sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.translate(GO_ESCAPES).encode()).hexdigest()


def artifact_of(blueprint: Json) -> Artifact:
    digest = digest_of_files(files_of(blueprint))
    metadata = blueprint["metadata"]
    # Marking an object for deletion counts a generation, which must not rerun any hook.
    revision = f"generation:{metadata.get('generation', 1) - ('deletionTimestamp' in metadata)}"
    return Artifact(f"{_SCHEME}{key_of(blueprint)}/{digest}", digest, revision)


def version_of(artifact: Artifact | None) -> Version | None:
    if artifact is None or not artifact.url.startswith(_SCHEME):
        return None
    parts = artifact.url.removeprefix(_SCHEME).split("/")
    return Version(Key(parts[0], parts[1]), parts[2]) if len(parts) == 3 else None


def version_object(version: Version, revision: str, files: Mapping[str, str]) -> Json:
    return {
        "apiVersion": API_VERSION,
        "kind": "BlueprintVersion",
        "metadata": version.key._asdict(),
        "spec": {
            "blueprint": version.blueprint.name,
            "digest": version.digest,
            "revision": revision,
            "files": files,
        },
    }
