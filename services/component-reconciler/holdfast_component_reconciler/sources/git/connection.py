"""The variables and files with which git reaches one server: login, trust, proxy and address."""

import asyncio
import base64
import contextlib
import os
import ssl
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from holdfast_common.addresses import refuse_link_local
from holdfast_common.outbound import addresses_of
from holdfast_common.proxies import ProxyVariables
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.access import SecretData
from holdfast_component_reconciler.sources.git.address import Address

_HTTP_KEYS = ("username", "password", "bearerToken", "ca.crt", "caFile", "tls.crt", "tls.key")
#: Behind a proxy, our own resolver may never answer for outside names.
_LOOKUP_PATIENCE = 1.0
_DIAL_PATIENCE = 3.0
#: git passes it through a shell, so all that varies is in variables and a file.
_SSH_COMMAND = '"$HOLDFAST_SSH" -F "$HOME/ssh_config"'
#: It is part of the package, since the work folder may be mounted noexec.
_ASKPASS = Path(__file__).with_name("askpass.sh")
_SSH_CONFIG = """\
HostName {address}
Port {port}
User {user}
HostKeyAlias {known_as}
IdentityFile "${{HOME}}/identity"
UserKnownHostsFile "${{HOME}}/known_hosts"
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
CheckHostIP no
UpdateHostKeys no
IdentitiesOnly yes
PreferredAuthentications publickey
NumberOfPasswordPrompts 1
LogLevel ERROR
"""


async def http_settings(
    address: Address, secret: SecretData, home: Path, *, guarded: bool
) -> dict[str, str]:
    """Build git's settings for an HTTP server. Raises OSError if the host is unknown or refused."""
    if secret.data and secret.data.keys().isdisjoint(_HTTP_KEYS):
        raise ComponentError(f"its Secret has none of the keys {', '.join(_HTTP_KEYS)}")
    settings = _certificates(secret, home)
    if header := authorization_of(secret, address.user):
        settings["http.extraHeader"] = f"Authorization: {header}"
    try:
        proxy = ProxyVariables(os.environ).proxy_for(URL(str(address)))
    except ValueError as error:
        raise ComponentError(str(error)) from None
    host = address.host.strip("[]")
    if proxy:
        login = f"{quote(proxy.user, '')}:{quote(proxy.password, '')}@" if proxy.user else ""
        scheme = "socks5h" if proxy.is_socks else proxy.scheme
        settings["http.proxy"] = f"{scheme}://{login}{str(proxy).partition('://')[2]}"
        found = [host]
        with contextlib.suppress(OSError, UnicodeError):
            async with asyncio.timeout(_LOOKUP_PATIENCE):
                found += await addresses_of(host) if guarded else ()
    else:
        found = await addresses_of(host)
        if found != [host]:  # git then dials only the addresses that are checked here
            listed = ",".join(f"[{ip}]" if ":" in ip else ip for ip in found)
            settings["http.curloptResolve"] = f"{address.host}:{address.port}:{listed}"
    for ip in found if guarded else ():
        refuse_link_local(ip)
    return settings


def authorization_of(secret: SecretData, user_in_url: str) -> str:
    """Build the value of the Authorization header, or "" if the Secret has no login."""
    token, user, password = map(secret.text, ("bearerToken", "username", "password"))
    if token:
        if not token.isprintable():
            raise ComponentError("the bearerToken in its Secret has a line break in it")
        return f"Bearer {token}"
    if not user and not password:
        return ""
    pair = base64.b64encode(f"{user or user_in_url}:{password}".encode()).decode()
    return f"Basic {pair}"


def _certificates(secret: SecretData, home: Path) -> dict[str, str]:
    settings = {}
    if bundle := os.environ.get("SSL_CERT_FILE"):
        settings["http.sslCAInfo"] = bundle
    if folder := ssl.get_default_verify_paths().capath:
        settings["http.sslCAPath"] = folder
    if ("tls.crt" in secret.data) != ("tls.key" in secret.data):
        raise ComponentError("its Secret needs both tls.crt and tls.key, or neither")
    names = {"caFile": "CAInfo", "ca.crt": "CAInfo", "tls.crt": "Cert", "tls.key": "Key"}
    for key in filter(secret.data.get, names):
        settings[f"http.ssl{names[key]}"] = str(_write(home / key, secret.text(key)))
    return settings


async def ssh_variables(
    address: Address, secret: SecretData, home: Path, program: Path, *, guarded: bool
) -> dict[str, str]:
    """Write ssh's files and return its variables.

    Raises OSError if the host is unknown or refused.
    """
    if missing := [name for name in ("identity", "known_hosts") if not secret.data.get(name)]:
        raise ComponentError(f"SSH needs a secretRef whose Secret has {' and '.join(missing)}")
    host = address.host.strip("[]")
    found = await addresses_of(host)
    for ip in found if guarded else ():
        refuse_link_local(ip)
    dialled = await _first_reachable(found, address.port)
    config = _SSH_CONFIG.format(
        address=dialled.replace("%", "%%"),
        port=address.port,
        user=address.user,
        known_as=host if address.port == 22 else f"[{host}]:{address.port}",
    )
    _write(home / "ssh_config", config)
    _write(home / "identity", _for_openssh(secret.text("identity")))
    for key in ("known_hosts", "password"):
        _write(home / key, secret.text(key))
    return {
        "GIT_SSH_COMMAND": _SSH_COMMAND,
        "GIT_SSH_VARIANT": "ssh",
        "HOLDFAST_SSH": str(program),
        "SSH_ASKPASS": str(_ASKPASS),
        "SSH_ASKPASS_REQUIRE": "force",
        **_passwd_variables(home),
    }


def _passwd_variables(home: Path) -> dict[str, str]:
    """Give ssh the passwd entry that it insists on, if our uid has none, as on OpenShift."""
    import pwd  # here, since the holdfast command imports this module on Windows too

    uid, gid = os.getuid(), os.getgid()
    with contextlib.suppress(KeyError):
        pwd.getpwuid(uid)
        return {}
    return {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": str(_write(home / "passwd", f"holdfast:x:{uid}:{gid}::/:/bin/sh")),
        "NSS_WRAPPER_GROUP": str(_write(home / "group", f"holdfast:x:{gid}:")),
    }


async def _first_reachable(addresses: list[str], port: int) -> str:
    """Pick the address for ssh, which gets only one. The last is left for ssh itself to try."""
    for ip in addresses[:-1]:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_DIAL_PATIENCE):
                (await asyncio.open_connection(ip, port))[1].close()
            return ip
    return addresses[-1]


def _for_openssh(identity: str) -> str:
    """Convert an Ed25519 key in PKCS#8, as Flux writes it. OpenSSH reads that only from 9.6 on."""
    if "-----BEGIN PRIVATE KEY-----" not in identity:
        return identity
    from cryptography.exceptions import UnsupportedAlgorithm  # here, since few need it
    from cryptography.hazmat.primitives import serialization

    try:
        key = serialization.load_pem_private_key(identity.encode(), None)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        return key.private_bytes(*form, serialization.NoEncryption()).decode()
    except (ValueError, UnsupportedAlgorithm):
        raise ComponentError("the identity in its Secret is no private key for SSH") from None


def _write(file: Path, text: str) -> Path:
    """Write a private file with Unix line endings and a final one, which ssh needs in a key."""
    file.touch(0o600)
    file.write_text(text.replace("\r\n", "\n") + "\n", "utf-8")
    return file
