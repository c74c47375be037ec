"""What one pass over one Component knows so far, and how it reaches its dependents."""

import asyncio
import functools
from datetime import UTC, datetime

import structlog

from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import some_of
from holdfast_component_reconciler.api.inventory import Inventory, Owner
from holdfast_component_reconciler.api.names import DISABLE_EVENTS
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import Component, Timing
from holdfast_component_reconciler.apply.applier import Progress, Site
from holdfast_component_reconciler.apply.watches import Tracker
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.lifecycle import Ending, Outcome
from holdfast_component_reconciler.reporting.writer import StatusWriter
from holdfast_component_reconciler.shared import Shared

log = structlog.get_logger()


class Superseded(Exception):
    """The Component has changed, gone or left the shard, and an event for that is on its way."""


class PassState:
    def __init__(self, shared: Shared, obj: Json, owner: Owner, tracker: Tracker) -> None:
        self.shared, self.obj, self.owner, self.tracker = shared, obj, owner, tracker
        self.key = tracker.key
        self.writer = StatusWriter(shared, obj)
        self.status = lifecycle.observe(self.writer.stored, self.writer.entry.generation)
        self.inventory: Inventory | None = None
        self.timing = Timing()
        self.progress = Progress()
        self.redactor = Redactor()
        self.deadline = asyncio.timeout(None)
        self.handled_request: str | None = None
        #: Other Components are waiting for their turn.
        self.hurried = False
        #: It has changed the inventory or a dependent.
        self.advanced = False
        self.pinned = False
        #: It has seen to the BlueprintVersion.
        self.preserved = False
        #: The other clusters that it has used.
        self.remotes: set[str] = set()
        cached = shared.triggers.components.cache.get(self.key)
        self._seen_in_shard = bool(cached and cached.fields.in_shard)

    @property
    def pin_ended(self) -> bool:
        """Then the source may have something newer, of which no event will tell again."""
        return self.pinned and lifecycle.pin(self.status, sticky=True) is None

    def seconds_left(self) -> float | None:
        return lifecycle.seconds_left(self.status, self.timing, datetime.now(UTC))

    def stop_at_deadline(self) -> None:
        """A slow download, render or write must not put off the report of a timeout."""
        left = self.seconds_left()
        self.deadline.reschedule(asyncio.get_running_loop().time() + left + 0.01 if left else None)

    async def checkpoint(self) -> None:
        if self.inventory is not None:
            self.status = self.inventory.stored_in(self.status)
        await self.writer.write(self.status, self.timing)

    async def site(self, component: Component, kubeconfig: bytes | None) -> Site:
        shared = self.shared
        target = (
            shared.targets.local(component) if kubeconfig is None else await self.remote(kubeconfig)
        )
        quiet = bool(target.cluster) or component.annotations.get(DISABLE_EVENTS) == "true"
        return Site(
            component,
            self.owner,
            target,
            target.client.guarded(self._require_current),
            shared.client,
            shared.watches,
            self.tracker,
            functools.partial(self._report, quiet),
            self.checkpoint,
            self.progress,
        )

    async def remote(self, kubeconfig: bytes) -> Target:
        target = await self.shared.targets.remote(kubeconfig, self.key)
        self.remotes.add(target.cluster)
        return target

    def unfinished(self, doing: str) -> Outcome:
        return Outcome(
            Ending.UNFINISHED,
            self.with_notes(f"{doing} {some_of(sorted(self.progress.waiting), '; ')}"),
        )

    def with_notes(self, message: str) -> str:
        progress = self.progress
        notes = sorted([*progress.notes, *progress.fights])
        if progress.unwatched:
            notes.append(
                f"{some_of(sorted(progress.unwatched))} may not be watched, and are polled"
            )
        return f"{message}. Note: {some_of(notes, '; ')}" if notes else message

    def _require_current(self) -> None:
        """Runs right before each write to a dependent. A cache that merely lags is no obstacle."""
        ours, cached = self.writer.entry, self.shared.triggers.components.cache.get(self.key)
        if cached and cached.uid == ours.uid:
            moved = self._seen_in_shard and not cached.fields.in_shard
            if moved or cached.generation > ours.generation:
                raise Superseded

    def _report(self, quiet: bool, subject: ObjectReference, reason: str, message: str) -> None:
        shared, name = self.shared, f"{subject.resource.kind} {subject.key}"
        self.advanced = True
        shared.metrics.changes.labels(reason).inc()
        message = self.redactor(message)
        log.info("dependent changed", object=name, reason=reason, message=message)
        if reason == "DriftCorrected":
            shared.events.normal(self.writer.subject, reason, f"{name}: {message}")
        elif not quiet:
            shared.events.minor(subject, reason, f"{message} by Component {self.key}")
