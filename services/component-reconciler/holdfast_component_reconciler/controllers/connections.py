"""How one reconcile reaches its Component's dependents."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

from holdfast_common.kube.cache import Cache
from holdfast_common.kube.events import ObjectReference
from holdfast_component_reconciler.api.names import DISABLE_EVENTS
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.cluster.targets import Clusters, Targets
from holdfast_component_reconciler.controllers.inspection import Inspection
from holdfast_component_reconciler.controllers.summary import Summary
from holdfast_component_reconciler.errors import Superseded
from holdfast_component_reconciler.health.evaluator import Evaluator, HealthChecks
from holdfast_component_reconciler.inputs.references import read_kubeconfig
from holdfast_component_reconciler.objects.client import ObjectClient
from holdfast_component_reconciler.prune.inspector import terms_of
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.status.events import Reporter
from holdfast_component_reconciler.watch.dependents import Tracker, Watches


@dataclass(frozen=True)
class Connections:
    """What all reconciles share to reach clusters and the objects in them."""

    targets: Targets
    watches: Watches
    components: Cache[Summary]
    read: Read
    reporter: Reporter
    evaluator: Evaluator
    inspection: Inspection

    def clusters(self, component: Component) -> Clusters:
        return clusters_of(self.targets, self.read, component)

    def dependents(
        self,
        component: Component,
        reference: ObjectReference,
        clusters: Clusters,
        tracker: Tracker,
        status: Callable[[], Status],
    ) -> ResourceManager:
        """Build the Component's ResourceManager. `status` gives the reconcile's working status."""
        context = self.inspection.context(component, status, deploys=True)
        seen = self.components.get(component.key)
        was_in_shard = bool(seen and seen.fields.in_shard)

        def require_current() -> None:
            """Stop a write if the cache shows a newer Component. A cache that lags stops none."""
            cached = self.components.get(component.key)
            if cached and cached.uid == component.uid:
                moved = was_in_shard and not cached.fields.in_shard
                if moved or cached.generation > component.generation:
                    raise Superseded

        async def connect() -> ObjectClient:
            target, owner = await clusters.target(), await clusters.owner()
            self.watches.route(owner.label, tracker)
            quiet = bool(target.cluster) or component.annotations.get(DISABLE_EVENTS) == "true"
            return ObjectClient(
                component,
                owner,
                dataclasses.replace(target, client=target.client.guarded(require_current)),
                self.watches,
                tracker,
                functools.partial(self.reporter.dependent_changed, reference, quiet=quiet),
                HealthChecks(self.evaluator, component),
                context,
                lambda occasion: terms_of(component, status(), occasion),
            )

        return ResourceManager(connect, self.inspection.of_deletion)


def clusters_of(targets: Targets, read: Read, component: Component) -> Clusters:
    async def opened() -> Targets:
        return targets

    return Clusters(component, opened, functools.partial(read_kubeconfig, component, read))
