"""Connections for downloads, kept apart by their certificates."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator

import aiohttp
from yarl import URL

from holdfast_common.outbound import Outbound, Route
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.login import SourceTls

#: Each holds a copy of the system's authorities, which takes about a megabyte.
_MOST_KEPT = 32
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": "holdfast"}


class Outbounds:
    """A bounded pool of HTTP clients, one for each set of certificates."""

    def __init__(self, *, guarded: bool) -> None:
        self._guarded = guarded
        #: The one that was used last comes last.
        self._open: dict[SourceTls, Outbound] = {}
        self._users: Counter[SourceTls] = Counter()

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].aclose()

    def via(self, url: URL) -> str:
        """Return words that name the URL's proxy, which is the same for all the clients."""
        return next((outbound.via(url) for outbound in self._open.values()), "")

    @contextlib.asynccontextmanager
    async def use(self, tls: SourceTls) -> AsyncIterator[Outbound]:
        outbound = self._open.pop(tls) if tls in self._open else self._new(tls)
        self._open[tls] = outbound
        self._users[tls] += 1
        try:
            idle = (key for key in self._open if key not in self._users)
            if len(self._open) > _MOST_KEPT and (oldest := next(idle, None)):
                await self._open.pop(oldest).aclose()
            yield outbound
        finally:
            self._users -= Counter([tls])

    def _new(self, tls: SourceTls) -> Outbound:
        try:
            return Outbound(
                Route(tls, guarded=self._guarded),
                headers=_HEADERS,
                auto_decompress=False,
                timeout=aiohttp.ClientTimeout(),
            )
        except (OSError, ValueError) as error:
            raise ComponentError(
                f"the certificates or the key in the source's Secret cannot be used: {error}"
            ) from None
