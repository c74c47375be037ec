"""Sending one request to a chat or forge. No error quotes its address, token or answer."""

import base64
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
import msgspec
from yarl import URL

from holdfast_common.connect_errors import CannotConnect
from holdfast_common.kube.errors import seconds_to_wait
from holdfast_common.kube.objects import Json, key_of
from holdfast_common.outbound import Outbound, Route
from holdfast_common.tls import Tls

_LONGEST_WAIT = 3600.0
#: GitHub asks for this long if a refusal does not say.
_USUAL_WAIT = 60.0
_ADVICE = {
    401: "it refuses the credentials",
    403: "it refuses the credentials",
    404: "the address is wrong, or the token gives no access to it",
    410: "the address is no longer valid",
    **dict.fromkeys(
        (301, 302, 303, 307, 308), "a redirect is not followed, so give the new address"
    ),
}


class NotDelivered(Exception):
    """A message or status has not arrived, for a reason that a Notifier's condition can show."""

    def __init__(self, reason: str, message: str, status: int = 0, wait: float = 0.0) -> None:
        super().__init__(message)
        self.reason, self.status = reason, status
        #: The seconds that the server has asked us to wait.
        self.wait = wait


@dataclass(frozen=True, repr=False)
class Credentials:
    """What a Notifier's Secret holds."""

    address: URL
    token: str = ""
    authority: bytes = b""

    @classmethod
    def of(cls, secret: Json, *, needs_token: bool) -> "Credentials":
        data = {name: base64.b64decode(value) for name, value in (secret.get("data") or {}).items()}

        def invalid(why: str) -> NotDelivered:
            return NotDelivered("InvalidSecret", f"Secret {key_of(secret)} {why}")

        text, token = (secret_text(data.get(name, b"")) for name in ("address", "token"))
        if not text or (needs_token and not token):
            raise invalid(f"has no key {'token' if text else 'address'}")
        if not (token.isascii() and token.isprintable()):
            raise invalid("has a token with a line break or a character outside ASCII")
        with contextlib.suppress(ValueError):
            if token.startswith("whsec_"):
                base64.b64decode(token.removeprefix("whsec_") + "==")
            # A signed address has to be sent as it is written.
            address = URL(text, encoded=text.isascii() and "%" in text)
            if address.scheme in ("http", "https") and address.host and text.split() == [text]:
                return cls(address, token, data.get("ca.crt", b""))
        raise invalid("has an address that is no http(s) URL, or a whsec_ token that is no base64")


def secret_text(value: bytes) -> str:
    """Read a Secret's value, without the line break that a file often leaves at its end."""
    return value.decode("utf-8-sig", errors="replace").strip()


class Request(NamedTuple):
    """A POST of JSON."""

    address: URL
    body: bytes
    headers: Mapping[str, str]

    @classmethod
    def of(cls, address: URL, body: Json, headers: Mapping[str, str] | None = None) -> "Request":
        return cls(address, msgspec.json.encode(body), headers or {})


class Sender:
    """Posts requests, through the proxy and past the guard that sources have."""

    def __init__(self, timeout: float, *, guarded: bool) -> None:
        self._timeout, self._guarded = timeout, guarded
        self._usual: Outbound | None = None

    async def close(self) -> None:
        if self._usual:
            await self._usual.aclose()

    def _open(self, authority: bytes) -> Outbound:
        route = Route(Tls(authority), guarded=self._guarded)
        return Outbound(route, timeout=aiohttp.ClientTimeout(total=self._timeout))

    async def post(self, request: Request, authority: bytes) -> None:
        """Raise NotDelivered unless the server takes the request."""
        headers = {"Content-Type": "application/json", "User-Agent": "holdfast", **request.headers}
        try:
            async with contextlib.AsyncExitStack() as stack:
                if authority:
                    outbound = await stack.enter_async_context(
                        contextlib.aclosing(self._open(authority))
                    )
                else:
                    outbound = self._usual = self._usual or self._open(b"")
                sent = await outbound.request("POST", request.address, headers, data=request.body)
                async with sent as response:
                    if response.status >= 300:
                        raise _refusal(response.status, response.headers)
        except CannotConnect as error:
            why = str(error).replace("artifacts.allowLinkLocal", "allowLinkLocal")
            raise NotDelivered("DeliveryFailed", f"cannot connect: {why}") from None
        except TimeoutError:
            raise NotDelivered("DeliveryFailed", f"no answer within {self._timeout:g}s") from None
        except aiohttp.ClientError as error:  # its text may have the address
            raise NotDelivered("DeliveryFailed", f"no answer: {type(error).__name__}") from None
        except (OSError, ValueError):
            raise NotDelivered("InvalidSecret", "the Secret's ca.crt is no certificate") from None


def _refusal(status: int, headers: Mapping[str, str]) -> NotDelivered:
    wait, reset = (
        seconds_to_wait(headers.get("Retry-After", "")),
        headers.get("X-RateLimit-Reset", ""),
    )
    is_spent = headers.get("X-RateLimit-Remaining") == "0"
    if wait is None and is_spent and reset.isdecimal():
        wait = max(float(reset) - time.time(), 1.0)
    if status == 429 or wait:
        wait = min(_USUAL_WAIT if wait is None else wait, _LONGEST_WAIT)
        return NotDelivered("RateLimited", f"HTTP {status}: it asks us to wait", status, wait)
    advice = f": {_ADVICE[status]}" if status in _ADVICE else ""
    return NotDelivered("DeliveryFailed", f"it answers HTTP {status}{advice}", status)
