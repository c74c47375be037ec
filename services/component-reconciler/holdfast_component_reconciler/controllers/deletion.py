"""What a deletion needs to know of other Components, and saying early that it has begun."""

import contextlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

from holdfast_common import Iteration, Key, NotFound
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.result import Findings, Result, ResultType
from holdfast_component_reconciler.api.spec import Timing
from holdfast_component_reconciler.controllers.component_graph import ComponentGraph
from holdfast_component_reconciler.controllers.triggers import Cached, Triggers
from holdfast_component_reconciler.errors import Superseded, join_truncated
from holdfast_component_reconciler.inputs import dependencies
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.status.writer import StatusWriter

#: How long a deleted Component's own reconcile gets to say so.
_HEAD_START = 1.0


async def held_by_others(
    key: Key, triggers: Triggers, graph: FreshRead[ComponentGraph]
) -> Result | None:
    """Return what to report while other Components depend on this one, or else None.

    Only a live list can show that none does.
    """
    cached = [entry.key for entry in triggers.by_dependency.find(key)]
    users, unwatched = dependencies.holders(key, cached, triggers.dependencies_of), False
    if not users:
        count = await graph.get(triggers.deleted_since.setdefault(key, time.monotonic()))
        listed = count.dependents.get(key, [])
        users = dependencies.holders(key, listed, lambda other: count.dependencies.get(other, ()))
        if unwatched := bool(users):  # our cache lags, or they are beyond our namespace
            triggers.deleted_since[key] = time.monotonic()  # so that the next look lists anew
    if not users:
        return None
    message = f"waiting for the deletion of its dependents: Component {join_truncated(users)}"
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
        all_keys=lambda: [entry.key for entry in triggers.components.cache if is_due(entry)],
        follow_primary=False,
    )

    def changed(_: Cached | None, new: Cached | None) -> None:
        if new and is_due(new):
            controller.enqueue_after(new.key, _HEAD_START)

    triggers.components.on_change.append(changed)
