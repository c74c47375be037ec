"""The sections of the service's configuration that single packages read."""

from typing import Annotated

from pydantic import Field

from holdfast_common import Section
from holdfast_common.config.fields import NamespaceOrEmpty, PositiveDuration
from holdfast_common.config.sizes import Size


class Artifacts(Section):
    git: str = "git"
    """The program's path, or its name on the PATH."""
    ssh: str = "ssh"
    """The program's path, or its name on the PATH."""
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
    """How long one render, with its programs, or unpacking one artifact may take."""
    max_output: Size = 32 << 20
    """The most YAML that one render may produce."""
    max_memory: Size = 1 << 30
    """The most memory of a worker process and the program that it runs, together."""
    max_processes: Annotated[int, Field(ge=1, le=256)] = 4
    """How many worker processes there are at most. Each runs one program at a time."""
    cache_size: Size = 32 << 20
    """The memory for compressed revisions. The others are read from their Secrets."""


class DefaultHealthCheck(Section):
    api_version: Annotated[str, Field(min_length=1)]
    """Only its group counts."""
    kind: str = ""
    """Empty: every kind of the group."""
    in_progress: str = ""
    """True while the object is not ready. Tried first."""
    failed: str = ""
    """True if the object has failed. Tried second."""
    current: str
    """True if the object is ready. Tried last."""


class DataKind(Section):
    group: str
    """The API group. `*.example.com` matches all below that."""
    kind: Annotated[str, Field(min_length=1)]
    """`*` matches every kind of the group."""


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
