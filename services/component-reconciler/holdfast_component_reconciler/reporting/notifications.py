"""Forwarding Events to Flux's notification-controller."""

import asyncio
import socket
from datetime import UTC, datetime

import aiohttp
import structlog
import tenacity
from prometheus_client import Counter

from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import GROUP, OPERATOR
from holdfast_component_reconciler.api.status import Status

log = structlog.get_logger()

_MOST_WAITING = 1000
_TIMEOUT = aiohttp.ClientTimeout(total=5)


class Notifier:
    def __init__(self, address: str, results: Counter) -> None:
        self._address = address
        self._results = results
        self._waiting: asyncio.Queue[Json] = asyncio.Queue(_MOST_WAITING)

    def send(self, subject: ObjectReference, status: Status) -> None:
        if not self._address:
            return
        resource, key, uid = subject
        metadata = {
            f"{GROUP}/revision": status.last_attempted_revision,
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
        async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
            while True:
                event = await self._waiting.get()
                try:
                    await self._post(session, event)
                    self._results.labels("sent").inc()
                except (aiohttp.ClientError, TimeoutError) as error:
                    self._results.labels("failed").inc()
                    # Not the error's text, which has the address and any token in it.
                    cause = getattr(error, "status", type(error).__name__)
                    log.warning("eventsAddress did not take an Event", cause=cause)

    @tenacity.retry(
        stop=tenacity.stop_after_attempt(4),
        wait=tenacity.wait_exponential(0.2),
        reraise=True,
        retry=tenacity.retry_if_exception_type((aiohttp.ClientError, TimeoutError)),
    )
    async def _post(self, session: aiohttp.ClientSession, event: Json) -> None:
        async with session.post(self._address, json=event, allow_redirects=False) as response:
            if response.status != 429:  # the receiver's way to say that it has had this one
                response.raise_for_status()
