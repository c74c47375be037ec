"""The process's HTTP listeners."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from holdfast_common.config.errors import ConfigError
from holdfast_common.runtime.results import FatalError

log = structlog.get_logger()

_LARGEST_BODY = 7 << 20  # an AdmissionReview holds up to two objects of 3 MiB


@contextlib.asynccontextmanager
async def listening(
    purpose: str,
    host: str | None,
    port: int,
    routes: Iterable[web.RouteDef],
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    app = web.Application(client_max_size=_LARGEST_BODY)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise FatalError(f"cannot serve {purpose} on {host or ''}:{port}: {reason}") from None
        bound_host, bound_port = runner.addresses[0][:2]
        log.info("listening", purpose=purpose, host=bound_host, port=bound_port)
        yield
    finally:
        await runner.cleanup()


def metrics_routes(registry: CollectorRegistry) -> list[web.RouteDef]:
    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(registry), headers=headers)

    return [web.get("/metrics", metrics)]


class RotatingCertificate:
    """Serves a folder's tls.crt and tls.key, picking up new ones at the next handshake."""

    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        try:
            self._stamp = self._read_stamp()
            self.context = self._latest = self._load()
        except OSError as error:
            raise ConfigError(
                f"certDir: no usable tls.crt and tls.key in {folder}: {error}"
            ) from None
        self.context.sni_callback = self._on_handshake

    def _on_handshake(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        try:
            if (stamp := self._read_stamp()) != self._stamp:
                self._stamp = stamp
                self._latest = self._load()
                log.info("loaded a new webhook certificate")
        except OSError as error:
            # One file may have been written, and the other not yet.
            log.warning("keeping the previous webhook certificate", error=str(error))
        connection.context = self._latest

    def _read_stamp(self) -> list[tuple[int, int, int]]:
        return [(s.st_ino, s.st_mtime_ns, s.st_size) for s in map(Path.stat, self._files)]

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files)
        return context
