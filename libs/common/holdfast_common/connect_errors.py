"""The errors of a request that has not reached its server."""

import ssl

import aiohttp


class CannotConnect(aiohttp.ClientError):
    """The request has not reached its server. The message holds no path, query or password."""

    def __init__(self, reason: object) -> None:
        super().__init__(str(reason) or type(reason).__name__)
        self.in_handshake = isinstance(reason, ssl.SSLError)


class ProxyUnreachable(CannotConnect):
    """A SOCKS proxy did not take the connection."""
