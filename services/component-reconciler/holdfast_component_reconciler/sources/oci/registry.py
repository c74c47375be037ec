"""Reading one repository of a registry. Whatever has a digest is checked against it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
from yarl import URL

from holdfast_common.config.units import in_words
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts
from holdfast_component_reconciler.sources import answers
from holdfast_component_reconciler.sources.oci import manifests
from holdfast_component_reconciler.sources.oci.manifests import Descriptor, Manifest
from holdfast_component_reconciler.sources.oci.reference import DIGEST, as_digest
from holdfast_component_reconciler.sources.oci.session import Session

_LARGEST_MANIFEST = 4 << 20
_LARGEST_LIST = 8 << 20
_MOST_PAGES = 1000
_TAGS_ON_A_PAGE = 1000
_ACCEPT = {"Accept": ", ".join(manifests.MEDIA_TYPES)}
_DIGEST_HEADER = "Docker-Content-Digest"

T = TypeVar("T")


class _Tags(msgspec.Struct):
    tags: list[str] | None


@dataclass(frozen=True)
class Registry:
    """A client for the tags, manifests and blobs of one repository."""

    session: Session
    limits: Artifacts

    @property
    def url(self) -> str:
        return self.session.repository.url

    async def tags(self) -> list[str]:
        """List all tags. `Link` is optional, so a full page is followed up with `last`."""
        tags, last = dict[str, None](), ""
        async with self.deadline(f"listing the tags of {self.url}"):
            while sum(map(len, tags)) <= _LARGEST_LIST:
                query = f"list?n={_TAGS_ON_A_PAGE}" + (last and f"&last={quote(last, safe='')}")
                pages, known = await self._pages(self._address("tags", query), _Tags), len(tags)
                tags |= dict.fromkeys(tag for page in pages for tag in page.tags or ())
                final = pages[-1].tags or []
                if len(final) != _TAGS_ON_A_PAGE or len(tags) == known:
                    return list(tags)
                last = final[-1]
        raise ComponentError(f"the tags of {self.url} are more than {in_words(_LARGEST_LIST)}")

    async def referrers(self, digest: str) -> list[Descriptor]:
        """List what refers to a manifest. A server without that API may send any web page."""
        pages = await self._pages(self._address("referrers", digest), Manifest, json_only=True)
        return [descriptor for page in pages for descriptor in page.manifests or ()]

    async def claimed_digest(self, reference: str) -> str | None:
        """Ask for a manifest's digest with HEAD, which registries do not count as a pull."""
        address = self._address("manifests", reference)
        try:
            async with self.session.request("HEAD", address, _ACCEPT) as answer:
                return answer.headers.get(_DIGEST_HEADER)
        except answers.Refusal as refusal:
            if refusal.status in (404, 405, 501):
                return None
            raise

    async def manifest(self, reference: str) -> tuple[str, Manifest]:
        """Fetch a manifest, and return it with its digest.

        `reference` is a checked tag or digest.
        """
        address = self._address("manifests", reference)
        async with self.session.request("GET", address, _ACCEPT) as answer:
            body = await answers.read(answer, address, _LARGEST_MANIFEST)
        claims = reference, answer.headers.get(_DIGEST_HEADER, "")
        digest = _digest_of(body, next(filter(DIGEST.fullmatch, claims), ""), address)
        return digest, manifests.decode(body, Manifest, address)

    async def blob(self, digest: str, limit: int) -> bytes:
        address = self._address("blobs", as_digest(digest))
        async with self.session.request("GET", address) as answer:
            body = await answers.read(answer, address, limit)
        _digest_of(body, digest, address)
        return body

    async def download(self, digest: str, file: Path) -> None:
        address, hasher = self._address("blobs", as_digest(digest)), manifests.hasher_for(digest)
        async with self.session.request("GET", address) as answer:
            await answers.save(answer, address, file, hasher.update, self.limits)
        manifests.checked_digest(hasher, digest, address)

    @contextlib.asynccontextmanager
    async def deadline(self, activity: str) -> AsyncIterator[None]:
        """Apply the download timeout to several requests together."""
        seconds = self.limits.download_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise ComponentError(
                f"{activity} did not end within {seconds:g}s (artifacts.downloadTimeout)"
            ) from None

    async def _pages(self, address: str, kind: type[T], *, json_only: bool = False) -> list[T]:
        what, pages, size = answers.shown_url(address), list[T](), 0
        for _ in range(_MOST_PAGES):
            async with self.session.request("GET", address) as answer:
                if json_only and not answer.content_type.endswith("json"):
                    return pages
                body = await answers.read(answer, address, _LARGEST_LIST)
                following = answer.links.get("next")
            if (size := size + len(body)) > _LARGEST_LIST:
                raise ComponentError(f"{what} is larger than {in_words(_LARGEST_LIST)}")
            pages.append(manifests.decode(body, kind, what))
            if not following:
                return pages
            address = str(URL(following["url"]))
        raise ComponentError(f"{what} has more than {_MOST_PAGES} pages")

    def _address(self, kind: str, reference: str) -> str:
        return self.session.repository.address(kind, reference)


def _digest_of(body: bytes, wanted: str, address: str) -> str:
    (hasher := manifests.hasher_for(wanted)).update(body)
    return manifests.checked_digest(hasher, wanted, address)
