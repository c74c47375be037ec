"""Single HTTP exchanges with the API server, over separate connection pools."""

import asyncio
import contextlib
import enum
import functools
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from yarl import URL

from holdfast_common.connect_errors import CannotConnect
from holdfast_common.kube import codec, stall
from holdfast_common.kube.access import Access
from holdfast_common.kube.credentials import Credentials
from holdfast_common.kube.errors import (
    CredentialsError,
    Forbidden,
    NoReply,
    Unreachable,
    error_from_response,
)
from holdfast_common.kube.fair_slots import FairSlots
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.rate_limit import RateLimiter
from holdfast_common.outbound import Outbound, Route

_JSON = "application/json"
_LARGEST_REFUSAL = 16 << 20
#: An API server that is starting answers 403 to everything, until it has read its RBAC rules.
_LONGEST_START = 30.0
_last_check = ContextVar[Callable[[], None]]("last_check")


class Pool(enum.IntEnum):
    """A connection pool, whose value is its size. They keep watches from starving the Lease."""

    REQUESTS = 64
    WATCHES = 1024
    LEASE = 4


@dataclass(slots=True)
class Request:
    """One HTTP request to the API server."""

    method: str
    #: The path, already quoted.
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = field(default=None, repr=False)
    #: A TypedDict that names the only parts of the answer to keep.
    shape: Any = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Transport:
    """The connections to one API server. It sends each request once, with fresh credentials."""

    def __init__(
        self,
        credentials: Credentials,
        user_agent: str,
        metrics: KubeMetrics,
        rate_limiter: RateLimiter | None = None,
    ) -> None:
        self._rate_limiter = rate_limiter
        self.metrics = metrics
        self._counter = functools.cache(metrics.requests.labels)
        self._credentials = credentials
        self._user_agent = user_agent
        self._slots = {pool: FairSlots(pool.value, reserve=math.inf) for pool in Pool}
        self._clients: dict[tuple[Pool, Route], Outbound] = {}
        self._routes: dict[Pool, Route] = {}
        self._in_use: Counter[Outbound] = Counter()
        #: Until then a 403 proves nothing, since a connection broke after the last success.
        self._may_be_starting_until = 0.0

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def server(self) -> str:
        """Return the API server's URL, which has no login in it."""
        return (await self._credentials.current()).server

    @contextlib.asynccontextmanager
    async def exchange(
        self, request: Request, pool: Pool, timeout: float, last_check: Callable[[], None]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield a 2xx response. `timeout` covers everything up to the end of the block.

        `last_check` runs once nothing is left to wait for, and may raise to stop the request.
        """
        # Each reconcile gets one connection even if requests that hang have taken all the others.
        holder = stall.current.get() if pool is Pool.REQUESTS else None
        if self._rate_limiter and pool is Pool.REQUESTS:
            with stall.working_locally():
                await self._rate_limiter.wait()
        access = await self._credentials.current()
        left = await self._take_slot(pool, holder, request, timeout)
        code, client = "<error>", None
        may_be_starting = time.monotonic() < self._may_be_starting_until
        try:
            client = self._borrow(pool, access)
            url = _url(access.server, request)
            if len(self._clients) > len(self._routes):
                await self._close_outdated()
            async with await self._call(client, url, request, access, left, last_check) as response:
                code = str(response.status)
                if holder:
                    holder.quiet_ticks = 0
                self._count(request, access, code)
                if response.status >= 300:
                    refusal = await self._refusal(response, access)
                    if may_be_starting and isinstance(refusal, Forbidden):
                        raise Unreachable(f"the API server may still be starting: {refusal}")
                    raise refusal
                self._may_be_starting_until = 0.0
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            if code == "<error>":
                self._count(request, access, code)
            if not isinstance(error, TimeoutError):
                self._may_be_starting_until = time.monotonic() + _LONGEST_START
            assert client
            raise self._translate(error, client, request, access, timeout) from error
        finally:
            if client:
                self._in_use[client] -= 1
            self._slots[pool].release(holder)

    async def _take_slot(
        self, pool: Pool, holder: object, request: Request, timeout: float
    ) -> float:
        """Wait for a free connection in the pool, and return what is left of the timeout."""
        slots = self._slots[pool]
        if slots.try_acquire(holder):  # the usual case needs no timer
            return timeout
        try:
            async with asyncio.timeout(timeout) as waiting:
                await slots.acquire(holder)
        except TimeoutError:
            raise Unreachable(f"{request}: no free connection in {timeout:g}s") from None
        return _left_of(waiting)

    async def _call(
        self,
        client: Outbound,
        url: URL,
        request: Request,
        access: Access,
        timeout: float,
        last_check: Callable[[], None],
    ) -> aiohttp.ClientResponse:
        own = access.headers
        if "Impersonate-User" in request.headers:  # it must not inherit a kubeconfig's groups
            own = {
                name: value for name, value in own.items() if not name.startswith("Impersonate-")
            }
        usual = {"Accept": _JSON, "Content-Type": _JSON, "User-Agent": self._user_agent}
        if client.via(url):  # a proxy takes lookups, which aiohttp's timeout would not cover
            timeout = await _prepare(client, url, timeout)
        checking = _last_check.set(last_check)
        try:
            return await client.request(
                request.method,
                url,
                headers={**usual, **own, **request.headers},
                data=None if request.body is None else codec.encode(request.body),
                timeout=_exact_timeout(timeout),
            )
        finally:
            _last_check.reset(checking)

    async def _refusal(self, response: aiohttp.ClientResponse, access: Access) -> Exception:
        if response.status == 401:
            self._credentials.report_refused(access)
        body = await codec.whole(response.content.iter_any(), _LARGEST_REFUSAL)
        return error_from_response(response.status, body, response.headers.get("Retry-After"))

    def _translate(
        self, error: Exception, client: Outbound, request: Request, access: Access, timeout: float
    ) -> Exception:
        if isinstance(error, aiohttp.InvalidURL):
            return Unreachable(f"cannot reach {access.server}: not a valid address")
        via = client.via(_parsed(access.server))
        if isinstance(error, CannotConnect):
            if error.in_handshake:
                self._credentials.report_refused(access)  # the CA may have been rotated
            return Unreachable(f"cannot reach {access.server}{via}: {error}")
        if isinstance(error, TimeoutError):
            return NoReply(f"{request}{via}: no answer in {timeout:g}s")
        cause = error.__cause__ if isinstance(error, _ReplyLost) else error
        return NoReply(f"{request}{via}: {type(cause).__name__}: {cause}")

    def _count(self, request: Request, access: Access, code: str) -> None:
        host = access.server.partition("://")[2]
        self._counter(code, request.method, host).inc()

    def _borrow(self, pool: Pool, access: Access) -> Outbound:
        """Return the pool's client for this route, which counts as in use from now on."""
        if (client := self._clients.get((pool, access.route))) is None:
            client = self._clients[pool, access.route] = self._connect(access)
        self._routes[pool] = access.route
        self._in_use[client] += 1
        return client

    async def _close_outdated(self) -> None:
        """Close the clients of earlier routes, once they are idle."""
        for (pool, route), client in list(self._clients.items()):
            idle = route != self._routes[pool] and not self._in_use[client]
            if idle and self._clients.get((pool, route)) is client:
                del self._clients[pool, route], self._in_use[client]
                await client.aclose()

    def _connect(self, access: Access) -> Outbound:
        try:
            return Outbound(
                access.route,
                # Ask for no compression, since the API server's CPU is scarcer than bandwidth.
                headers={"Accept-Encoding": "identity"},
                middlewares=[_send_once],
                request_class=_CheckedRequest,
            )
        except (OSError, ValueError) as error:
            self._credentials.report_refused(access)
            raise CredentialsError(f"unusable TLS certificate or key: {error}") from None


class _ReplyLost(aiohttp.ClientError):
    """Stands in for an error after which aiohttp would send the request again."""


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Send the request, and keep aiohttp from repeating a DELETE or PUT whose reply was lost.

    A repeat would skip `last_check`, and make our own write look like someone else's conflict.
    """
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _ReplyLost from error


class _CheckedRequest(aiohttp.ClientRequest):
    """A request that runs `last_check` once it is connected, since connecting may take long."""

    async def send(self, conn: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        try:
            _last_check.get()()
        except Exception:
            conn.release()  # nothing was sent, so it serves the next request
            raise
        return await super().send(conn)


async def _prepare(client: Outbound, url: URL, timeout: float) -> float:
    """Do the lookups for the URL's proxy, and return what is left of the timeout."""
    async with asyncio.timeout(timeout) as waiting:
        await client.prepare(url)
    return _left_of(waiting)


def _left_of(waiting: asyncio.Timeout) -> float:
    return max((waiting.when() or 0) - asyncio.get_running_loop().time(), 0.001)


def _url(server: str, request: Request) -> URL:
    base = _parsed(server)
    url = base.with_path(base.raw_path.rstrip("/") + request.path, encoded=True)
    return url.with_query(request.query) if request.query else url


@functools.lru_cache(64)
def _parsed(server: str) -> URL:
    try:
        return URL(server)
    except ValueError as error:
        raise aiohttp.InvalidURL(server) from error


@functools.lru_cache(64)
def _exact_timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, ceil_threshold=float("inf"))
