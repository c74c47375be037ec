"""What the cache keeps of each Component: enough to know whom a change concerns."""

import sys

import msgspec

from holdfast_common import Key
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inventory import RETAINED
from holdfast_component_reconciler.api.remotes import Remote, host_of
from holdfast_component_reconciler.api.spec import SourceReference, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.reporting.metrics import terms_of
from holdfast_component_reconciler.sources.blueprint import Version, version_of
from holdfast_component_reconciler.stages.dependencies import is_ready


class Summary(msgspec.Struct, frozen=True, gc=False):
    in_shard: bool
    state: str
    #: The gauges that count it.
    terms: tuple[str, ...]
    #: Ready at its current generation.
    ready: bool
    artifact: Artifact | None
    #: `Status.wanted_uids`.
    wanted: tuple[str, ...]
    source: SourceReference | None = None
    secrets: tuple[str, ...] = ()
    config_maps: tuple[str, ...] = ()
    dependencies: tuple[Key, ...] = ()
    #: Their hash.
    annotations: int = 0
    #: The name of its Secret.
    kube_config: str = ""
    account: str = ""
    path: str = ""
    #: How many objects it retains.
    retained: int = 0

    @property
    def version(self) -> Version | None:
        return version_of(self.artifact)

    @property
    def servers(self) -> tuple[str, str]:
        """Tells apart the clusters and the source hosts that its reconciles may wait for."""
        source = self.source.spec if isinstance(self.source, Remote) else self.source
        return self.kube_config, host_of(getattr(source, "url", ""))


def summarize(obj: Json, shard: Selector, *, cross_namespace: bool) -> Summary:
    status = Status.of(obj)
    summary = Summary(
        shard.matches(obj["metadata"].get("labels") or {}),
        sys.intern(status.state),
        terms_of(status),
        is_ready(obj),
        status.artifact,
        status.wanted_uids,
        retained=sum(item.get("status") == RETAINED for item in _inventory_of(obj)),
    )
    try:
        component = read_component(obj)
        namespace = component.key.namespace
        return msgspec.structs.replace(
            summary,
            source=component.source,
            secrets=tuple(sorted(component.spec.secret_names)),
            config_maps=tuple(sorted(component.spec.config_map_names)),
            # A refused reference is left out, or a tenant could hold up another's deletion.
            dependencies=tuple(
                e for e in component.dependencies if cross_namespace or e.namespace == namespace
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
