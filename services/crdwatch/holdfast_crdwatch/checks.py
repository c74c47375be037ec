"""Running resolutions beside the workers, on shared discovery calls."""

import asyncio
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from holdfast_common.kube.client import Client
from holdfast_common.kube.discovery import Discovery
from holdfast_common.runtime.resolver import Resolution, resolve
from holdfast_crdwatch.apiwatch import ApiWatch

_LONGEST_REQUEST = 10.0


@dataclass
class Check:
    """One resolution of an APIWatch, which may still be running."""

    #: When its discovery pass began. Checks that shared one stay in step afterwards.
    began: float
    resolution: Resolution | None = None


class Checker:
    """Runs checks outside the workers, so that a group that hangs delays no other group."""

    def __init__(self, client: Client, sharing_window: float) -> None:
        # No retries: the recheck is the retry, and the error streak counts each failure.
        self._client = dataclasses.replace(
            client, attempts=1, timeout=min(client.timeout, _LONGEST_REQUEST)
        )
        self._window = sharing_window
        self._pass: tuple[float, Discovery] | None = None
        self._new: asyncio.Queue[tuple[Check, Discovery, ApiWatch, Callable[[], None]]] = (
            asyncio.Queue()
        )

    def start(self, watch: ApiWatch, on_done: Callable[[], None]) -> Check:
        if self._pass is None:
            loop = asyncio.get_running_loop()
            self._pass = current = loop.time(), Discovery(self._client, prove_absence=False)
            loop.call_later(self._window, self._end, current)
        began, discovery = self._pass
        check = Check(began)
        self._new.put_nowait((check, discovery, watch, on_done))
        return check

    def outdate(self) -> None:
        """Make later checks ask discovery anew, since something has changed."""
        self._pass = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as running:
            while True:
                running.create_task(self._resolve(*await self._new.get()))

    def _end(self, ended: tuple[float, Discovery]) -> None:
        if self._pass is ended:
            self._pass = None

    async def _resolve(
        self, check: Check, discovery: Discovery, watch: ApiWatch, on_done: Callable[[], None]
    ) -> None:
        check.resolution = await resolve(discovery, watch.watched, watch.features)
        on_done()
