"""Keeping all of a rule's collections waiting while a referrer's CRD is going or gone."""

import asyncio
from collections.abc import Callable

from holdfast_common.kube.client import Client
from holdfast_common.refcount.binding import BoundRule
from holdfast_common.refcount.census import collection_brake

_POLL = 5.0


class CrdBrake:
    """A live count engages it. From then on one poll serves every waiting object."""

    def __init__(self, client: Client, bound: BoundRule, on_lifted: Callable[[], None]) -> None:
        self.reason: str | None = None
        self._client = client
        self._bound = bound
        self._on_lifted = on_lifted
        self._engaged = asyncio.Event()
        for name in bound.absent:
            self.engage(bound.resolution.locations[name].explanation)

    def engage(self, reason: str) -> None:
        self.reason = reason
        self._engaged.set()

    async def run(self) -> None:
        while await self._engaged.wait():
            await asyncio.sleep(_POLL)
            self.reason = await collection_brake(self._client, self._bound)
            if self.reason is None:
                self._engaged.clear()
                self._on_lifted()
