"""Forwarding Events to Flux's notification-controller."""

import asyncio
import contextlib
import socket
from datetime import UTC, datetime

import aiohttp
import structlog
import tenacity
from prometheus_client import Counter
from yarl import URL

from holdfast_common.connect_errors import CannotConnect
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json
from holdfast_common.outbound import Outbound, Route
from holdfast_component_reconciler.api.names import GROUP, OPERATOR
from holdfast_component_reconciler.api.status import Status

log = structlog.get_logger()

_MOST_WAITING = 1000
_TIMEOUT = aiohttp.ClientTimeout(total=5)


class FluxForwarder:
    """Queues Events, and posts them to `eventsAddress` in the background."""

    def __init__(self, address: str, results: Counter) -> None:
        self._address = address
        self._results = results
        self._waiting: asyncio.Queue[Json] = asyncio.Queue(_MOST_WAITING)

    def send(self, subject: ObjectReference, status: Status) -> None:
        if not self._address:
            return
        resource, key, uid = subject
        metadata = {
            f"{GROUP}/revision": _revision_of(status),
            f"{GROUP}/token": f"{uid}:{status.processing_digest}",
        }
        event = {
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                **key._asdict(),
                "uid": uid,
            },
            "severity": "error" if status.state == "Error" else "info",
            "timestamp": timestamp(datetime.now(UTC)),
            "reason": status.ready.reason,
            "message": status.ready.message,
            "metadata": {name: value for name, value in metadata.items() if value},
            "reportingController": OPERATOR,
            "reportingInstance": socket.gethostname(),
        }
        try:
            self._waiting.put_nowait(event)
        except asyncio.QueueFull:
            self._results.labels("dropped").inc()

    async def run(self) -> None:
        event = await self._waiting.get()  # without an address, no certificates need loading
        async with contextlib.aclosing(Outbound(Route(), timeout=_TIMEOUT)) as outbound:
            while True:
                await self._deliver(outbound, event)
                event = await self._waiting.get()

    async def _deliver(self, outbound: Outbound, event: Json) -> None:
        via = ""
        try:
            url = URL(self._address)
            via = outbound.via(url)
            await self._post(outbound, url, event)
            self._results.labels("sent").inc()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self._results.labels("failed").inc()
            # The text of other errors has the address, and any token in it.
            told = str(error) if isinstance(error, CannotConnect) else type(error).__name__
            cause = getattr(error, "status", told)
            log.warning(f"eventsAddress did not take an Event{via}", cause=cause)

    @tenacity.retry(
        stop=tenacity.stop_after_attempt(4),
        wait=tenacity.wait_exponential(0.2),
        reraise=True,
        retry=tenacity.retry_if_exception_type((aiohttp.ClientError, TimeoutError)),
    )
    async def _post(self, outbound: Outbound, url: URL, event: Json) -> None:
        async with await outbound.request("POST", url, json=event) as response:
            if response.status != 429:  # the receiver's way to say that it has had this one
                response.raise_for_status()


def _revision_of(status: Status) -> str:
    """Return the source's revision that the state is about. Ready is about the one that runs."""
    return (
        status.last_applied_revision if status.state == "Ready" else status.last_attempted_revision
    )
