"""Requests to a registry, with the login that it asks for."""

import asyncio
import contextlib
import math
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace

import aiohttp
import msgspec
from yarl import URL

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import answers
from holdfast_component_reconciler.sources.credentials import TOKEN, Credentials
from holdfast_component_reconciler.sources.login import origin_of
from holdfast_component_reconciler.sources.oci.manifests import decode
from holdfast_component_reconciler.sources.oci.reference import Repository
from holdfast_component_reconciler.sources.web import Web

_LARGEST_GRANT = 64 << 10
_USUAL_LIFE = 60.0
#: A token is given up a little early, so that it does not end on the way.
_USED_SHARE = 0.9
_PARAMETER = re.compile(r'\b(realm|service|scope)\s*=\s*(?:"([^"]*)"|([^\s,]+))', re.IGNORECASE)


class _Grant(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None
    expires_in: float | None = None


@dataclass(frozen=True)
class Session:
    """Sends requests to one repository, and logs in when the registry asks for that."""

    repository: Repository
    credentials: Credentials
    web: Web
    timeout: float

    @property
    def key(self) -> tuple[URL, str, Credentials]:
        """A key that is equal for all sessions that may see the same content."""
        return self.repository.server, self.repository.name, self.credentials

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, address: str, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, logging in if challenged. Raises Refusal unless the status is 200."""
        login, target = self.credentials.login, address
        known, until = self.web.tokens.get(self.key, ("", 0.0))
        if until > asyncio.get_running_loop().time():
            login = replace(login, authorization=known)
        elif not login.authorization.startswith("Bearer "):
            login = replace(login, authorization="")  # a password waits until it is asked for
        for first in (True, False):
            async with self.web.request(
                method, target, self.timeout, login=login, headers=headers
            ) as answer:
                if answer.status == 200:
                    yield answer
                    return
            credentials = self.credentials.at(answer.url)
            granted = first and answer.status == 401 and await self._meet(answer, credentials)
            if not granted:
                raise self.web.refusal(address, answer, credentials.if_refused)
            login = replace(
                credentials.login, origin=origin_of(answer.url), authorization=granted[0]
            )
            if credentials is self.credentials:
                self.web.tokens[self.key] = granted
            else:  # a registry that only redirects to another, where we are anonymous
                target = str(answer.url)

    async def _meet(
        self, challenge: aiohttp.ClientResponse, credentials: Credentials
    ) -> tuple[str, float] | None:
        """Answer a challenge with the header to try next and its expiry, or with None."""
        own = credentials.login.authorization
        if own.startswith("Bearer "):
            return None
        offers = challenge.headers.getall("WWW-Authenticate", [])
        for offer in offers:
            if found := re.search(r"(?:^|,\s?)bearer\s(.*)", offer, re.IGNORECASE):
                return await self._token(self._realm(found[1], challenge.url), credentials)
        return (own, math.inf) if own else None

    def _realm(self, parameters: str, asker: URL) -> URL:
        given = {
            name.lower(): quoted or bare
            for name, quoted, bare in reversed(_PARAMETER.findall(parameters))
        }
        what = f"the token service of {self.repository.url}"
        try:
            realm = asker.join(URL(given["realm"]))
            service = {"service": given["service"]} if "service" in given else {}
            # A gateway may know the repository by another name, and some name no useful scope.
            scopes = [*given.get("scope", "").split(), f"repository:{self.repository.name}:pull"]
            realm = realm.update_query({**service, "scope": list(dict.fromkeys(scopes))})
        except (KeyError, ValueError):
            raise ComponentError(f"{what} has no valid URL") from None
        if realm.scheme not in ("https", self.repository.server.scheme):
            raise ComponentError(f"{what} is at {answers.shown_url(str(realm))}, without TLS")
        return realm

    async def _token(self, realm: URL, credentials: Credentials) -> tuple[str, float]:
        """Get a token from the server that the registry names, which may be another host.

        Docker Hub's is, for example.
        """
        address, began = str(realm), asyncio.get_running_loop().time()
        login = replace(credentials.login, origin=origin_of(realm))
        async with self.web.request("GET", address, self.timeout, login=login) as answer:
            if answer.status != 200:
                refusal = self.web.refusal(address, answer, credentials.if_refused)
                error = ComponentError(f"no token for {self.repository.url}: {refusal}")
                error.retry_after = refusal.retry_after
                raise error
            body = await answers.read(answer, address, _LARGEST_GRANT)
        grant = decode(body, _Grant, what := answers.shown_url(address))
        if not TOKEN.fullmatch(token := grant.token or grant.access_token or ""):
            raise ComponentError(f"{what} answered without a token")
        return f"Bearer {token}", began + (grant.expires_in or _USUAL_LIFE) * _USED_SHARE
