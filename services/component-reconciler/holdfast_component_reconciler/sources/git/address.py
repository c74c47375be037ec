"""A repository's URL, taken apart so that git and ssh get only what has been checked."""

import posixpath
import re
from dataclasses import dataclass, replace

from holdfast_component_reconciler.errors import ComponentError

_HOST = r"(?P<host>\w[\w.-]{0,252}|\[[0-9a-fA-F:.]{2,45}\])"
_USER = r"(?P<user>\w[\w.+-]{0,99})@"
_PATH = r"[\w./~%+@=:,()-]{0,2000}"
_URL = re.compile(
    rf"(?P<scheme>https?|ssh)://(?:{_USER})?{_HOST}(?::(?P<port>\d{{1,5}}))?(?P<path>/{_PATH})",
    re.ASCII,
)
_SCP = re.compile(rf"{_USER}{_HOST}:(?P<path>[\w./~]{_PATH})", re.ASCII)
_PORTS = {"http": 80, "https": 443, "ssh": 22}


@dataclass(frozen=True)
class Address:
    """The parts of a git URL."""

    scheme: str
    # For HTTP, it counts only beside a Secret's password, and is never shown.
    user: str
    #: An IPv6 address is in brackets.
    host: str
    port: int
    #: For SSH, one without a slash in front starts at the user's home.
    path: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Check a URL and take it apart. No error quotes the URL, which may hold a password."""
        found = _URL.fullmatch(url) or _SCP.fullmatch(url)
        scheme = found.groupdict().get("scheme", "ssh") if found else ""
        if re.match(r"(https?|ssh)://[^/]*:[^/]*@", url):
            raise ComponentError("a git URL may hold no password; put that into secretRef's Secret")
        port = int(found.groupdict().get("port") or _PORTS[scheme]) if found else 0
        if not found or not 0 < port < 65536:
            raise ComponentError(
                "a git URL must look like https://HOST/PATH, ssh://USER@HOST/PATH or "
                "USER@HOST:PATH, with any special character written as %XX"
            )
        user = found["user"] or ("git" if scheme == "ssh" else "")
        return cls(scheme, user, found["host"].lower(), port, found["path"].rstrip("/") or "/")

    @property
    def server(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    def of_submodule(self, url: str) -> "Address":
        if not url.startswith(("./", "../")):
            return self.parse(url)
        beside = self.parse(str(replace(self, path=posixpath.normpath(f"{self.path}/{url}"))))
        return replace(beside, user=self.user)

    def __str__(self) -> str:
        user = f"{self.user}@" if self.scheme == "ssh" else ""
        if not self.path.startswith("/"):
            return f"{user}{self.host}:{self.path}"
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{user}{self.host}{port}{self.path}"
