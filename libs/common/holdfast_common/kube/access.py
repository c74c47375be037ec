"""One reading of the credentials: the server's address, and how to reach it."""

import base64
import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from yarl import URL

from holdfast_common.kube.kubeconfig import Context
from holdfast_common.kube.objects import Json
from holdfast_common.outbound import Route
from holdfast_common.proxies import Proxy
from holdfast_common.tls import Tls


@dataclass(frozen=True)
class Access:
    """The server's URL, and the headers and route with which to reach it."""

    server: str
    headers: dict[str, str] = field(repr=False)
    #: When the route changes, connections have to be made anew.
    route: Route


def read_access(context: Context, *, guarded: bool = False) -> Access:
    """Read the credentials of a service account or a kubeconfig.

    Raises OSError and ValueError.
    """
    user = _with_one_token(context.user)
    token = Path(user["tokenFile"]).read_text() if "tokenFile" in user else user.get("token")
    authorization = None
    if token:
        authorization = f"Bearer {token}"
    elif "username" in user:
        authorization = aiohttp.encode_basic_auth(
            str(user["username"]), str(user.get("password", ""))
        )
    return _new_access(context, authorization, guarded=guarded)


def _with_one_token(user: Json) -> Json:
    """Return the user with only one of `tokenFile` and `token`.

    As in client-go, `tokenFile` wins, and `token` serves while that file is missing or empty.
    """
    if "tokenFile" not in user:
        return user
    with contextlib.suppress(*([OSError] if "token" in user else [])):
        if Path(user["tokenFile"]).read_text().strip():
            return {name: value for name, value in user.items() if name != "token"}
    if "token" not in user:
        raise ValueError(f"{user['tokenFile']} is empty")
    return {name: value for name, value in user.items() if name != "tokenFile"}


def _new_access(context: Context, authorization: str | None, *, guarded: bool) -> Access:
    cluster, user, headers = context.cluster, context.user, context.impersonation_headers()
    server = cluster["server"]
    if "@" in server:  # aiohttp refuses two logins, and messages must not show this one
        url = URL(server)
        server = str(url.with_user(None))
        if url.user and not authorization:
            authorization = aiohttp.encode_basic_auth(url.user, url.password or "")
    # No request carries the query or the fragment, so no message may show them.
    server = re.split("[?#]", server)[0].rstrip("/")
    if authorization:
        scheme, _, secret = authorization.partition(" ")
        headers["Authorization"] = f"{scheme} {secret.strip()}"
    if not all(value.isprintable() for value in headers.values()):
        raise ValueError("the token or the user to act as holds a control character")
    tls = Tls(
        material(cluster, "certificate-authority"),
        material(user, "client-certificate"),
        material(user, "client-key"),
        cluster.get("insecure-skip-tls-verify") is not True,
    )
    proxy = Proxy.parse(str(cluster["proxy-url"]), "proxy-url") if "proxy-url" in cluster else None
    name = str(cluster["tls-server-name"]) if "tls-server-name" in cluster else None
    if name and not name.isprintable():
        raise ValueError("tls-server-name holds a control character")
    return Access(server, headers, Route(tls, name, proxy, guarded))


def material(section: Json, name: str) -> bytes:
    """Read a certificate or key from the field `<name>-data`, or else from the file in `name`."""
    if data := section.get(f"{name}-data"):
        found = base64.b64decode(data)
    elif file := section.get(name):
        found = Path(file).read_bytes()
    else:
        return b""
    # If an empty CA counted as unset, the system's authorities would be trusted.
    if not found.strip():
        raise ValueError(f"{name} is empty")
    return found
