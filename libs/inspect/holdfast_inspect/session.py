"""A connection to the cluster, with the services' configurations."""

import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from holdfast_common import ControllerManagerConfiguration
from holdfast_common.config.document import read_document
from holdfast_common.config.load import load
from holdfast_common.config.overrides import CONFIG_VARIABLE
from holdfast_common.kube.client import Client
from holdfast_common.kube.credentials import find_credentials_as_kubectl
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import CredentialsError, Forbidden
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.objects import NAMESPACES, Key, Resource, is_path_segment
from holdfast_common.kube.transport import Transport
from holdfast_inspect.errors import BadQuestion
from holdfast_inspect.services import RECONCILER, SERVICES, OnDemand, config_type_of


@dataclass(frozen=True)
class Session:
    """An open connection to a cluster, with what the user has chosen for this command."""

    client: Client
    discovery: Discovery
    configs: Mapping[str, ControllerManagerConfiguration]
    #: From `-n`; None if it was not given.
    namespace: str | None
    context_namespace: str
    #: The services for which the user has given a file.
    configured: frozenset[str]
    #: Takes what the user should know beside an answer, such as an assumption that was made.
    warn: Callable[[str], None]
    #: Finds helm, kustomize and sops, for answers that need a render.
    find_program: Callable[[str], str | None]
    #: The flags that chose the cluster. A suggested command repeats them, or it would hit another.
    cluster_flags: tuple[str, ...] = ()
    #: The services that the installed chart leaves out.
    disabled: frozenset[str] = frozenset()

    @property
    def default_namespace(self) -> str:
        """The namespace from `-n`, or else the context's."""
        return self.namespace or self.context_namespace

    def command(self, verb: str, key: Key) -> str:
        """Return the command line of a subcommand for this object."""
        return shlex.join(["holdfast", verb, key.name, "-n", key.namespace, *self.cluster_flags])

    def why_command(self, resource: Resource, key: Key) -> str:
        return self.command("why", key._replace(name=f"{resource.qualified_name}/{key.name}"))

    def scope(self, service: str) -> str | None:
        """Return the namespace from `-n`, else the one the service is limited to; None for all."""
        limit = self.configs[service].namespace if self.namespace is None else self.namespace
        return limit or None


@dataclass(frozen=True)
class Connection:
    """Which cluster to ask, and how."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    #: The services' configuration files.
    config_files: Sequence[str] = ()
    #: A person is there, so a login may ask something.
    attended: bool = True
    #: The namespace need not exist.
    may_be_deleted: bool = False


@contextlib.asynccontextmanager
async def open_session(
    connection: Connection, warn: Callable[[str], None], find_program: Callable[[str], str | None]
) -> AsyncIterator[Session]:
    """Connect to the cluster. Raises BadQuestion, ConfigError and KubeError."""
    if connection.namespace and not is_path_segment(connection.namespace):
        raise BadQuestion(f"{connection.namespace!r} is not a namespace's name")
    configs, configured = _load_configs(connection.config_files)

    def setting(name: str) -> str | None:
        # Unless some service has a file of its own, all have what component-reconciler has.
        sources = configs.values() if configured else [configs[RECONCILER]]
        given = (getattr(source, name) for source in (connection, *sources))
        return next(filter(None, given), None)

    try:
        credentials = find_credentials_as_kubectl(
            setting("kubeconfig"), setting("context"), attended=connection.attended
        )
        await credentials.current()
    except CredentialsError as error:
        raise BadQuestion(str(error)) from None
    transport = Transport(credentials, "holdfast", KubeMetrics())
    try:
        client = Client(transport)
        # Fail here with one clear error, and not later with one for each resource.
        await client.get_path("/version")
        if (namespace := connection.namespace) and not connection.may_be_deleted:
            await _require_namespace(client, namespace)
        flags = tuple(
            f"--{flag}={setting(flag)}" for flag in ("kubeconfig", "context") if setting(flag)
        )
        yield Session(
            client,
            Discovery(client),
            configs,
            namespace,
            credentials.namespace,
            configured,
            warn,
            find_program,
            flags,
        )
    finally:
        await transport.close()


async def _require_namespace(client: Client, name: str) -> None:
    with contextlib.suppress(Forbidden):
        if not await client.find(NAMESPACES, Key("", name), metadata_only=True):
            raise BadQuestion(f"there is no namespace {name}")


def load_configs(files: Sequence[str]) -> Mapping[str, ControllerManagerConfiguration]:
    return _load_configs(files)[0]


def _load_configs(
    files: Sequence[str],
) -> tuple[Mapping[str, ControllerManagerConfiguration], frozenset[str]]:
    """Load each service's configuration, and name those that got a file of their own kind.

    A file of a service's kind goes to that service, and one of any other kind to the rest.
    """
    files = files or list(filter(None, [os.environ.get(CONFIG_VARIABLE)]))
    environ = {name: value for name, value in os.environ.items() if name != CONFIG_VARIABLE}
    by_service: dict[str | None, str] = {}
    for file in files:
        document = read_document(Path(file)).value
        kind = str(document.get("kind")) if isinstance(document, dict) else ""
        service = next((name for name in SERVICES if config_type_of(name).__name__ == kind), None)
        if (earlier := by_service.setdefault(service, file)) != file:
            raise BadQuestion(f"{earlier} and {file} configure the same service")

    def loaded(name: str) -> ControllerManagerConfiguration:
        file = by_service.get(name) or by_service.get(None)
        return load(config_type_of(name), file, environ=environ).config

    configs = OnDemand(list(SERVICES), loaded)
    # A mistake in a file is reported at once, whichever service the subcommand is about.
    return dict(configs) if files else configs, frozenset(filter(None, by_service))
