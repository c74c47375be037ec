"""Finding a registry's login in an image pull Secret."""

import base64
from typing import Any

import msgspec
from yarl import URL

#: The names of Docker Hub. The last serves its API.
DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


class _Entry(msgspec.Struct):
    username: str = ""
    password: str = ""
    auth: str = ""
    registrytoken: str = ""
    identitytoken: str = ""


class _Config(msgspec.Struct):
    auths: dict[str, dict[str, Any] | None]


def _entry_of(fields: dict[str, Any] | None) -> _Entry:
    """Read an entry as Go does, with names in any case, and null for an empty field."""
    given = {name.lower(): value for name, value in (fields or {}).items() if value is not None}
    try:
        return msgspec.convert(given, _Entry)
    except msgspec.ValidationError:
        raise ValueError("an entry of its .dockerconfigjson has a field that is no text") from None


def login_for(config: str, url: URL) -> tuple[str, str, str]:
    """Return the URL's token, user and password, all empty if it has no entry.

    Raises ValueError.
    """
    try:
        entries = msgspec.json.decode(config, type=_Config).auths
    except (msgspec.DecodeError, RecursionError):
        raise ValueError('its .dockerconfigjson is not JSON with an object "auths"') from None
    host, path = _split(f"{url.host_port_subcomponent}{url.path}")
    fits = {key: fit for key in entries if (fit := _fit(key, host, path))}
    if not fits:
        return "", "", ""
    entry = _entry_of(entries[max(fits, key=fits.__getitem__)])
    user, password = entry.username, entry.password
    if entry.auth:
        try:
            user, password = (
                base64.b64decode(f"{entry.auth}==").decode().rstrip("\r\n").split(":", 1)
            )
        except ValueError:
            raise ValueError(
                'an "auth" in its .dockerconfigjson is not base64 of USER:PASSWORD'
            ) from None
    if entry.identitytoken and not password:
        raise ValueError("an identitytoken is not supported; give a username and a password")
    return entry.registrytoken, user, password


def _fit(key: str, host: list[str], path: list[str]) -> tuple[int, int] | None:
    """Rank how well an entry fits: by a longer path, and then by fewer wildcards in the host."""
    pattern, prefix = _split(key)
    if prefix[:1] in (["v1"], ["v2"]):  # `docker login` has written the API's path too
        prefix = prefix[1:]
    if len(pattern) != len(host) or path[: len(prefix)] != prefix:
        return None
    if all(wanted in ("*", label) for wanted, label in zip(pattern, host, strict=True)):
        return len(prefix), -pattern.count("*")
    return None


def _split(address: str) -> tuple[list[str], list[str]]:
    """Split an address into the host's labels, the last with the port, and the path's steps."""
    host, *path = address.rpartition("://")[2].split("/")
    host = host.lower().removesuffix(":443")
    return (DOCKER_HUB[0] if host in DOCKER_HUB else host).split("."), [*filter(None, path)]
