"""Deciding how a Component is deleted and when, and saying early that its deletion has begun."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_common import Iteration, Key, NotFound
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import CRDS, Json
from holdfast_component_reconciler.api.errors import ComponentError, Retriable, Superseded, some_of
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.cluster.namespaces import is_going
from holdfast_component_reconciler.controllers.census import Census
from holdfast_component_reconciler.controllers.triggers import ORPHAN_FINALIZER, Cached, Triggers
from holdfast_component_reconciler.pipeline import Pipeline
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.writer import StatusWriter
from holdfast_component_reconciler.sources.input_secrets import (
    delete_all_input_secrets,
    has_input_secret,
)
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.stages import dependencies
from holdfast_component_reconciler.stages.converge import Dependents
from holdfast_component_reconciler.stages.delete import WAY_OUT, Deletion, delete
from holdfast_component_reconciler.stages.journal import ClusterJournal

#: How long a deleted Component's own reconcile gets to say so.
_HEAD_START = 1.0
_RETRY = 10.0


@dataclass(frozen=True)
class Deleter:
    """Serves one reconcile of a Component that is being deleted."""

    client: Client
    triggers: Triggers
    census: FreshRead[Census]
    pipeline: Pipeline
    journal: ClusterJournal
    dependents: Dependents

    async def run(self, finalizers: Sequence[str]) -> Result:
        """The result is READY once the Component has been let go."""
        component, journal = self.pipeline.component, self.journal
        detaches = await self._detaches(finalizers)
        if not detaches:
            if held := await held_by_others(component.key, self.triggers, self.census):
                return held
            if others := [name for name in finalizers if name != OPERATOR]:
                waiting = f"waiting for the removal of the finalizers {some_of(others)}"
                return Result(ResultType.BLOCKED, waiting)
        deletion = Deletion(detaches, await is_going(self.client, component.key.namespace))
        revision, notes = await self.pipeline.reviser.running(component, journal.status), []
        if not revision and deletion.lacks_hooks(component, journal.status):
            try:
                inputs = await self.pipeline.read_inputs(journal)
                revision = await self.pipeline.revise(inputs, journal)
            except (ComponentError, Retriable) as error:
                lost = (
                    f"its delete hooks are lost with its revision, and cannot be rendered: {error}"
                )
                if not deletion.hurried:
                    return Result(ResultType.BLOCKED, lost + WAY_OUT, findings=Findings(due=_RETRY))
                notes.append(lost)
        result = await delete(component, deletion, revision, journal, self.dependents)
        if result.type is ResultType.READY:
            orphaned = detaches or component.spec.delete_policy == "Orphan"
            if has_input_secret(component) and not orphaned:
                await delete_all_input_secrets(self.client, component)
            await journal.close(orphaned=orphaned)
        return result.noting(notes)

    async def _detaches(self, finalizers: Sequence[str]) -> bool:
        """Whether it was deleted with `--cascade=orphan`, or goes only because its CRD does."""
        key, journal, store = self.pipeline.component.key, self.journal, self.pipeline.reviser.store
        if journal.status.bookkeeping.orphaning:
            return True
        # The garbage collector removes its finalizer at once, perhaps while the service is down.
        asked = ORPHAN_FINALIZER in finalizers or key in self.triggers.orphaned
        if asked or await store.is_disowned(key, journal.status) or await self._is_crd_going():
            journal.status = journal.status.with_bookkeeping(datetime.now(UTC), orphaning=True)
            await journal.checkpoint(journal.inventory)
            return True
        return False

    async def _is_crd_going(self) -> bool:
        name = self.triggers.components.resource.qualified_name
        with contextlib.suppress(Forbidden):
            crd = await self.client.find(CRDS, Key("", name), metadata_only=True)
            return bool(crd and "deletionTimestamp" in crd["metadata"])
        return False


async def held_by_others(key: Key, triggers: Triggers, census: FreshRead[Census]) -> Result | None:
    """What to report while other Components depend on this one. Only a live list says none does."""
    cached = [each.key for each in triggers.by_dependency.find(key)]
    users, unwatched = dependencies.holders(key, cached, triggers.dependencies_of), False
    if not users:
        count = await census.get(triggers.deleted_since.setdefault(key, time.monotonic()))
        listed = count.dependents.get(key, [])
        users = dependencies.holders(key, listed, lambda each: count.dependencies.get(each, ()))
        if unwatched := bool(users):  # our cache lags, or they are beyond our namespace
            triggers.deleted_since[key] = time.monotonic()  # so that the next look lists anew
    if not users:
        return None
    message = f"waiting for the deletion of its dependents: Component {some_of(users)}"
    return Result(ResultType.RETRIABLE, message, findings=Findings(poll=unwatched))


def mark_deletions(
    iteration: Iteration, triggers: Triggers, read: Read, writer_of: Callable[[Json], StatusWriter]
) -> None:
    """End Ready on a deleted Component that waits for a worker, or for a reconcile to end."""

    def is_due(entry: Cached | None) -> bool:
        fields = entry.fields if entry and entry.terminating else None
        return bool(fields and fields.in_shard and fields.state == "Ready")

    async def mark(key: Key) -> None:
        if not is_due(triggers.components.cache.get(key)) or not (
            obj := await read("components", key)
        ):
            return
        writer = writer_of(obj)
        if writer.entry.terminating and writer.stored.state == "Ready":
            status = lifecycle.observe(writer.stored, writer.entry.generation)
            with contextlib.suppress(Superseded, NotFound):
                await writer.write(lifecycle.begin_deletion(status, datetime.now(UTC)), Timing())

    controller = iteration.controller(
        "component-deletion",
        mark,
        triggers.components,
        all_keys=lambda: [each.key for each in triggers.components.cache if is_due(each)],
        follow_primary=False,
    )

    def changed(_: Cached | None, new: Cached | None) -> None:
        if new and is_due(new):
            controller.enqueue_after(new.key, _HEAD_START)

    triggers.components.on_change.append(changed)
