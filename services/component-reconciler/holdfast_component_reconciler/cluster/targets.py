"""As whom, and in which cluster, a Component's requests are made."""

import contextlib
import dataclasses
import hashlib
import re
import shutil
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from holdfast_common import Key
from holdfast_common.config.fields import DNS_NAME
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client
from holdfast_common.kube.credentials import KubeconfigCredentials
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.kubeconfig import FILE_FIELDS, Context, read_context
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.objects import NAMESPACES
from holdfast_common.kube.rate_limit import RateLimiter
from holdfast_common.kube.transport import Transport
from holdfast_component_reconciler.api.inventory import Owner
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.errors import ComponentError, UnusableKubeconfig
from holdfast_component_reconciler.settings import KubeConfigs
from holdfast_component_reconciler.workspace import Workspace

_LARGEST_ANSWER = 64 << 20
_FILE = "kubeconfig"
_PROGRAM_FIELDS = ("exec", "auth-provider")
# A kubeconfig is parsed on the event loop. This many values take a few hundredths of a second.
_MOST_VALUES = 20_000


@dataclass(frozen=True)
class Target:
    """A cluster, and a client with the identity to use there."""

    #: Empty for the cluster that we run in, else the digest of the kubeconfig.
    cluster: str
    client: Client
    mapper: RESTMapper


@dataclass
class _RemoteCluster:
    target: Target
    folder: Path
    users: set[Key] = field(default_factory=set)


class Targets:
    """Opens the clusters that Components deploy to, and shares the connections among them."""

    def __init__(
        self,
        client: Client,
        workspace: Workspace,
        *,
        default_account: str,
        allowed: KubeConfigs,
        allow_link_local: bool,
        rate_limiter: Callable[[], RateLimiter | None],
    ) -> None:
        #: Our own identity in our own cluster.
        self.own = Target("", client, RESTMapper(client))
        self._workspace = workspace
        self._default_account = default_account
        self._allowed = allowed
        self._allow_link_local = allow_link_local
        self._rate_limiter = rate_limiter
        self._remotes: dict[str, _RemoteCluster] = {}
        self._cluster_uid = FreshRead(self._read_cluster_uid)

    async def owner(self, component: Key) -> Owner:
        return Owner.of(await self._cluster_uid.once(), component)

    async def _read_cluster_uid(self) -> str:
        """Read the UID that tells our cluster's Components from another's in an object's owner."""
        system = await self.own.client.get(NAMESPACES, Key("", "kube-system"), metadata_only=True)
        return str(system["metadata"]["uid"])

    def local(self, component: Component) -> Target:
        account = component.spec.service_account_name or self._default_account
        if not account:
            return self.own
        if not re.fullmatch(DNS_NAME, account):
            raise ComponentError(f"spec.serviceAccountName: {account!r} is not an account's name")
        user = f"system:serviceaccount:{component.key.namespace}:{account}"
        return dataclasses.replace(self.own, client=self.own.client.impersonating(user))

    async def remote(self, kubeconfig: bytes, user: Key) -> Target:
        """Connect to a kubeconfig's cluster, and stay connected until all users call `release`."""
        digest = hashlib.sha256(kubeconfig).hexdigest()
        if digest not in self._remotes:
            fresh = await self._connect(kubeconfig, digest)
            if self._remotes.setdefault(digest, fresh) is not fresh:
                await _close(fresh)
        elif not (file := self._remotes[digest].folder / _FILE).exists():
            file.parent.mkdir(0o700, parents=True, exist_ok=True)  # the work folder has vanished
            file.write_bytes(kubeconfig)
        self._remotes[digest].users.add(user)
        return self._remotes[digest].target

    async def release(self, user: Key, *, keep: Collection[str] = ()) -> None:
        for digest, remote in list(self._remotes.items()):
            if digest not in keep and user in remote.users:
                remote.users.remove(user)
                if not remote.users:
                    await _close(self._remotes.pop(digest))

    async def close(self) -> None:
        while self._remotes:
            await _close(self._remotes.popitem()[1])

    async def _connect(self, kubeconfig: bytes, digest: str) -> _RemoteCluster:
        folder = self._workspace.new_folder()
        file = folder / _FILE
        with contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, folder)
            try:
                file.write_bytes(kubeconfig)
                context = read_context([file], None, _MOST_VALUES)
                refuse_unsafe(context, self._allowed)
                credentials = KubeconfigCredentials(
                    [file], None, guarded=not self._allow_link_local
                )
                await credentials.current()
            except (CredentialsError, ValueError, TypeError) as error:
                why = str(error).removeprefix(str(file)).lstrip(": ")
                raise UnusableKubeconfig(f"the kubeconfig is not usable: {why}") from None
            undo.pop_all()
        # Its metrics are not exported: their `host` label would be the users' to choose.
        transport = Transport(
            credentials,
            "holdfast-component-reconciler",
            KubeMetrics(),
            self._rate_limiter(),
        )
        client = dataclasses.replace(
            self.own.client, transport=transport, largest_answer=_LARGEST_ANSWER
        )
        return _RemoteCluster(Target(digest, client, RESTMapper(client)), folder)


class Clusters:
    """The clusters of one Component during one reconcile. Each is opened on first use."""

    def __init__(
        self,
        component: Component,
        targets: Callable[[], Awaitable[Targets]],
        kubeconfig: Callable[[], Awaitable[bytes | None]],
    ) -> None:
        #: The other clusters that have been used, for `Targets.release`.
        self.remotes: set[str] = set()
        self._component = component
        self._targets = targets
        self._kubeconfig = kubeconfig
        self._target: Target | None = None

    async def owner(self) -> Owner:
        return await (await self._targets()).owner(self._component.key)

    async def target(self) -> Target:
        """Open the cluster that the Component deploys to."""
        if self._target is None:
            kubeconfig = await self._kubeconfig()
            self._target = await (self.local() if kubeconfig is None else self.remote(kubeconfig))
        return self._target

    async def local(self) -> Target:
        return (await self._targets()).local(self._component)

    async def remote(self, kubeconfig: bytes) -> Target:
        target = await (await self._targets()).remote(kubeconfig, self._component.key)
        self.remotes.add(target.cluster)
        return target


def refuse_unsafe(context: Context, allowed: KubeConfigs) -> None:
    """Refuse a kubeconfig that runs programs or names files, unless the settings allow that.

    A kubeconfig can make its reader run any program, and send any file to any server.
    """
    for names, permitted, setting in (
        (_PROGRAM_FIELDS, allowed.allow_exec, "allowExec"),
        (FILE_FIELDS, allowed.allow_files, "allowFiles"),
    ):
        for name in names:
            if not permitted and (name in context.user or name in context.cluster):
                raise CredentialsError(f"{name} is refused; kubeConfigs.{setting} would permit it")


async def _close(remote: _RemoteCluster) -> None:
    shutil.rmtree(remote.folder, ignore_errors=True)
    await remote.target.client.transport.close()
