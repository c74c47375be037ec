"""Taking push webhooks, on every replica, and passing them on to component-reconciler."""

import asyncio
import base64
import dataclasses
from contextlib import nullcontext
from datetime import UTC, datetime

import structlog
from aiohttp import web

from holdfast_common import Iteration, Key, KubeError, NotFound
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import CONFIG_MAPS, SECRETS, Json
from holdfast_common.kube.rate_limit import RateLimiter
from holdfast_common.pushes import EVERYWHERE, PUSHES, key_of_push
from holdfast_notifier.config import NotifierConfiguration
from holdfast_notifier.estate import Estate
from holdfast_notifier.metrics import Metrics
from holdfast_notifier.payloads import is_proved, repositories_in
from holdfast_notifier.sending import secret_text

log = structlog.get_logger()

RECEIVER = "holdfast.dev/receiver"
_LARGEST_BODY = 3 << 20
_PER_SECOND, _BURST = 10, 100
#: A body up to this size is always read, so that strangers cannot shut out an ordinary push.
_SMALL_BODY = 256 << 10
#: So many larger bodies are read at once. Each body has so many seconds.
_MOST_READ, _READ_PATIENCE = 32, 5.0
#: Pushes that come within this time of the last are passed on together.
_PAUSE = 0.5
_MOST_NOTED = 1000


def _token_of(secret: Json) -> str:
    return secret_text(base64.b64decode((secret.get("data") or {}).get("token", "")))


class Receiver:
    """Answers `POST /push/NAMESPACE/NAME`. It outlives iterations, as its listener does."""

    def __init__(self, config: NotifierConfiguration, metrics: Metrics) -> None:
        self.routes = [web.post("/push/{namespace}/{name}", self._handle)]
        self._config, self._results = config, metrics.pushes
        self._watched: tuple[Informer[str], Estate] | None = None
        self._limits: dict[Key, RateLimiter] = {}
        self._reading = asyncio.Semaphore(_MOST_READ)
        self._large = RateLimiter(_PER_SECOND, _BURST)
        #: The keys of the pushes that have yet to be passed on.
        self._unsent: set[str] = set()
        self._news = asyncio.Event()

    def start(self, iteration: Iteration, estate: Estate, namespace: str) -> None:
        tokens = iteration.watch(SECRETS, _token_of, labels=f"{RECEIVER}=true")
        tokens.on_key.append(self._forget)
        self._watched = tokens, estate
        iteration.background(lambda: self._pass_on(iteration, Key(namespace, PUSHES)))

    def _forget(self, key: Key) -> None:
        self._limits.pop(key, None)

    def _answer(self, result: str, status: int, text: str) -> web.Response:
        self._results.labels(result).inc()
        headers = {"Retry-After": "1"} if result == "limited" else {}
        return web.Response(status=status, text=f"{text}\n", headers=headers)

    async def _handle(self, request: web.Request) -> web.Response:
        key = Key(request.match_info["namespace"], request.match_info["name"])
        tokens, estate = self._watched or (None, None)
        if (
            not tokens
            or not estate
            or not all(i.synced.is_set() for i in (tokens, *estate.informers))
        ):
            return self._answer("limited", 503, "notifier is starting")
        refusal = (
            f"no Secret of that name has the label {RECEIVER}=true, and this token under `token`"
        )
        if (request.content_length or 0) > _LARGEST_BODY:
            return self._answer("refused", 413, "the body is larger than 3 MiB")
        is_small = (request.content_length or _LARGEST_BODY) <= _SMALL_BODY
        if not is_small and not self._large.admits():
            return self._answer("limited", 429, f"more than {_PER_SECOND} large bodies a second")
        if not (secret := tokens.cache.get(key)):  # it looks like a wrong token, to hide the names
            return self._answer("refused", 401, refusal)
        try:
            async with (
                asyncio.timeout(_READ_PATIENCE),
                nullcontext() if is_small else self._reading,
            ):
                body = await request.clone(client_max_size=_LARGEST_BODY + 1).read()
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return self._answer("refused", 408, "the body has not come whole and in time")
        except web.HTTPRequestEntityTooLarge:
            return self._answer("refused", 413, "the body is larger than 3 MiB")
        if not is_proved(secret.fields, request.headers, body):
            return self._answer("refused", 401, refusal)
        if not self._limits.setdefault(key, RateLimiter(_PER_SECOND, _BURST)).admits():
            return self._answer("limited", 429, f"more than {_PER_SECOND} pushes a second")
        try:
            pushed = repositories_in(body)
        except ValueError:
            return self._answer("refused", 400, "the body is no JSON")
        scope = EVERYWHERE if str(key) in self._config.global_receivers else key.namespace
        alike = {found for name in pushed for found in estate.repositories_like(name, scope)}
        # Components may reach the server by another name than the one that it gives itself.
        if not (polled := alike & pushed or alike):
            where = f" in the namespace {scope}" if scope else ""
            return self._answer("unused", 202, f"nothing{where} follows this repository")
        self._unsent |= {key_of_push(scope, repository) for repository in polled}
        self._news.set()
        return self._answer("polled", 202, f"polling {', '.join(sorted(polled))}")

    async def _pass_on(self, iteration: Iteration, place: Key) -> None:
        # A standby writes this too: any order of these writes has the same effect.
        client = dataclasses.replace(iteration.client, write_guard=lambda: None)
        while await self._news.wait():
            self._news.clear()
            keys, self._unsent = self._unsent, set()
            data = dict.fromkeys(keys, datetime.now(UTC).isoformat())
            try:
                try:
                    noted = await client.merge_patch(CONFIG_MAPS, place, {"data": data})
                except NotFound:
                    noted = await client.create(
                        CONFIG_MAPS, {"metadata": place._asdict(), "data": data}
                    )
                if len(times := noted.get("data", {})) > _MOST_NOTED:
                    oldest = sorted(times, key=times.get)[: -_MOST_NOTED // 2]
                    await client.merge_patch(CONFIG_MAPS, place, {"data": dict.fromkeys(oldest)})
            except KubeError as error:
                log.warning("a push could not be passed on", error=str(error))
                self._unsent |= keys
                self._news.set()
                await asyncio.sleep(4 * _PAUSE)
            await asyncio.sleep(_PAUSE)
