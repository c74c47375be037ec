"""What the cache keeps of each Component: enough to know whom a change concerns."""

import sys

import msgspec

from holdfast_common import Key
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.inventory import RETAINED
from holdfast_component_reconciler.api.membership import Membership, membership_of
from holdfast_component_reconciler.api.remotes import PolledReference, host_of
from holdfast_component_reconciler.api.spec import SourceReference, read_component
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.inputs.dependencies import is_ready
from holdfast_component_reconciler.sources.blueprint import Version, version_of
from holdfast_component_reconciler.status.metrics import labels_of, terms_of
from holdfast_component_reconciler.takeover.released_status import read_status


class Summary(msgspec.Struct, frozen=True, gc=False):
    """The few fields of a Component that the cache keeps."""

    in_shard: bool
    state: str
    #: The gauges that count it.
    terms: tuple[str, ...]
    #: Ready at its current generation.
    ready: bool
    artifact: Artifact | None
    # The ends of the UIDs of others' objects that it waits for or shares.
    wanted: tuple[str, ...]
    source: SourceReference | None = None
    secrets: tuple[str, ...] = ()
    config_maps: tuple[str, ...] = ()
    dependencies: tuple[Key, ...] = ()
    # A hash of its annotations.
    annotations: int = 0
    # The name of the Secret with its kubeconfig.
    kube_config: str = ""
    account: str = ""
    path: str = ""
    #: How many objects it retains.
    retained: int = 0
    #: A paused object of it lacks a change.
    behind: bool = False
    values_sources: tuple[PolledReference, ...] = ()
    membership: Membership | None = None
    #: Those of its own series in the metrics.
    labels: tuple[str, ...] = ()

    @property
    def version(self) -> Version | None:
        return version_of(self.artifact)

    @property
    def servers(self) -> tuple[str, str]:
        """The kubeconfig and source host, which tell apart the servers that it may wait for."""
        source = self.source.spec if isinstance(self.source, PolledReference) else self.source
        return self.kube_config, host_of(getattr(source, "url", ""))


def summarize(obj: Json, shard: Selector, *, cross_namespace: bool) -> Summary:
    status = read_status(obj)
    ready = is_ready(obj, status)
    summary = Summary(
        shard.matches(obj["metadata"].get("labels") or {}),
        sys.intern(status.state),
        terms_of(status),
        ready,
        status.artifact,
        status.bookkeeping.wanted_uids + status.bookkeeping.shared_uids,
        retained=sum(item.get("status") == RETAINED for item in _inventory_of(obj)),
        behind=status.bookkeeping.behind,
        labels=labels_of(status),
        membership=membership_of(obj, status, ready=ready),
    )
    try:
        component = read_component(obj)
        namespace = component.key.namespace
        return msgspec.structs.replace(
            summary,
            source=component.source,
            values_sources=component.values_sources,
            secrets=tuple(sorted(component.spec.secret_names)),
            config_maps=tuple(sorted(component.spec.config_map_names)),
            # A refused reference is left out, or a tenant could hold up another's deletion.
            dependencies=tuple(
                key
                for key in component.dependencies
                if cross_namespace or key.namespace == namespace
            ),
            annotations=hash(frozenset(component.annotations.items())),
            kube_config=remote.secret_ref.name if (remote := component.spec.kube_config) else "",
            account=sys.intern(component.spec.service_account_name),
            path=sys.intern(component.spec.path),
        )
    except ComponentError:
        return summary


def _inventory_of(obj: Json) -> list[Json]:
    return (obj.get("status") or {}).get("inventory") or []
