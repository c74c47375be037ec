"""component-reconciler's configuration kind."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from holdfast_common import ControllerManagerConfiguration, Section, WatchedResource
from holdfast_common.config.fields import (
    NameOrEmpty,
    NamespaceOrEmpty,
    PositiveDuration,
    matching,
)
from holdfast_common.config.sizes import Size
from holdfast_common.kube.labels import Selector
from holdfast_component_reconciler.api.names import API_VERSION

FLUX_PLURALS = ("gitrepositories", "ocirepositories", "buckets", "helmcharts")
_FLUX_VERSIONS = ["source.toolkit.fluxcd.io/v1", "source.toolkit.fluxcd.io/v1beta2"]


def _selector(text: str) -> str:
    Selector.parse(text)
    return text


class Artifacts(Section):
    max_packed_size: Size = 100 << 20
    """The largest download."""
    max_unpacked_size: Size = 500 << 20
    """The most that an archive may hold."""
    max_files: Annotated[int, Field(ge=1)] = 50_000
    """The most files, folders and links in an archive."""
    max_redirects: Annotated[int, Field(ge=0)] = 10
    download_timeout: PositiveDuration = 60.0
    """The deadline of one download, redirects included."""
    poll_interval: PositiveDuration = 30.0
    """How often an httpRepository is asked for its digest."""
    cache_size: Size = 1 << 30
    """The disk space for artifacts that no Component is using just now."""
    allow_link_local: bool = False
    """Also connect to link-local addresses, where clouds serve a node's credentials."""


class Rendering(Section):
    helm: str = "helm"
    """The program's path, or its name on the PATH."""
    kustomize: str = "kustomize"
    """The program's path, or its name on the PATH."""
    sops: str = "sops"
    """The program's path, or its name on the PATH."""
    timeout: PositiveDuration = 60.0
    """How long all the programs of one render may take."""
    max_output: Size = 32 << 20
    """The most YAML that one render may produce."""
    max_memory: Size = 1 << 30
    """The most memory of one program, on Linux."""
    max_processes: Annotated[int, Field(ge=1, le=256)] = 4
    """How many programs run at once."""
    cache_size: Size = 32 << 20
    """The memory for finished renders."""


class KubeConfigs(Section):
    allow_exec: bool = False
    """Let a Component's kubeconfig run programs, by `exec` or `auth-provider`."""
    allow_files: bool = False
    """Let a Component's kubeconfig name this process's files."""


class UpstreamLease(Section):
    wait: bool = True
    """Do nothing while SAP component-operator holds its Lease."""
    namespace: NamespaceOrEmpty = ""
    """Where to look for that Lease. Empty: everywhere."""


class ComponentReconcilerConfiguration(ControllerManagerConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {
        **{
            plural: WatchedResource(resources=plural, api_version=API_VERSION)
            for plural in ("components", "blueprints", "blueprintversions")
        },
        **{
            plural: WatchedResource(resources=plural, api_versions=_FLUX_VERSIONS, optional=True)
            for plural in FLUX_PLURALS
        },
    }

    default_service_account: NameOrEmpty = ""
    """The account, in a Component's namespace, to act as if it names none. Empty: our own."""
    no_cross_namespace_refs: bool = False
    """Refuse sources and dependencies in another namespace than the Component's."""
    watch_label_selector: Annotated[str, AfterValidator(_selector)] = ""
    """Reconcile only the Components with these labels, under a Lease of their own."""
    events_address: Annotated[str, matching(r"(https?://\S+)?", "an http(s) URL")] = ""
    """Where to send Events for Flux's notification-controller."""
    prune_limit: Annotated[int, Field(ge=0, le=100)] = 100
    """The percentage of an inventory that is pruned without confirmation."""
    poll_interval: PositiveDuration = 10.0
    """How often to read dependents and Secrets that may not be watched."""
    work_dir: str = ""
    """The folder for artifacts and renders. Empty: the system's temporary one."""
    artifacts: Artifacts = Artifacts()
    rendering: Rendering = Rendering()
    kube_configs: KubeConfigs = KubeConfigs()
    upstream_lease: UpstreamLease = UpstreamLease()

    @property
    def scope(self) -> list[str]:
        requirements = Selector.parse(self.watch_label_selector).requirements
        shard = hashlib.sha256(repr(requirements).encode()).hexdigest()[:8]
        return [*super().scope, *([f"shard-{shard}"] if requirements else [])]
