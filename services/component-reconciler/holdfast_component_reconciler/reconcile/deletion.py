"""Deleting a Component: deciding how and when, removing its objects, and letting it go."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common import Key
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import CRDS
from holdfast_component_reconciler.api.names import OPERATOR, ORPHAN_FINALIZER
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.namespaces import is_going
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.errors import ComponentError, Retriable, join_truncated
from holdfast_component_reconciler.reconcile.resources import ResourceManager
from holdfast_component_reconciler.reconcile.status_patcher import StatusPatcher
from holdfast_component_reconciler.reconcile.teardown import WAY_OUT, Deletion, delete
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.sources.input_secrets import (
    delete_all_input_secrets,
    has_input_secret,
)

_RETRY = 10.0


@dataclass(frozen=True)
class Deleter:
    """Carries out one reconcile of a Component that is being deleted."""

    component: Component
    patcher: StatusPatcher
    clusters: Clusters
    loader: RevisionLoader
    dependents: ResourceManager
    #: The service's own identity.
    client: Client
    crd_name: str
    #: A watch has shown it with the finalizer of `--cascade=orphan`.
    was_orphaned: bool
    #: Gives what to report while other Components depend on it.
    held_by_others: Callable[[], Awaitable[Result | None]]

    async def run(self) -> Result:
        """Take the deletion as far as it can go.

        The result is READY once the Component is let go.
        """
        component, patcher = self.component, self.patcher
        finalizers = component.raw["metadata"].get("finalizers", ())
        detaches = await self._detaches(finalizers)
        if not detaches:
            if held := await self.held_by_others():
                return held
            if others := [name for name in finalizers if name != OPERATOR]:
                waiting = f"waiting for the removal of the finalizers {join_truncated(others)}"
                return Result(ResultType.BLOCKED, waiting)
        deletion = Deletion(detaches, await is_going(self.client, component.key.namespace))
        revision, notes = await self.loader.running(component, patcher.status), []
        if not revision and deletion.lacks_hooks(component, patcher.status):
            try:
                inputs = await self.loader.resolver.resolve(component, patcher.status)
                revision = await self.loader.revise(
                    component, inputs, patcher.status, patcher.inventory, self.clusters
                )
            except (ComponentError, Retriable) as error:
                lost = (
                    f"its delete hooks are lost with its revision, and cannot be rendered: {error}"
                )
                if not deletion.hurried:
                    return Result(ResultType.BLOCKED, lost + WAY_OUT, findings=Findings(due=_RETRY))
                notes.append(lost)
        result = await delete(component, deletion, revision, patcher, self.dependents)
        if result.type is ResultType.READY:
            orphaned = detaches or component.spec.delete_policy == "Orphan"
            if has_input_secret(component) and not orphaned:
                await delete_all_input_secrets(self.client, component)
            await patcher.close(orphaned=orphaned)
        return result.with_notes(notes)

    async def _detaches(self, finalizers: Sequence[str]) -> bool:
        """Tell whether it was deleted with `--cascade=orphan`, or goes only with its CRD."""
        key, patcher, store = self.component.key, self.patcher, self.loader.store
        if patcher.status.bookkeeping.orphaning:
            return True
        # The garbage collector removes its finalizer at once, perhaps while the service is down.
        asked = ORPHAN_FINALIZER in finalizers or self.was_orphaned
        if asked or await store.is_disowned(key, patcher.status) or await self._is_crd_going():
            patcher.status = patcher.status.with_bookkeeping(datetime.now(UTC), orphaning=True)
            await patcher.checkpoint(patcher.inventory)
            return True
        return False

    async def _is_crd_going(self) -> bool:
        with contextlib.suppress(Forbidden):
            crd = await self.client.find(CRDS, Key("", self.crd_name), metadata_only=True)
            return bool(crd and "deletionTimestamp" in crd["metadata"])
        return False
