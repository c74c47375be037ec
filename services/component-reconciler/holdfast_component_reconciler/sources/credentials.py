"""The login for a Helm repository or a registry, from a Secret with Flux's keys."""

import base64
import re
from dataclasses import dataclass

from yarl import URL

from holdfast_component_reconciler.api.remotes import LocalReference
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources import docker_config
from holdfast_component_reconciler.sources.access import Access, SecretData
from holdfast_component_reconciler.sources.login import Login, SourceTls, origin_of

#: What a header can carry.
TOKEN = re.compile(r"[!-~]+")
_KEYS = (
    *("username", "password", "bearerToken", ".dockerconfigjson", ".dockercfg"),
    *("ca.crt", "caFile", "tls.crt", "tls.key", "certFile", "keyFile"),
)


@dataclass(frozen=True)
class Credentials:
    """A login for one server. It compares by what it sends, so in a key it keeps tenants apart."""

    login: Login
    #: Explains a 401 or 403. It names no Secret, since several may share the answer.
    if_refused: str

    def at(self, url: URL) -> "Credentials":
        return self if self.login.is_for(url) else self.withheld()

    def withheld(self) -> "Credentials":
        why = "it wants credentials, which are sent only to the repository itself"
        return Credentials(self.login.anonymous(), why)


async def credentials_for(
    url: URL, reference: LocalReference | None, access: Access
) -> Credentials:
    """Read the credentials for a URL, whose path chooses among a .dockerconfigjson's entries."""
    if reference is None:
        return Credentials(Login(origin_of(url)), "it wants credentials, and there is no secretRef")
    secret = await access.secret(reference)
    try:
        if not any(secret.data.get(key) for key in _KEYS):
            raise ValueError(f"it has none of the keys {', '.join(_KEYS)}")
        login = Login(origin_of(url), _authorization(secret, url), tls_of(secret))
    except ValueError as error:
        raise ComponentError(f"Secret {access.namespace}/{reference.name}: {error}") from None
    if login.authorization or login.tls.certificate:
        return Credentials(login, "it refuses the credentials in the Secret")
    return Credentials(login, f"it wants credentials, and the Secret has none for {url.host}")


def _authorization(secret: SecretData, url: URL) -> str:
    token, user, password = map(secret.text, ("bearerToken", "username", "password"))
    old = secret.text(".dockercfg")
    config = secret.text(".dockerconfigjson") or (old and f'{{"auths": {old}}}')
    if config and not (token or user or password):
        token, user, password = docker_config.login_for(config, url)
    if token:
        if not TOKEN.fullmatch(token):
            raise ValueError("its token has a space or a character outside ASCII")
        return f"Bearer {token}"
    if bool(user) != bool(password):
        raise ValueError("it needs both a username and a password")
    return user and "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tls_of(secret: SecretData) -> SourceTls:
    authority, certificate, key = (
        secret.data.get(name) or secret.data.get(older, b"")
        for name, older in (("ca.crt", "caFile"), ("tls.crt", "certFile"), ("tls.key", "keyFile"))
    )
    if bool(certificate) != bool(key):
        raise ValueError("it needs both tls.crt and tls.key")
    return SourceTls(authority, certificate, key)
