"""Where the API server is and who we are, kept fresh while the process runs."""

import asyncio
import base64
import dataclasses
import math
import os
import time
from pathlib import Path

import structlog

from holdfast_common.kube.access import Access, read_access
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import ExecCredential, run_plugin
from holdfast_common.kube.kubeconfig import Context, read_context
from holdfast_common.kube.objects import Json
from holdfast_common.kube.oidc import OidcLogin

log = structlog.get_logger()

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_OWN_LOGINS = "token", "tokenFile", "username", "client-certificate", "client-certificate-data"
_REREAD_AFTER = 60.0
_REREAD_AFTER_FAILURE = 1.0
_LOAD_ERRORS = (OSError, ValueError, TypeError, KeyError, AttributeError)


class Credentials:
    """A source of credentials, reread once a minute, when a login expires, and when refused."""

    #: The Pod's namespace, else the context's, else `default`.
    namespace: str

    def __init__(self) -> None:
        self._access: Access | None = None
        self._reread_at = 0.0
        self._refused = False
        self._lock = asyncio.Lock()

    async def current(self) -> Access:
        if access := self._still_good():
            return access
        async with self._lock:
            self._access = self._still_good() or await self._reread()
            return self._access

    def _still_good(self) -> Access | None:
        return None if time.monotonic() >= self._reread_at or self._expired() else self._access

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
    """The credentials of the Pod's service account."""

    def __init__(self, folder: Path = SERVICE_ACCOUNT) -> None:
        super().__init__()
        self._folder = folder
        self.namespace = _pod_namespace(folder) or "default"

    async def _load(self, *, refused: bool) -> Access:
        host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
        if not host or not port:
            raise CredentialsError("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set")
        cluster = {
            "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            "certificate-authority": self._folder / "ca.crt",
        }
        return read_access(Context("in-cluster", cluster, {"tokenFile": self._folder / "token"}))


class KubeconfigCredentials(Credentials):
    """The credentials of one context in a kubeconfig.

    kubernetes_asyncio is imported only for `gcp`, since it takes 40 MiB and half a second.
    """

    def __init__(
        self,
        paths: list[Path],
        context: str | None,
        *,
        attended: bool = False,
        guarded: bool = False,
    ) -> None:
        """Read the context from the kubeconfig files.

        `attended` lets a plugin use the terminal. `guarded` refuses link-local addresses.
        """
        super().__init__()
        self._paths = paths
        self._attended = attended
        self._guarded = guarded
        # Pinned, so that `kubectl config use-context` cannot move a running service elsewhere.
        self._first = read_context(paths, context)
        self._issued: ExecCredential | None = None
        self._oidc = OidcLogin(guarded=guarded)
        self.context_namespace = self._first.namespace or "default"
        self.namespace = _pod_namespace(SERVICE_ACCOUNT) or self.context_namespace

    def _expired(self) -> bool:
        plugin_due = self._issued is not None and self._issued.due
        return plugin_due or self._oidc.renew_at <= time.time()

    async def _load(self, *, refused: bool) -> Access:
        context = read_context(self._paths, self._first.name)
        if context.cluster["server"] != self._first.cluster["server"]:
            raise CredentialsError(f"context {context.name} now names another server")
        context = dataclasses.replace(context, user=await self._logged_in(context, refused=refused))
        return read_access(context, guarded=self._guarded)

    async def _logged_in(self, context: Context, *, refused: bool) -> Json:
        """Return the user entry, with its plugin or provider replaced by what that issued."""
        user, token = dict(context.user), None
        section = user.get("auth-provider")
        provider = section.get("name") if isinstance(section, dict) else None
        if provider == "oidc":
            token = await self._oidc.token(context)
        elif provider == "gcp" or section is None:
            self._oidc.renew_at = math.inf
        else:
            raise CredentialsError("auth-provider: only oidc and gcp are supported")
        if provider == "gcp":
            from holdfast_common.kube.gcp import gcp_token

            token = await gcp_token(context)
        plugin = user.pop("exec", None)
        if not plugin or any(map(user.get, _OWN_LOGINS)):  # client-go skips it then too
            self._issued = None
        elif self._issued is None or self._issued.due or refused:
            folder = context.user_file.parent
            self._issued = await run_plugin(
                plugin, context.cluster, folder, attended=self._attended
            )
        if issued := self._issued:
            token = issued.token or token
            if issued.certificate and issued.private_key:
                user["client-certificate-data"] = base64.b64encode(issued.certificate.encode())
                user["client-key-data"] = base64.b64encode(issued.private_key.encode())
        if token:
            user = {
                n: value for n, value in user.items() if n not in ("auth-provider", "tokenFile")
            }
            user["token"] = token
        return user


def _pod_namespace(folder: Path) -> str | None:
    try:
        return (folder / "namespace").read_text().strip()
    except OSError:
        return None


def find_credentials(
    kubeconfig: str | None = None, context: str | None = None, *, attended: bool = False
) -> Credentials:
    """Find the credentials of this process.

    The given file, else $KUBECONFIG, else the Pod's service account, else ~/.kube/config.
    """
    if kubeconfig:
        paths = [Path(kubeconfig).expanduser()]
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [Path(part).expanduser() for part in listed.split(os.pathsep) if part]
    elif os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return InClusterCredentials(SERVICE_ACCOUNT)
    else:
        paths = [Path.home() / ".kube" / "config"]
    return KubeconfigCredentials(paths, context, attended=attended)


def find_credentials_as_kubectl(
    kubeconfig: str | None, context: str | None, *, attended: bool
) -> Credentials:
    """Find the cluster and namespace that kubectl would use.

    Unlike for a service, the Pod's service account counts only if there is no kubeconfig, since a
    CI job on Kubernetes is not about the cluster that it runs in.
    """
    listed = kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    parts = [listed] if kubeconfig else listed.split(os.pathsep)
    paths = [Path(part).expanduser() for part in parts if part]
    unconfigured = not any(path.is_file() and path.stat().st_size for path in paths)
    if unconfigured and not (kubeconfig or context) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return InClusterCredentials(SERVICE_ACCOUNT)
    credentials = KubeconfigCredentials(paths, context, attended=attended)
    credentials.namespace = credentials.context_namespace
    return credentials
