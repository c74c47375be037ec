"""Credentials that are tied to the one server that may see them."""

import ssl
from dataclasses import dataclass

from yarl import URL

from holdfast_common.tls import Tls

Origin = tuple[str, str | None, int | None]


@dataclass(frozen=True, repr=False)
class SourceTls(Tls):
    """TLS settings that trust the system's authorities too, as downloads go on to public hosts."""

    def context(self, server_name: str | None = None) -> ssl.SSLContext:
        context = super().context(server_name)
        if self.authority:
            context.load_default_certs()
        return context


@dataclass(frozen=True, repr=False)
class Login:
    """An Authorization header and TLS settings, and the origin that they are for."""

    origin: Origin | None = None
    #: The value of the header.
    authorization: str = ""
    tls: SourceTls = SourceTls()

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}

    def at(self, url: URL) -> "Login":
        return self if self.is_for(url) else self.anonymous()

    def is_for(self, url: URL) -> bool:
        """Whether the URL has its origin, or is the same host's HTTPS for one without TLS."""
        if self.origin is None or url.raw_host != self.origin[1]:
            return False
        return origin_of(url) == self.origin or (self.origin[0], url.scheme) == ("http", "https")

    def anonymous(self) -> "Login":
        """Return a login without credentials, which still trusts the same authorities."""
        return Login(tls=SourceTls(self.tls.authority))


ANONYMOUS = Login()


def origin_of(url: URL) -> Origin:
    return url.scheme, url.raw_host, url.port
