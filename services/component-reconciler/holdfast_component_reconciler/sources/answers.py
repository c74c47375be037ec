"""Reading a server's answer within a limit, and saying why it has refused."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import aiohttp

from holdfast_common.config.units import in_words
from holdfast_common.kube.errors import seconds_to_wait
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts

_LONGEST_WAIT = 900.0
_USUAL_WAIT = 30.0


class Refusal(ComponentError):
    """The server has answered with an unwanted status."""

    status = 0

    @classmethod
    def of(cls, request: str, response: aiohttp.ClientResponse, why: str) -> "Refusal":
        status, wait = response.status, 0.0
        asked = seconds_to_wait(response.headers.get("Retry-After", ""))
        asked = asked and min(asked, _LONGEST_WAIT)
        if status == 429:
            wait = _USUAL_WAIT if asked is None else asked
            why = f"it limits the rate of requests, and is asked again after {wait:.0f}s"
        elif status == 503 and asked:
            wait, why = asked, f"it is unavailable, and is asked again after {asked:.0f}s"
        elif status not in (401, 403):
            why = ""
        refusal = cls(f"{request} answered HTTP {status}" + (why and f": {why}"))
        refusal.status, refusal.retry_after = status, wait
        return refusal


async def read(response: aiohttp.ClientResponse, address: str, limit: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(response, address, limit, "")])


async def save(
    response: aiohttp.ClientResponse,
    address: str,
    file: Path,
    observe: Callable[[bytes], object],
    limits: Artifacts,
) -> None:
    chunks = _chunks(response, address, limits.max_packed_size, " (artifacts.maxPackedSize)")
    with file.open("wb") as out:
        async for chunk in chunks:
            observe(chunk)
            out.write(chunk)


def date_in(header: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).replace(tzinfo=UTC)
    return None


def shown_url(url: str) -> str:
    """Return the URL without the parts that may hold a password or signature."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url) or "an empty URL"


async def _chunks(
    response: aiohttp.ClientResponse, address: str, limit: int, setting: str
) -> AsyncIterator[bytes]:
    too_large = ComponentError(f"{shown_url(address)} is larger than {in_words(limit)}{setting}")
    if (response.content_length or 0) > limit:
        raise too_large
    async for chunk in response.content.iter_any():
        if (limit := limit - len(chunk)) < 0:
            raise too_large
        yield chunk
