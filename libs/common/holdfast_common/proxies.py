"""Which proxy a URL is reached through, by the rules of Go programs."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from yarl import URL

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_WITH_PORT = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<plain>[^:]*)):(?P<port>[^:]*)")

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Proxy:
    """An HTTP or SOCKS proxy. As text, it is its URL without the user and password."""

    scheme: str
    host: str
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str, setting: str) -> "Proxy":
        """Parse a proxy's URL. Raises ValueError, which names `setting` and never `text`."""
        with contextlib.suppress(ValueError):
            url = URL(text if "://" in text else f"http://{text}")
            if url.scheme in _DEFAULT_PORTS and url.raw_host and ":" not in (url.user or ""):
                port = url.explicit_port or _DEFAULT_PORTS[url.scheme]
                return cls(url.scheme, url.raw_host, port, url.user or "", url.password or "")
        raise ValueError(f"{setting} is not an http, https or socks5 URL")

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


class ProxyVariables:
    """HTTPS_PROXY, HTTP_PROXY and NO_PROXY. For an empty one, its lower-case name counts."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        def read(name: str) -> str:
            return (environ.get(name) or environ.get(name.lower(), "")).strip()

        self._by_scheme = {"http": read("HTTP_PROXY"), "https": read("HTTPS_PROXY")}
        self._exempt = [part.strip() for part in read("NO_PROXY").lower().split(",")]

    def proxy_for(self, url: URL) -> Proxy | None:
        """Return the URL's proxy, if any. Raises ValueError if its variable is no proxy's URL."""
        text = self._by_scheme.get(url.scheme)
        if not text:
            return None
        host = (url.raw_host or "").lower()
        address = _address(host)
        if host == "localhost" or (address and address.is_loopback):
            return None
        if any(_covers(entry, address or host, str(url.port)) for entry in self._exempt):
            return None
        return Proxy.parse(text, f"{url.scheme.upper()}_PROXY")


def _covers(entry: str, host: _Address | str, port: str) -> bool:
    """Tell whether an entry of NO_PROXY covers the host.

    Names are never resolved for this. An entry that makes no sense covers nothing.
    """
    if entry == "*":
        return True
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return not isinstance(host, str) and host in ipaddress.ip_network(entry, strict=False)
        return False
    if parts := _WITH_PORT.fullmatch(entry):
        if parts["port"] not in ("", port):
            return False
        entry = parts["bracketed"] or parts["plain"]
    if not isinstance(host, str):
        return host == _address(entry)
    if not entry.isascii():
        with contextlib.suppress(UnicodeError):
            entry = ".".join(label.encode("idna").decode() for label in entry.split("."))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return address.ipv4_mapped or address if address.version == 6 else address
