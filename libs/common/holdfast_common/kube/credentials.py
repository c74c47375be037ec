"""Where the API server is and who we are, kept fresh while the process runs."""

import asyncio
import base64
import os
import time
from pathlib import Path

import aiohttp
import structlog
import yaml

from holdfast_common.kube.access import Access, read_access
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import ExecCredential, run_plugin
from holdfast_common.kube.kubeconfig import Context, read_context
from holdfast_common.kube.objects import Json

log = structlog.get_logger()

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_AFTER = 60.0
_REREAD_AFTER_FAILURE = 1.0
_LOAD_ERRORS = (OSError, ValueError, TypeError, KeyError, aiohttp.ClientError, yaml.YAMLError)


class Credentials:
    """Rereads its source once a minute, when a plugin's credential expires, and when refused."""

    #: The Pod's namespace, else the context's, else `default`.
    namespace: str

    def __init__(self) -> None:
        self._access: Access | None = None
        self._reread_at = 0.0
        self._refused = False
        self._lock = asyncio.Lock()

    async def current(self) -> Access:
        async with self._lock:
            if self._access is None or time.monotonic() >= self._reread_at or self._expired():
                self._access = await self._reread()
            return self._access

    def report_refused(self, access: Access) -> None:
        if access is self._access:
            self._refused = True
            self._reread_at = 0.0

    async def _reread(self) -> Access:
        try:
            access = await self._load(refused=self._refused)
        except (CredentialsError, *_LOAD_ERRORS) as error:
            if self._access is None or self._refused or self._expired():
                raise CredentialsError(str(error) or type(error).__name__) from None
            log.warning("cannot reread the credentials; keeping the last ones", error=str(error))
            self._reread_at = time.monotonic() + _REREAD_AFTER_FAILURE
            return self._access
        self._refused = False
        self._reread_at = time.monotonic() + _REREAD_AFTER
        return access

    def _expired(self) -> bool:
        return False

    async def _load(self, *, refused: bool) -> Access:
        raise NotImplementedError


class InClusterCredentials(Credentials):
    def __init__(self, folder: Path = SERVICE_ACCOUNT) -> None:
        super().__init__()
        self._folder = folder
        self.namespace = _pod_namespace(folder) or "default"

    async def _load(self, *, refused: bool) -> Access:
        host, port = (os.environ.get(f"KUBERNETES_SERVICE_{each}") for each in ("HOST", "PORT"))
        if not host or not port:
            raise CredentialsError("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set")
        cluster = {
            "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            "certificate-authority": self._folder / "ca.crt",
        }
        # Not through a proxy: aiohttp would ignore the CIDRs in NO_PROXY.
        return read_access(cluster, {"tokenFile": self._folder / "token"}, {}, trust_env=False)


class KubeconfigCredentials(Credentials):
    def __init__(self, paths: list[Path], context: str | None) -> None:
        super().__init__()
        self._paths = paths
        # Pinned, so that `kubectl config use-context` cannot move a running service elsewhere.
        self._first = read_context(paths, context)
        self._issued: ExecCredential | None = None
        self.namespace = _pod_namespace(SERVICE_ACCOUNT) or self._first.namespace or "default"

    def _expired(self) -> bool:
        return self._issued is not None and self._issued.due

    async def _load(self, *, refused: bool) -> Access:
        context = read_context(self._paths, self._first.name)
        if context.cluster["server"] != self._first.cluster["server"]:
            raise CredentialsError(f"context {context.name} now names another server")
        user = await self._user(context, refused=refused)
        proxied = not context.on_loopback  # as in Go
        return read_access(
            context.cluster, user, context.impersonation_headers(), trust_env=proxied
        )

    async def _user(self, context: Context, *, refused: bool) -> Json:
        user = dict(context.user)
        if "auth-provider" in user:
            from holdfast_common.kube.auth_provider import provided_token

            user["token"] = await provided_token(user["auth-provider"])
        plugin = user.pop("exec", None)
        if not plugin:
            self._issued = None
            return user
        if self._issued is None or self._issued.due or refused:
            self._issued = await run_plugin(plugin, context.cluster, context.user_folder)
        issued = self._issued
        if issued.token:
            user["token"] = issued.token
        if issued.certificate and issued.private_key:
            user["client-certificate-data"] = base64.b64encode(issued.certificate.encode())
            user["client-key-data"] = base64.b64encode(issued.private_key.encode())
        return user


def _pod_namespace(folder: Path) -> str | None:
    try:
        return (folder / "namespace").read_text().strip()
    except OSError:
        return None


def find_credentials(kubeconfig: str | None = None, context: str | None = None) -> Credentials:
    """The given file, else $KUBECONFIG, else the Pod's service account, else ~/.kube/config."""
    if kubeconfig:
        return KubeconfigCredentials([Path(kubeconfig).expanduser()], context)
    if listed := os.environ.get("KUBECONFIG"):
        paths = [Path(part).expanduser() for part in listed.split(os.pathsep) if part]
        return KubeconfigCredentials(paths, context)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return InClusterCredentials()
    return KubeconfigCredentials([Path.home() / ".kube" / "config"], context)
