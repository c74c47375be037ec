"""component-reconciler's configuration kind."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from holdfast_common import ControllerManagerConfiguration, WatchedResource
from holdfast_common.config.fields import (
    NameOrEmpty,
    PositiveDuration,
    matching,
)
from holdfast_common.config.manager import Flag
from holdfast_common.kube.labels import Selector
from holdfast_component_reconciler.api.names import API_VERSION, FLUX_PLURALS, SET_API_VERSION
from holdfast_component_reconciler.health.expressions import entries_of, first_fault
from holdfast_component_reconciler.settings import (
    Artifacts,
    DataKind,
    DefaultHealthCheck,
    KubeConfigs,
    Rendering,
    UpstreamLease,
)

_FLUX_VERSIONS = ["source.toolkit.fluxcd.io/v1", "source.toolkit.fluxcd.io/v1beta2"]


def _selector(text: str) -> str:
    Selector.parse(text)
    return text


def _valid_checks(checks: list[DefaultHealthCheck]) -> list[DefaultHealthCheck]:
    if fault := first_fault(entries_of(checks, "healthCheckExprs")):
        raise ValueError(fault)
    return checks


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
        "componentsets": WatchedResource(
            resources="componentsets", api_version=SET_API_VERSION, optional=True
        ),
    }

    flags: ClassVar[Mapping[str, Flag]] = {
        **ControllerManagerConfiguration.flags,
        "default-service-account": Flag(
            "defaultServiceAccount", "the account to act as for a Component that names none"
        ),
        "no-cross-namespace-refs": Flag(
            "noCrossNamespaceRefs", "refuse sources and dependencies in other namespaces"
        ),
        "events-address": Flag("eventsAddress", "the URL of Flux's notification receiver"),
        "watch-label-selector": Flag(
            "watchLabelSelector", "reconcile only Components with these labels"
        ),
    }
    inspected: ClassVar[Sequence[str]] = (
        *ControllerManagerConfiguration.inspected,
        *("upstreamLease", "noCrossNamespaceRefs", "dataKinds"),
    )

    default_service_account: NameOrEmpty = ""
    """The account, in a Component's namespace, to act as if it names none. Empty: our own."""
    no_cross_namespace_refs: bool = False
    """Refuse sources and dependencies in another namespace than the Component's."""
    watch_label_selector: Annotated[str, AfterValidator(_selector)] = ""
    """Reconcile only the Components with these labels, under a Lease of their own."""
    events_address: Annotated[str, matching(r"(https?://\S+)?", "an http(s) URL")] = ""
    """Where to send Events for Flux's notification-controller."""
    metrics_by_name: bool = True
    """Export a series for each Component and set, by which alerts name it."""
    prune_limit: Annotated[int, Field(ge=0, le=100)] | None = None
    """The percentage of objects that is pruned without confirmation. Unset: half, or any five."""
    data_kinds: list[DataKind] = Field(default=[])
    """More kinds whose objects are data, beside claims, volumes and volume snapshots."""
    poll_interval: PositiveDuration = 10.0
    """How often to read dependents, Secrets and ConfigMaps that may not be watched."""
    work_dir: str = ""
    """The folder for artifacts and renders. Empty: the system's temporary one."""
    health_check_exprs: Annotated[list[DefaultHealthCheck], AfterValidator(_valid_checks)] = Field(
        default=[]
    )
    """When objects of a kind are ready, for Components that have no entry of their own for it."""
    expression_timeout: PositiveDuration = 5.0
    """How long the healthCheckExprs may take for one object."""
    artifacts: Artifacts = Artifacts()
    rendering: Rendering = Rendering()
    kube_configs: KubeConfigs = KubeConfigs()
    upstream_lease: UpstreamLease = UpstreamLease()

    @property
    def scope(self) -> list[str]:
        requirements = Selector.parse(self.watch_label_selector).requirements
        shard = hashlib.sha256(repr(requirements).encode()).hexdigest()[:8]
        return [*super().scope, *([f"shard-{shard}"] if requirements else [])]
