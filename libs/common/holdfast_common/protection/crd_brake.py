"""Keeping all of a rule's collections waiting while a referrer's CRD is going or gone."""

import asyncio
from collections.abc import Callable

from holdfast_common.kube.client import Client
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.live_referrers import ReferrerCrds, referrer_crds

_POLL = 5.0


class CrdBrake:
    """Holds back a rule's collections while a referrer's CRD is going or gone.

    A live count engages it. From then on one poll serves every waiting object.
    """

    def __init__(self, client: Client, bound: BoundRule, on_change: Callable[[], None]) -> None:
        self.reason: str | None = None
        #: When the newest of the referrers' CRDs was created; empty until that is known.
        self.installed_at = ""
        self._client = client
        self._bound = bound
        self._on_change = on_change
        self._engaged = asyncio.Event()
        for name in bound.absent:
            self.note(ReferrerCrds(bound.resolution.locations[name].explanation))

    def note(self, crds: ReferrerCrds) -> None:
        """Take in a read of the CRDs.

        Only the poll lifts the brake, since reads may arrive out of order.
        """
        if crds.brake:
            self.reason = crds.brake
            self._engaged.set()
        elif crds.installed_at > self.installed_at:
            self.installed_at = crds.installed_at
            self._on_change()

    async def run(self) -> None:
        first = await referrer_crds(self._client, self._bound)
        self.note(ReferrerCrds(installed_at=first.installed_at))
        while await self._engaged.wait():
            await asyncio.sleep(_POLL)
            self.note(crds := await referrer_crds(self._client, self._bound))
            if crds.brake is None:
                self.reason = None
                self._engaged.clear()
                self._on_change()
