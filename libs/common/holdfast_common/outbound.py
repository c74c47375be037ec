"""The one way out for HTTP requests: through the right proxy, and past the link-local guard."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from cachetools import TTLCache
from yarl import URL

from holdfast_common.addresses import refuse_link_local
from holdfast_common.connect_errors import CannotConnect, ProxyUnreachable
from holdfast_common.proxies import Proxy, ProxyVariables
from holdfast_common.tls import Tls

# Behind a proxy, our own resolver may never answer for outside names.
_LOOKUP_PATIENCE = 1.0
_LOOKUP_GOOD_FOR = 60.0
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Route:
    """How to connect: the TLS settings, the proxy, and whether addresses are guarded."""

    tls: Tls = Tls()  # noqa: RUF009
    #: The name that the server's certificate must have, if it is not the URL's.
    server_name: str | None = None
    #: If set, it takes the place of the environment's proxy, for every host.
    proxy: Proxy | None = None
    #: Refuse link-local addresses, since a Component chose the URLs and `proxy`.
    guarded: bool = False


class Outbound:
    """An HTTP client for one route, which keeps connections open until `aclose`.

    It reads no .netrc, and keeps no cookies. Its callers limit the number of connections, since a
    limit here would let one silent host take them all.
    """

    def __init__(self, route: Route, **session_options: Any) -> None:
        """Set up TLS. Raises OSError and ValueError for an unusable certificate or key."""
        self._route = route
        self._tls = route.tls.context()
        self._session_options = session_options
        self._variables = ProxyVariables(os.environ)
        self._sessions: dict[Proxy | None, aiohttp.ClientSession] = {}
        self._looked_up: TTLCache[str, list[str]] = TTLCache(1024, _LOOKUP_GOOD_FOR)

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def via(self, url: URL) -> str:
        """Return words for a message about `url` that name its proxy, if it has one."""
        try:
            proxy = self._proxy_for(url)
        except ValueError:
            return ""
        return f" through the proxy {proxy}" if proxy else ""

    async def prepare(self, url: URL) -> None:
        """Do the lookups that `request` would wait for, so that it starts without delay."""
        await self._session_for(url)

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str] | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        """Send one request.

        It follows no redirect, since each hop has to come through here. See `redirect_of`.
        """
        proxy, session = await self._session_for(url)
        if proxy and not proxy.is_socks and (proxy.user or proxy.password):
            login = {"Proxy-Authorization": aiohttp.encode_basic_auth(proxy.user, proxy.password)}
            if url.scheme == "https":  # then the request's own headers are for the server alone
                options["proxy_headers"] = login
            else:
                headers = {**(headers or {}), **login}
        try:
            response = await session.request(
                method,
                url,
                headers=headers,
                allow_redirects=False,
                server_hostname=self._route.server_name,
                **options,
            )
        except aiohttp.ClientConnectorError as error:
            raise CannotConnect(error.os_error) from None
        except aiohttp.ClientHttpProxyError as error:
            raise CannotConnect(f"the proxy answered HTTP {error.status}") from None
        except ProxyUnreachable:
            if self._sessions.get(proxy) is session:  # its name may have a new address
                await self._sessions.pop(proxy).close()
            raise
        except aiohttp.ClientError:
            raise
        except ValueError as error:  # a name that DNS, TLS or SOCKS cannot carry
            raise CannotConnect(error) from None
        if proxy and response.status == 407:
            response.release()
            raise CannotConnect("the proxy answered HTTP 407")
        return response

    def _proxy_for(self, url: URL) -> Proxy | None:
        return self._route.proxy or self._variables.proxy_for(url)

    async def _session_for(self, url: URL) -> tuple[Proxy | None, aiohttp.ClientSession]:
        try:
            proxy = self._proxy_for(url)
            if proxy and self._route.guarded:
                await self._check_behind_proxy(url.raw_host or "")
            if proxy not in self._sessions:
                await self._open(proxy)
        except (OSError, ValueError) as error:
            raise CannotConnect(error) from None
        return proxy, self._sessions[proxy]

    async def _check_behind_proxy(self, host: str) -> None:
        """Refuse a host that we can tell is link-local. Only the proxy sees what it dials."""
        refuse_link_local(host)
        if (found := self._looked_up.get(host)) is None:
            found = []
            with contextlib.suppress(OSError, UnicodeError):
                async with asyncio.timeout(_LOOKUP_PATIENCE):
                    found = await addresses_of(host)
            self._looked_up[host] = found
        for address in found:
            refuse_link_local(address)

    async def _open(self, proxy: Proxy | None) -> None:
        # The environment's proxy is the administrator's choice, and may well be link-local.
        guarded = self._route.guarded and proxy == self._route.proxy
        options = dict(self._session_options)
        connector: aiohttp.TCPConnector
        if proxy and proxy.is_socks:
            # This connector takes no socket factory, so it gets an address that is checked.
            address = (await addresses_of(proxy.host))[0]
            if guarded:
                refuse_link_local(address)
            if proxy in self._sessions:  # another request was quicker
                return
            from holdfast_common import socks  # it is seldom needed, and slow to import

            # That connector drops `server_hostname`, so the TLS context carries the name.
            tls = self._route.tls.context(self._route.server_name)
            connector = socks.connector(proxy, address, tls)
            options["middlewares"] = [*options.get("middlewares", ()), socks.name_failure]
        else:
            connector = aiohttp.TCPConnector(
                limit=0,
                ssl=self._tls,
                socket_factory=_guarded_socket if guarded else None,
            )
            options["proxy"] = proxy and str(proxy)
        self._sessions[proxy] = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **options
        )


def redirect_of(response: aiohttp.ClientResponse) -> URL | None:
    target = response.headers.get("Location") if response.status in _REDIRECTS else None
    return response.url.join(URL(target, encoded="%" in target)) if target else None


def _guarded_socket(found: aiohttp.AddrInfoType) -> socket.socket:
    """Make a socket unless the address to dial is link-local, so that no DNS answer gets by."""
    family, kind, protocol, _, address = found
    refuse_link_local(str(address[0]))
    return socket.socket(family, kind, protocol)


async def addresses_of(host: str) -> list[str]:
    """Look up the host's addresses, IPv4 first: a tunnel on `localhost` is sure to be there."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(info[4][0]) for info in sorted(found, key=lambda info: info[0])]
