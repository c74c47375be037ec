"""The kinds of source that Holdfast polls by itself, with one row for each.

To add one, write its spec in `api/remotes.py` and its field in `SourceRef` and in the CRD. Then
write a module with a `SourceType`, and add its row here. Tests say if one of these is missing.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from holdfast_component_reconciler.api.remotes import (
    GitSpec,
    HelmSpec,
    OciSpec,
    PolledReference,
    PolledSpec,
)
from holdfast_component_reconciler.sources.access import Access
from holdfast_component_reconciler.sources.git.source import GitSource
from holdfast_component_reconciler.sources.helm.source import HelmSource
from holdfast_component_reconciler.sources.oci.source import OciSource
from holdfast_component_reconciler.sources.protocol import Source


class SourceType(Protocol):
    """The class of a `Source` that is made from its spec."""

    def __call__(self, spec: Any, access: Access) -> Source: ...

    def check(self, spec: Any) -> None:
        """Raise ComponentError for a spec that can be seen to be wrong without any request."""


KINDS: Mapping[type[PolledSpec], SourceType] = {
    GitSpec: GitSource,
    HelmSpec: HelmSource,
    OciSpec: OciSource,
}


def remote_source(remote: PolledReference, access: Access) -> Source:
    return KINDS[type(remote.spec)](remote.spec, access)


def check_remote(remote: PolledReference) -> None:
    KINDS[type(remote.spec)].check(remote.spec)
