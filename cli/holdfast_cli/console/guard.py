"""Letting in only the browser that has opened the first URL, and only from the console's own pages.

Loopback is no boundary: other users of the machine, and any page in the browser, can reach it.
"""

import hmac
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

_COOKIE = "holdfast"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_TOKEN = (
    "Open the URL that `holdfast ui` has printed. It has a token, which is new at each start."
)


def _same(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    """The console's secrets, and the checks of each request."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        #: It is on the browser's command line, which other users can read, so it counts once.
        self.launch_token = secrets.token_urlsafe(24)
        #: A browser sends a cookie to every port of a host, but only below its path.
        self.base = f"/{secrets.token_hex(8)}"
        self.port = 0
        self._session = secrets.token_urlsafe(24)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers, host = request.headers, request.headers.get("Host")
        if host not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            raise web.HTTPForbidden(text="The console answers only as 127.0.0.1 or localhost.")
        acts = request.method not in ("GET", "HEAD") or "Upgrade" in headers
        is_foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if headers.get("Origin", None if acts else f"http://{host}") != f"http://{host}" or (
            is_foreign and (acts or headers.get("Sec-Fetch-Mode") != "navigate")
        ):
            raise web.HTTPForbidden(text="The request does not come from the console's own pages.")
        if request.path == "/" and not acts:
            return self._let_in(request.query.get("token", ""))
        if not _same(request.cookies.get(_COOKIE, ""), self._session):
            raise web.HTTPUnauthorized(text=_NO_TOKEN)
        return await handler(request)

    def _let_in(self, token: str) -> web.Response:
        if _same(token, self.launch_token):
            self.launch_token = ""
        elif not _same(token, self.token):
            raise web.HTTPUnauthorized(text=_NO_TOKEN)
        response = web.Response(status=303, headers={"Location": f"{self.base}/"})
        response.set_cookie(_COOKIE, self._session, path=self.base, httponly=True, samesite="Lax")
        return response


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
