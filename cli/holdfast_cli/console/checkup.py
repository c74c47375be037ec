"""`holdfast doctor` in the background, since it may take longer than a page should."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from holdfast_cli.console.estate import Estate
from holdfast_common import ConfigError, KubeError
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.objects import LEASES
from holdfast_common.kube.reviews import Right, lacking
from holdfast_inspect.doctor import examine
from holdfast_inspect.errors import InspectionError
from holdfast_inspect.findings import FAULT, NOTE, OK, Finding
from holdfast_inspect.services import RECONCILER, SERVICES
from holdfast_inspect.session import Session

#: The lists show these live.
_SHOWN_ANYWAY = "component", "set"
_OF_THE_SERVICES = "lease", "pods", "api", "apiwatch", "rule", "rights", "left-finalizer"
#: Checking the stored revisions takes a request for each Component.
_MOST_CHECKED = 1000
_SHORTEST_PAUSE = 15.0


class Checkup:
    """The doctor's latest findings. They are renewed only while someone looks at them."""

    def __init__(self, estate: Estate, session: Callable[[], Awaitable[Session]]) -> None:
        #: None until the first run has ended.
        self.findings: list[tuple[str, Finding]] | None = None
        self.at = ""
        self.failure = ""
        self.skipped_stores = False
        self._estate, self._session = estate, session
        self._due, self._wanted = -math.inf, asyncio.Event()
        self.on_change: list[Callable[[], None]] = []

    def want(self) -> None:
        if time.monotonic() >= self._due:
            self._wanted.set()

    async def run(self) -> None:
        while await self._wanted.wait():
            began = time.monotonic()
            try:
                self.findings, self.failure = await self._examine(), ""
            except (KubeError, InspectionError, ConfigError) as error:
                self.findings, self.failure = self.findings or [], str(error)
            self.at, now = timestamp(datetime.now(UTC)), time.monotonic()
            self._due = now + max(_SHORTEST_PAUSE, 10 * (now - began))
            self._wanted.clear()
            for listener in self.on_change:
                listener()

    async def _examine(self) -> list[tuple[str, Finding]]:
        session, self.skipped_stores = await self._session(), len(self._estate) > _MOST_CHECKED
        # Whoever cannot see the services would be told that each of them is at fault.
        is_blind = await lacking(session.client, [Right("list", LEASES, "")])
        skipped = (*_SHOWN_ANYWAY, *_OF_THE_SERVICES * bool(is_blind))
        found = [
            (service, finding)
            for service in SERVICES
            for finding in await examine(
                session, service, own_checks=service != RECONCILER or not self.skipped_stores
            )
            if finding.severity != OK and finding.check not in skipped
        ]
        if is_blind:
            why = "not checked, since you may not list Leases in all namespaces"
            found.append(("", Finding(NOTE, "lease", "The services", why)))
        return sorted(found, key=lambda pair: pair[1].severity != FAULT)
