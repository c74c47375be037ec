"""A chart in a repository that has an index.yaml."""

import contextlib
import functools
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from yarl import URL

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.remotes import HelmSpec
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import answers, archive
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.answers import shown_url
from holdfast_component_reconciler.sources.credentials import Credentials, credentials_for
from holdfast_component_reconciler.sources.download import new_budget
from holdfast_component_reconciler.sources.helm import catalog
from holdfast_component_reconciler.sources.helm.index import Index, download_index
from holdfast_component_reconciler.sources.helm.urls import chart_url, path_below, repository_url
from holdfast_component_reconciler.sources.login import origin_of
from holdfast_component_reconciler.sources.oci.artifacts import OciArtifacts, open_registry
from holdfast_component_reconciler.sources.oci.manifests import checked_digest, hasher_for
from holdfast_component_reconciler.sources.oci.reference import DIGEST, as_tag, split_url


@dataclass(frozen=True)
class IndexedChart:
    """A source whose chart is listed in a repository's index.yaml."""

    spec: HelmSpec
    access: Access
    #: Its path ends in a slash.
    repository: URL
    credentials: Credentials

    @classmethod
    async def of(cls, spec: HelmSpec, access: Access) -> "IndexedChart":
        repository = repository_of(spec)
        credentials = await credentials_for(repository, spec.secret_ref, access)
        return cls(spec, access, repository, credentials)

    async def resolve(self) -> ResolvedArtifact:
        semver.parse_range(constraint := self.spec.version or "*")
        index = await self._index()
        entry = await self._entry(index, constraint)
        url = chart_url(self.repository, entry.url)
        if self.spec.digest:
            digest = self.spec.digest
        elif not entry.digest:  # then the chart has to be read, so that a pin names one content
            key = "chart's digest", index.checksum, url, entry.version, self._credentials_for(url)
            digest = await self.access.once(key, lambda: self._measure(url, entry.version))
        elif not DIGEST.fullmatch(digest := _with_algorithm(entry.digest)):
            raise ComponentError(f"the index gives {shown_url(url)} a digest that is no SHA-256")
        return ResolvedArtifact(Artifact(shown_url(url), digest, entry.version))

    async def cache_key(self, artifact: Artifact) -> Hashable:
        spec = self.spec
        return self.repository, spec.chart, spec.pass_credentials, self.credentials, artifact

    async def fetch(self, resolved: ResolvedArtifact, folder: Path) -> int:
        artifact, downloader = resolved.artifact, self.access.downloader
        if not DIGEST.fullmatch(artifact.digest):
            raise ComponentError(f"the chart's digest {artifact.digest[:200]!r} is no SHA-256")
        url, credentials = await self._place_of(artifact)
        if url.startswith("oci://"):
            artifacts, reference = self._in_registry(url, artifact.revision, credentials)
            digest, layer = await artifacts.content_at(reference)
            if artifact.digest not in (digest, layer.digest):  # indexes give either
                raise self._other_digest(url, layer.digest, artifact.digest)
            return await artifacts.unpack_layer(layer, folder)
        async with downloader.workspace.scratch() as scratch:
            found = await self._download(
                url, credentials, packed := scratch / "packed", artifact.digest
            )
            if found != artifact.digest:
                raise self._other_digest(url, found, artifact.digest)
            job = packed, folder, new_budget(downloader.limits)
            return await downloader.workers.run("unpacking the chart", archive.unpack, *job)

    async def _index(self) -> Index:
        address = chart_url(self.repository, "index.yaml")
        ask = functools.partial(download_index, address, self.credentials, self.access.downloader)
        index: Index = await self.access.poll(("index", address, self.credentials), ask)
        if index.fault:
            raise ComponentError(f"cannot read {shown_url(address)}: {index.fault}")
        return index

    async def _entry(self, index: Index, constraint: str) -> catalog.Entry:
        chart, repository = self.spec.chart, shown_url(str(self.repository))
        if (packed := index.catalog.get(chart)) is None:
            raise ComponentError(f"{repository} has no chart {chart[:200]!r}")
        what = f"the chart {chart[:200]!r} in {repository}"
        run = self.access.downloader.workers.run
        return await self.access.once(
            ("version in range", hashlib.sha256(packed).digest(), constraint, what),
            lambda: run("choosing a version", catalog.choose, packed, constraint, what),
        )

    async def _place_of(self, artifact: Artifact) -> tuple[str, Credentials]:
        """Find the URL and credentials with which to download the chart.

        The index has the whole URL, but it may be down or have dropped a pinned version.
        """
        with contextlib.suppress(ComponentError):
            entry = await self._entry(await self._index(), artifact.revision)
            if entry.version == artifact.revision:
                url = chart_url(self.repository, entry.url)
                return url, self._credentials_for(url)
        # Others may write the status, so its word does not send the credentials anywhere new.
        if inside := path_below(self.repository, artifact.url):
            return chart_url(self.repository, inside), self.credentials
        return artifact.url, self.credentials.withheld()

    async def _measure(self, url: str, version: str) -> str:
        if url.startswith("oci://"):
            artifacts, reference = self._in_registry(url, version, self._credentials_for(url))
            return (await artifacts.content_at(reference))[1].digest
        async with self.access.downloader.workspace.scratch() as scratch:
            return await self._download(url, self._credentials_for(url), scratch / "packed", "")

    async def _download(self, url: str, credentials: Credentials, file: Path, digest: str) -> str:
        web, limits = self.access.downloader.web, self.access.downloader.limits
        hasher, login = hasher_for(digest), credentials.login
        async with web.request("GET", url, limits.download_timeout, login=login) as answer:
            if answer.status != 200:
                raise web.refusal(url, answer, credentials.at(answer.url).if_refused)
            await answers.save(answer, url, file, hasher.update, limits)
        return checked_digest(hasher, "", shown_url(url))

    def _other_digest(self, url: str, found: str, expected: str) -> ComponentError:
        problem = f"{shown_url(url)} has the digest {found}, not {expected}"
        if self.spec.digest:
            return ComponentError(f"{problem}, which spec.sourceRef.helm.digest names")
        return ComponentError(
            f"{problem}, which the repository's index gives. Take another version or, if you "
            f"trust these bytes, set spec.sourceRef.helm.digest: {found}"
        )

    def _credentials_for(self, url: str) -> Credentials:
        """Choose the credentials for a chart's URL that the index has given."""
        if not self.spec.pass_credentials:
            return self.credentials
        server = split_url(url)[0].server if url.startswith("oci://") else URL(url)
        login = replace(self.credentials.login, origin=origin_of(server))
        return replace(self.credentials, login=login)

    def _in_registry(
        self, url: str, version: str, credentials: Credentials
    ) -> tuple[OciArtifacts, str]:
        repository, reference = split_url(url)
        registry = open_registry(repository, credentials.at(repository.server), self.access)
        return OciArtifacts(registry, self.access, (), charts=True), reference or as_tag(version)


def repository_of(spec: HelmSpec) -> URL:
    """Return the repository's URL, and refuse the fields that only a registry has."""
    repository = repository_url(spec.repository)
    if spec.verify:
        raise ComponentError("verify needs an oci:// repository, where cosign keeps signatures")
    if spec.insecure:
        raise ComponentError(
            "insecure is only for an oci:// repository. An http:// URL needs no flag, "
            "and a private CA goes into the Secret as ca.crt"
        )
    return repository


def _with_algorithm(digest: str) -> str:
    return digest.lower() if ":" in digest else f"sha256:{digest.lower()}"
