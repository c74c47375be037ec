"""A TCP relay on loopback that puts a round trip between a client and the API server."""

import asyncio
import contextlib
from types import SimpleNamespace
from urllib.parse import urlsplit


@contextlib.asynccontextmanager
async def relay(plane, round_trip):
    """Yields an object whose `url` reaches the control plane. TLS passes through it."""
    loop, tasks = asyncio.get_running_loop(), set()

    async def carry(reader, writer):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                loop.call_later(round_trip / 2, writer.write, data)
        loop.call_later(round_trip / 2, writer.close)

    async def connected(reader, writer):
        tasks.add(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(plane.url).port
        )
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async with await asyncio.start_server(connected, "127.0.0.1", 0) as server:
        yield SimpleNamespace(url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        await asyncio.gather(*tasks)
