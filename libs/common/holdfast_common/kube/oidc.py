"""The ID token of a kubeconfig's `oidc` auth-provider, renewed as client-go does it."""

import asyncio
import base64
import contextlib
import json
import math
import time
from urllib.parse import quote_plus

import aiohttp
import structlog
from yarl import URL

from holdfast_common.connect_errors import CannotConnect
from holdfast_common.kube.access import material
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import TIME_LIMIT
from holdfast_common.kube.kubeconfig import Context, read_user
from holdfast_common.kube.objects import Json
from holdfast_common.kube.saved_tokens import locked, save_tokens
from holdfast_common.outbound import Outbound, Route, redirect_of
from holdfast_common.tls import Tls

log = structlog.get_logger()

_RENEW_EARLY = 10.0
_MOST_REDIRECTS = 10
_LARGEST_ANSWER = 1 << 20


class OidcLogin:
    """One user's OIDC login, which renews its ID token and saves it in the kubeconfig."""

    def __init__(self, *, guarded: bool) -> None:
        #: When the last token that was handed out is due, in seconds since the epoch.
        self.renew_at = math.inf
        self._guarded = guarded
        #: What a file that could not be written still says, and what it should say.
        self._unsaved: tuple[Json, Json] = {}, {}

    async def token(self, context: Context) -> str:
        settings = self._latest(_settings(context.user))
        if _renew_at(settings) <= time.time():
            # The provider may take a refresh token only once, so its answer must not get lost.
            settings = await asyncio.shield(self._renew(context))
        self.renew_at = _renew_at(settings)
        return str(settings["id-token"])

    def _latest(self, stored: Json) -> Json:
        outdated, latest = self._unsaved
        return latest if stored == outdated else stored

    async def _renew(self, context: Context) -> Json:
        file, name = context.user_file, context.user_name
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(TIME_LIMIT):
                    await held.enter_async_context(locked(file))
                    stored = _settings(read_user(file, name))
                    settings = self._latest(stored)
                    if _renew_at(settings) > time.time():  # another process has just renewed it
                        return settings
                    tokens = await _refresh(settings, guarded=self._guarded)
            except TimeoutError:
                raise CredentialsError(f"oidc: no new token within {TIME_LIMIT:g}s") from None
            settings = settings | tokens
            try:
                save_tokens(file, name, tokens)
            except (OSError, ValueError) as error:
                self._unsaved = stored, settings
                log.warning("cannot save the new OIDC tokens", file=str(file), error=str(error))
        if "id-token" not in tokens:
            raise CredentialsError("oidc: the provider sent no id_token; log in again")
        return settings


def _settings(user: Json) -> Json:
    settings = user["auth-provider"].get("config")
    if not isinstance(settings, dict):
        raise CredentialsError("oidc: the auth-provider has no config")
    return settings


def _renew_at(settings: Json) -> float:
    if not (token := settings.get("id-token")):
        return -math.inf
    try:
        _, claims, _ = token.split(".")
        expiry = json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf)
        return float(expiry) - _RENEW_EARLY
    except (ValueError, TypeError, AttributeError):
        raise CredentialsError("oidc: the id-token is not a JWT") from None


async def _refresh(settings: Json, *, guarded: bool) -> dict[str, str]:
    """Redeem the refresh token, and return the fields of `settings` that change."""
    for name in ("refresh-token", "idp-issuer-url", "client-id"):
        if not settings.get(name):
            raise CredentialsError(f"oidc: there is no valid id-token, and no {name} to renew it")
    tls = Tls(material(settings, "idp-certificate-authority"))
    outbound = Outbound(Route(tls, guarded=guarded), headers={"Accept": "application/json"})
    async with contextlib.aclosing(outbound):
        issuer = str(settings["idp-issuer-url"]).rstrip("/")
        status, found = await _ask(outbound, URL(f"{issuer}/.well-known/openid-configuration"))
        if status != 200 or not found.get("token_endpoint"):
            raise CredentialsError(f"oidc: the provider names no token_endpoint (HTTP {status})")
        endpoint = URL(found["token_endpoint"])
        grant = {"grant_type": "refresh_token", "refresh_token": str(settings["refresh-token"])}
        client, secret = str(settings["client-id"]), str(settings.get("client-secret") or "")
        login = aiohttp.encode_basic_auth(quote_plus(client), quote_plus(secret))
        status, answer = await _ask(outbound, endpoint, grant, {"Authorization": login})
        if 400 <= status < 500:  # some providers look for the client in the form instead
            named = {"client_id": client} | ({"client_secret": secret} if secret else {})
            status, answer = await _ask(outbound, endpoint, grant | named)
    if status != 200:
        # Show only the code, since the provider's own words may quote the token.
        code = answer.get("error")
        why = f", {code}" if code in ("invalid_grant", "invalid_client") else ""
        raise CredentialsError(f"oidc: the provider refused the refresh-token (HTTP {status}{why})")
    tokens = {"id-token": answer.get("id_token"), "refresh-token": answer.get("refresh_token")}
    return {name: token for name, token in tokens.items() if token and isinstance(token, str)}


async def _ask(
    outbound: Outbound,
    url: URL,
    form: dict[str, str] | None = None,
    headers: dict[str, str] | None = None,
) -> tuple[int, Json]:
    """Send a request, and return the status and the answer if that is a JSON object.

    Redirects are followed, but a form goes to no other origin.
    """
    method = "POST" if form else "GET"
    for _ in range(_MOST_REDIRECTS + 1):
        where = f"{url.origin()}{outbound.via(url)}"
        try:
            async with await outbound.request(method, url, headers, data=form) as answer:
                target = redirect_of(answer)
                if target is None or (form and target.origin() != url.origin()):
                    return answer.status, await _json_of(answer)
        except CannotConnect as error:
            raise CredentialsError(f"oidc: cannot reach {where}: {error}") from None
        except aiohttp.ClientError as error:
            raise CredentialsError(f"oidc: {where}: {type(error).__name__}") from None
        url = target
    raise CredentialsError(f"oidc: more than {_MOST_REDIRECTS} redirects")


async def _json_of(response: aiohttp.ClientResponse) -> Json:
    body = b""
    while len(body) < _LARGEST_ANSWER and (chunk := await response.content.readany()):
        body += chunk
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
