"""A TCP relay on loopback that puts a round trip between a client and the API server."""

import asyncio
import contextlib
from types import SimpleNamespace
from urllib.parse import urlsplit


class _End(asyncio.Protocol):
    """Hands what it receives to the other end, late. Streams would cost the run more CPU."""

    def __init__(self, delay, other=None):
        self.delay, self.other, self.transport = delay, other, None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        asyncio.get_running_loop().call_later(self.delay, self.other.transport.write, data)

    def connection_lost(self, _):
        if self.other:
            asyncio.get_running_loop().call_later(self.delay, self.other.transport.close)


@contextlib.asynccontextmanager
async def relay(plane, round_trip):
    """Yields an object whose `url` reaches the control plane. TLS passes through it."""
    loop, tasks, delay = asyncio.get_running_loop(), [], round_trip / 2

    class Near(_End):
        def connection_made(self, transport):
            super().connection_made(transport)
            transport.pause_reading()
            tasks.append(loop.create_task(self.connect()))

        async def connect(self):
            address = "127.0.0.1", urlsplit(plane.url).port
            _, self.other = await loop.create_connection(lambda: _End(delay, self), *address)
            self.transport.resume_reading()

    async with await loop.create_server(lambda: Near(delay), "127.0.0.1", 0) as server:
        yield SimpleNamespace(url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        await asyncio.gather(*tasks)
