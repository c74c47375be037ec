"""What all passes of one iteration work with."""

from collections.abc import Mapping
from dataclasses import dataclass

from holdfast_common import Key
from holdfast_common.kube.client import Client
from holdfast_common.kube.events import EventRecorder
from holdfast_common.kube.objects import SECRETS, Json, Resource
from holdfast_component_reconciler.api.errors import Retriable
from holdfast_component_reconciler.apply.watches import Watches
from holdfast_component_reconciler.cluster.targets import Targets
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.census import Census
from holdfast_component_reconciler.controllers.triggers import Triggers
from holdfast_component_reconciler.controllers.upstream import Upstream
from holdfast_component_reconciler.render.renderer import Renderer
from holdfast_component_reconciler.reporting.metrics import Metrics
from holdfast_component_reconciler.reporting.notifications import Notifier
from holdfast_component_reconciler.sources.sources import Sources


async def read_from(
    client: Client, resources: Mapping[str, Resource], plural: str, key: Key
) -> Json | None:
    resource = SECRETS if plural == SECRETS.plural else resources.get(plural)
    if resource is None:
        raise Retriable(f"the cluster does not serve {plural}; is its CRD installed?")
    return await client.find(resource, key)


@dataclass(frozen=True)
class Shared:
    config: ComponentReconcilerConfiguration
    client: Client
    resources: Mapping[str, Resource]
    events: EventRecorder
    notifier: Notifier
    metrics: Metrics
    triggers: Triggers
    upstream: Upstream
    census: Census
    sources: Sources
    renderer: Renderer
    targets: Targets
    watches: Watches

    async def read(self, plural: str, key: Key) -> Json | None:
        return await read_from(self.client, self.resources, plural, key)
