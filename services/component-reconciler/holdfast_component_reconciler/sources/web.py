"""HEAD and GET of artifacts, within limits of time, size, redirects and addresses."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from pathlib import Path

import aiohttp
from blake3 import blake3
from cachetools import LRUCache
from yarl import URL

from holdfast_common.connect_errors import CannotConnect
from holdfast_common.outbound import redirect_of
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts
from holdfast_component_reconciler.sources.answers import Refusal, save, shown_url
from holdfast_component_reconciler.sources.login import ANONYMOUS, Login
from holdfast_component_reconciler.sources.outbounds import Outbounds

_LONGEST_HEAD = 10.0
_CHECKSUM = re.compile(r'"?(sha256|sha384|sha512|blake3):([0-9a-fA-F]+)"?')
_MOST_TOKENS = 1024


class Web:
    """The HTTP client for all downloads."""

    def __init__(self, limits: Artifacts) -> None:
        self._limits = limits
        self._outbounds = Outbounds(guarded=not limits.allow_link_local)
        #: Authorization headers for registries, each with its end on the event loop's clock.
        self.tokens: LRUCache[Hashable, tuple[str, float]] = LRUCache(_MOST_TOKENS)

    async def close(self) -> None:
        await self._outbounds.close()

    async def artifact_at(self, repository: HttpRepository) -> Artifact:
        return (await self._head(repository))[0]

    async def download(self, artifact: Artifact, file: Path, origin: HttpRepository | None) -> None:
        """Download an artifact to `file`. Raises ComponentError unless it fits the digest."""
        checksum = _CHECKSUM.fullmatch(artifact.digest)
        if not checksum and origin is None:
            raise ComponentError(
                f"the digest {artifact.digest!r} is not sha256, sha384, sha512 or blake3"
            )
        algorithm = checksum[1] if checksum else "sha256"
        hasher = blake3() if algorithm == "blake3" else hashlib.new(algorithm)
        async with self.request("GET", artifact.url, self._limits.download_timeout) as response:
            if response.status != 200:
                raise self.refusal(artifact.url, response)
            await save(response, artifact.url, file, hasher.update, self._limits)
        if checksum and hasher.hexdigest() != checksum[2].lower():
            found = f"{checksum[1]}:{hasher.hexdigest()}"
            raise ComponentError(
                f"{shown_url(artifact.url)} has the digest {found}, not {artifact.digest}"
            )
        if origin and not checksum:
            await self._confirm(artifact, origin, response.headers.get(_digest_header(origin)))

    async def _confirm(self, artifact: Artifact, origin: HttpRepository, seen: str | None) -> None:
        """Have the server vouch once more for an opaque digest, which cannot be computed."""
        if seen == artifact.digest:
            return
        offered, by_redirect = await self._head(origin)
        # Behind a redirect, the same header is another server's and means something else.
        if offered.digest != artifact.digest or (seen is not None and not by_redirect):
            raise ComponentError(f"{shown_url(artifact.url)} no longer serves {artifact.digest}")

    async def _head(self, repository: HttpRepository) -> tuple[Artifact, bool]:
        name, shown = _digest_header(repository), shown_url(repository.url)
        timeout = min(self._limits.download_timeout, _LONGEST_HEAD)
        async with self.request(
            "HEAD", repository.url, timeout, lambda answer: name in answer.headers
        ) as response:
            if response.status >= 400:
                raise self.refusal(repository.url, response)
            values = []
            for header in (name, repository.revision_header or name):
                value = response.headers.get(header, "")
                if not value or not value.isprintable():
                    raise ComponentError(f"HEAD {shown} answered without the header {header}")
                values.append(value)
            location = redirect_of(response)
            digest, revision = values
            return Artifact(str(location or response.url), digest, revision), location is not None

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        address: str,
        timeout: float,
        is_final: Callable[[aiohttp.ClientResponse], bool] = lambda _: False,
        *,
        login: Login = ANONYMOUS,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request and follow its redirects.

        The deadline holds for the caller's block too.
        """
        what = asked = f"{method} {shown_url(address)}"
        try:
            async with asyncio.timeout(timeout):
                url = URL(address, encoded="%" in address)  # a signed URL must stay as it is
                for _ in range(self._limits.max_redirects + 1):
                    if url.scheme not in ("http", "https") or not url.host or url.user:
                        raise ComponentError(
                            f"{asked}: only http(s) URLs without a user are fetched"
                        )
                    login = login.at(url)  # so a redirect back gets no credentials either
                    sent = {**(headers or {}), **login.headers}
                    async with self._outbounds.use(login.tls) as outbound:
                        what = asked + outbound.via(url)
                        async with await outbound.request(method, url, sent) as answer:
                            if is_final(answer) or (location := redirect_of(answer)) is None:
                                yield answer
                                return
                    url = location
        except TimeoutError:
            raise ComponentError(f"{what} did not end within {timeout:g}s") from None
        except CannotConnect as error:
            raise ComponentError(f"{what} cannot connect: {error}") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise ComponentError(f"{what} failed: {type(error).__name__}") from None
        limit = self._limits.max_redirects
        raise ComponentError(f"{asked}: more than {limit} redirects (artifacts.maxRedirects)")

    def refusal(self, address: str, response: aiohttp.ClientResponse, why: str = "") -> Refusal:
        """Build the error for an unwanted status. `why` explains one that is about credentials."""
        # Over plain HTTP, the status may be the proxy's own.
        via = self._outbounds.via(response.url)
        return Refusal.of(f"{response.method} {shown_url(address)}{via}", response, why)


def _digest_header(repository: HttpRepository) -> str:
    return repository.digest_header or "ETag"
