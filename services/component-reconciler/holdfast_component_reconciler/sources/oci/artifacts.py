"""One repository's artifacts. All Components with the same credentials share its answers."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.api.remotes import HelmSpec, OciSpec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import archive
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.answers import Refusal
from holdfast_component_reconciler.sources.credentials import Credentials, credentials_for
from holdfast_component_reconciler.sources.download import new_budget
from holdfast_component_reconciler.sources.oci.manifests import Descriptor
from holdfast_component_reconciler.sources.oci.reference import Repository, as_digest, as_tag
from holdfast_component_reconciler.sources.oci.registry import Registry
from holdfast_component_reconciler.sources.oci.session import Session
from holdfast_component_reconciler.sources.oci.signatures import Keys, keys_of, require_signed
from holdfast_component_reconciler.sources.oci.tags import highest_tag

_MOST_LAYERS = 20
_TITLE = "org.opencontainers.image.title"


@dataclass(frozen=True)
class OciArtifacts:
    """Resolves, verifies and unpacks the artifacts of one repository in a registry."""

    registry: Registry
    access: Access
    keys: Keys
    # Whether only Helm charts are accepted.
    charts: bool

    @classmethod
    async def of(cls, url: str, spec: HelmSpec | OciSpec, access: Access) -> "OciArtifacts":
        repository = Repository.at(url, insecure=spec.insecure)
        place = repository.server / repository.name
        credentials = await credentials_for(place, spec.secret_ref, access)
        keys = await keys_of(spec.verify, access)
        return cls(
            open_registry(repository, credentials, access), access, keys, isinstance(spec, HelmSpec)
        )

    @property
    def key(self) -> Hashable:
        return self.registry.session.key, self.keys, self.charts

    async def tag_in(self, constraint: str) -> str:
        semver.parse_range(constraint)

        async def ask(_: object) -> tuple[bytes, bytes]:
            tags = "\n".join(await self.registry.tags()).encode()
            return tags, hashlib.sha256(tags).digest()

        tags, checksum = await self.access.poll(("tags", self.registry.session.key), ask)
        question = constraint, self.registry.url, self.charts
        run = self.access.downloader.workers.run
        tag = await self.access.once(
            ("tag in range", checksum, question),
            lambda: run("choosing a tag", highest_tag, tags, *question),
        )
        return as_tag(tag)

    async def digest_at(self, reference: str) -> str:
        """Poll the manifest's digest for a checked tag or digest.

        Raises unless signed as required.
        """

        async def ask(last: str | None) -> str:
            if last and await self.registry.claimed_digest(reference) == last:
                return last
            return (await self.content_at(reference))[0]

        key = "manifest", self.registry.session.key, reference, self.charts
        await self._require_signed(digest := await self.access.poll(key, ask))
        return digest

    async def content_at(self, reference: str) -> tuple[str, Descriptor]:
        """Fetch a manifest, and return its digest and the layer with the files."""
        digest, layer, _ = await self._layers_at(reference)
        return digest, layer

    async def _layers_at(self, reference: str) -> tuple[str, Descriptor, list[Descriptor]]:
        """Like `content_at`, and also return the layers that are not used."""
        what = f"{self.registry.url}{'@' if ':' in reference else ':'}{reference}"
        try:
            digest, manifest = await self.registry.manifest(reference)
            if inner := manifest.only_artifact():
                _, manifest = await self.registry.manifest(as_digest(inner.digest))
        except Refusal as refusal:
            if refusal.status == 404:
                raise ComponentError(f"{what} does not exist: {refusal}") from None
            raise
        layer = manifest.content(what, chart=self.charts)
        return digest, layer, [other for other in manifest.layers or () if other != layer]

    async def unpack(self, digest: str, folder: Path) -> int:
        """Verify and unpack an artifact, and return its size on the disk.

        The digest may come from a status, so it is not trusted.
        """
        await self._require_signed(as_digest(digest))
        _, layer, others = await self._layers_at(digest)
        size = await self.unpack_layer(layer, folder)
        if self.charts:  # its other layer is a provenance file
            return size
        if len(others) > _MOST_LAYERS:
            raise ComponentError(f"the artifact has more than {_MOST_LAYERS} layers; push one")
        for other in others:
            await self._record_unused(other, folder)
        return size

    async def _record_unused(self, layer: Descriptor, folder: Path) -> None:
        downloader, title = self.access.downloader, (layer.annotations or {}).get(_TITLE, "")
        async with downloader.workspace.scratch() as scratch:
            await self.registry.download(layer.digest, packed := scratch / "packed")
            (scratch / "files").mkdir()
            job = packed, title, scratch / "files", folder, new_budget(downloader.limits)
            await downloader.workers.run("listing a layer", archive.record_unused, *job)

    async def unpack_layer(self, layer: Descriptor, folder: Path) -> int:
        downloader = self.access.downloader
        async with downloader.workspace.scratch() as scratch:
            await self.registry.download(layer.digest, packed := scratch / "packed")
            # Tools disagree on whether the media type says that a layer is compressed.
            job = packed, folder, new_budget(downloader.limits), archive.is_gzipped(packed)
            return await downloader.workers.run("unpacking the artifact", archive.unpack, *job)

    async def _require_signed(self, digest: str) -> None:
        """Check the signature anew at each poll, since deleting one is how it is withdrawn."""

        async def check(_: object) -> bool:
            await require_signed(self.registry, digest, self.keys, self.access.downloader.workers)
            return True

        if self.keys:
            await self.access.poll(("signed", self.key, digest), check)


def open_registry(repository: Repository, credentials: Credentials, access: Access) -> Registry:
    web, limits = access.downloader.web, access.downloader.limits
    return Registry(Session(repository, credentials, web, limits.download_timeout), limits)
