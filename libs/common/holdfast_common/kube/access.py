"""One reading of the credentials, from a kubeconfig's cluster and user."""

import base64
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from holdfast_common.kube.objects import Json


@dataclass(frozen=True, repr=False)
class Tls:
    """When it changes, connections have to be made anew."""

    authority: bytes
    certificate: bytes
    key: bytes
    verify: bool

    def context(self) -> ssl.SSLContext:
        """Raises ssl.SSLError and OSError."""
        # A bundle's comments may be in any language.
        context = ssl.create_default_context(
            cadata=self.authority.decode("ascii", "ignore") or None
        )
        # Python 3.13 refuses older cluster CAs that Go accepts. Verification itself stays on.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.certificate:
            with tempfile.NamedTemporaryFile() as pair:  # OpenSSL takes a key only from a file
                pair.write(self.certificate + b"\n" + self.key)
                pair.flush()
                context.load_cert_chain(pair.name, password="")
        return context


@dataclass(frozen=True)
class Access:
    server: str
    headers: dict[str, str] = field(repr=False)
    tls: Tls
    server_name: str | None
    proxy: str | None = field(repr=False)
    #: Whether HTTPS_PROXY and the like count.
    trust_env: bool


def read_access(cluster: Json, user: Json, headers: dict[str, str], *, trust_env: bool) -> Access:
    """Raises OSError and ValueError."""
    token = user.get("token") or ("tokenFile" in user and Path(user["tokenFile"]).read_text())
    if token:
        headers = {**headers, "Authorization": f"Bearer {str(token).strip()}"}
    elif "username" in user:
        pair = base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode())
        headers = {**headers, "Authorization": f"Basic {pair.decode()}"}
    elif "tokenFile" in user:
        raise ValueError(f"{user['tokenFile']} is empty")
    tls = Tls(
        _material(cluster, "certificate-authority"),
        _material(user, "client-certificate"),
        _material(user, "client-key"),
        cluster.get("insecure-skip-tls-verify") is not True,
    )
    server, name = cluster["server"].rstrip("/"), cluster.get("tls-server-name")
    return Access(server, headers, tls, name, cluster.get("proxy-url"), trust_env)


def _material(section: Json, name: str) -> bytes:
    if data := section.get(f"{name}-data"):
        found = base64.b64decode(data)
    elif name in section:
        found = Path(section[name]).read_bytes()
    else:
        return b""
    if not found.strip():  # taken for unset, an empty CA would mean the system's
        raise ValueError(f"{name} is empty")
    return found
