"""Telling each open page when to load itself again.

It is a WebSocket, since a browser allows only six requests to a host, and so six streams of events.
"""

import asyncio
import contextlib

from aiohttp import web

from holdfast_cli.console.estate import Row
from holdfast_cli.console.visit import Console

#: Changes within this time are told as one.
_GATHER = 0.05
EVERYTHING = "*"


class Live:
    """Open pages, each with a topic: `*`, `doctor`, `NAMESPACE/NAME` or `NAMESPACE/set/NAME`."""

    def __init__(self, console: Console) -> None:
        self._pages: dict[web.WebSocketResponse, tuple[str, asyncio.Event]] = {}
        console.estate.on_change.append(self._changed)
        console.checkup.on_change.append(lambda: self._tell({EVERYTHING, "doctor"}))

    def _changed(self, row: Row | None) -> None:
        if row is None:
            self._tell({topic for topic, _ in self._pages.values()})
        elif self._pages:
            owner = row.key if row.is_set else row.set_key
            topics = {EVERYTHING, str(row.key), str(row.parent)}
            self._tell(topics | {f"{owner.namespace}/set/{owner.name}"} if owner else topics)

    def _tell(self, topics: set[str]) -> None:
        for topic, news in self._pages.values():
            if topic in topics:
                news.set()

    async def handle(self, request: web.Request) -> web.WebSocketResponse:
        socket, news = web.WebSocketResponse(max_msg_size=1024, heartbeat=30), asyncio.Event()
        await socket.prepare(request)
        self._pages[socket] = request.query.get("topic", ""), news

        async def tell() -> None:
            with contextlib.suppress(ConnectionError):
                while await news.wait():
                    await asyncio.sleep(_GATHER)
                    news.clear()
                    await socket.send_str("changed")

        telling = asyncio.create_task(tell())
        try:
            async for _ in socket:
                pass
        finally:
            telling.cancel()
            del self._pages[socket]
        return socket

    async def close(self, _: web.Application) -> None:
        await asyncio.gather(*(socket.close() for socket in list(self._pages)))
