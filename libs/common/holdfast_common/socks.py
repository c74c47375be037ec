"""Connecting through a SOCKS proxy."""

import ssl

import aiohttp
import aiohttp_socks

from holdfast_common.connect_errors import CannotConnect, ProxyUnreachable
from holdfast_common.proxies import Proxy


def connector(proxy: Proxy, address: str, tls: ssl.SSLContext) -> aiohttp.TCPConnector:
    """Make a connector for the proxy at this address."""
    return aiohttp_socks.ProxyConnector(
        address,
        proxy.port,
        username=proxy.user or None,
        password=proxy.password or None,
        rdns=True,
        limit=0,
        ssl=tls,
    )


async def name_failure(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Send the request, and raise CannotConnect if the TLS or SOCKS handshake fails.

    aiohttp would report a refused certificate as it does a connection that was lost later.
    """
    try:
        return await send(request)
    except aiohttp_socks.ProxyConnectionError as error:
        raise ProxyUnreachable(error) from None
    except (ssl.SSLError, aiohttp_socks.ProxyError, aiohttp_socks.ProxyTimeoutError) as error:
        raise CannotConnect(error) from None
    except UnicodeEncodeError:
        raise CannotConnect("a SOCKS user and password must be ASCII") from None
