"""The status and inventory that a reconcile is working towards, and when they have to be stored."""

import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from holdfast_common import Conflict, KubeError
from holdfast_common.kube.errors import WriteRefused
from holdfast_common.kube.events import EventRecorder
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.bookkeeping import HelmRelease, StoredRevision
from holdfast_component_reconciler.api.history import Commit, PendingPlan
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import APPROVE, OPERATOR, REQUESTED_AT
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component, Timing
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError, Superseded
from holdfast_component_reconciler.inputs.resolver import require_wanted
from holdfast_component_reconciler.objects.client import Applied
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.planner import Plan
from holdfast_component_reconciler.revisions.store import (
    InventoryLost,
    InventoryRefused,
    RevisionStore,
)
from holdfast_component_reconciler.status import history, lifecycle
from holdfast_component_reconciler.status.actions import with_actions
from holdfast_component_reconciler.status.writer import StatusWriter
from holdfast_component_reconciler.takeover.released_status import with_unstored_revision

_MOST_PAUSED = 20


class WorkingStatus:
    """A reconcile's status and inventory in memory only, which suits `render` and `diff`."""

    def __init__(self, status: Status, inventory: Inventory) -> None:
        self.status = with_unstored_revision(status, inventory, datetime.now(UTC))
        self.inventory = inventory

    async def accept(self, component: Component, inputs: Inputs) -> None:
        """Make the status about these inputs, and count a revision if they are new."""
        now = datetime.now(UTC)
        self.status = before = lifecycle.take_up(self.status, inputs.digest, inputs.artifact, now)
        require_wanted(component, inputs)
        self.status = lifecycle.attempt(before, inputs.artifact)
        if inputs.artifact.digest != before.last_attempted_digest:
            seen = Commit(seen_at=lifecycle.exact(now)) if component.is_from_git else None
            self.status = self.status.changed(last_attempted_commit=seen)
        if self.status.revision != before.revision:
            self.inventory = self.inventory.superseded()
            if len(self.inventory) and not before.stored_revision:
                # Otherwise a later reconcile would take the old objects for this revision's.
                self.status = self.status.with_stored_revision(StoredRevision(before.revision), now)

    def running(self, revision: Revision) -> StoredRevision:
        """Return what the status has to say of the revision, once it is applied."""
        before = prune_limits.objects_before(
            self.inventory, self.status.stored_revision, revision.number
        )
        if (takeover := revision.content.takeover) and not self.status.helm_release:
            before = takeover.size
        return StoredRevision(
            revision.number, revision.blob.digest, before, rendered_as=revision.content.rendered_as
        )


class StatusPatcher(WorkingStatus):
    """A working status that is written to the API server whenever a crash must not lose it."""

    def __init__(
        self,
        writer: StatusWriter,
        store: RevisionStore,
        events: EventRecorder,
        *,
        preserve: Callable[[ResolvedArtifact], Awaitable[None]],
        on_status: Callable[[Status, Timing], None],
    ) -> None:
        """Start from the stored status.

        `preserve` makes a BlueprintVersion.
        """
        super().__init__(lifecycle.observe(writer.stored, writer.entry.generation), Inventory())
        if not writer.stored.state and OPERATOR in writer.entry.finalizers:
            self.status = self.status.with_bookkeeping(datetime.now(UTC), restored=True)
        self._writer = writer
        self.timing = Timing()
        # It is set once the inventory has been read.
        self._component: Component | None = None
        self._inputs_digest = ""
        self._store = store
        self._events = events
        self._preserve = preserve
        self._on_status = on_status
        self._unpreserved: ResolvedArtifact | None = None

    @property
    def stores_history(self) -> bool:
        return bool(self._writer.stored.history)

    @property
    def stored_revision_number(self) -> int:
        """`status.revision` as the API server has it."""
        return self._writer.stored.revision

    @property
    def is_open(self) -> bool:
        """Whether the inventory has been read."""
        return self._component is not None

    async def open(self, component: Component) -> None:
        """Read the intervals and the inventory. Until then, writes keep the stored inventory."""
        self.status = with_actions(self.status, component, datetime.now(UTC))
        if self._writer.entry.terminating:
            self.status = lifecycle.begin_deletion(self.status, datetime.now(UTC))
            await self._writer.write(self.status, self.timing)
            with contextlib.suppress(ComponentError):  # a bad duration must not block a deletion
                self.timing = component.timing
        else:
            self.timing = component.timing
        try:
            self.inventory = await self._store.load_inventory(component.raw)
        except InventoryLost as error:
            if component.spec.delete_policy != "Orphan":
                way_out = "spec.deletePolicy Orphan would go on without it, and leave its objects"
                raise ComponentError(f"{error}. {way_out}") from None
        self._component = component
        status = with_unstored_revision(self.status, self.inventory, datetime.now(UTC))
        self.status = history.with_running(status, self.inventory)
        self._on_status(self.status, self.timing)

    async def accept(self, component: Component, inputs: Inputs) -> None:
        first_seen = not self.status.state
        await super().accept(component, inputs)
        self._on_status(self.status, self.timing)
        await self._writer.add_finalizer()
        self._unpreserved, self._inputs_digest = inputs.resolved, inputs.references.intent
        if self.status.processing_digest != self._writer.stored.processing_digest:
            # The next status usually follows at once. Only a pin needs the BlueprintVersion first.
            if first_seen and not (component.spec.sticky and inputs.resolved.files is not None):
                return
            if self.status.plan:  # the new inputs may turn out to keep its number
                return
            await self._writer.write(self.status, self.timing, self.inventory)
        await self._preserve_version()

    async def show_first_seen(self) -> None:
        """Write the status that `accept` has put off, unless another has been written since."""
        writer = self._writer
        if self._inputs_digest and not writer.stored.state and not writer.lock.locked():
            with contextlib.suppress(KubeError, Superseded):  # the reconcile will meet that itself
                await writer.write(self.status, self.timing)

    async def store_pending(self, revision: Revision, plan: PendingPlan) -> str:
        """Store a revision without applying it. Returns why it is in memory only, if it is."""
        refusal = await self._store.save(self._writer.reference, revision, self.status)
        self.status = self.status.changed(revision=revision.number, plan=plan)
        await self._preserve_version()
        return refusal

    async def commit(self, component: Component, revision: Revision, plan: Plan) -> None:
        """Make it the running revision.

        If that cannot be stored, the working status is unchanged.
        """
        now, old = datetime.now(UTC), self.status.stored_revision
        status = self._with_approval(component, revision)
        since = None
        if not plan.changed or (old and old.digest == revision.blob.digest):
            since = lifecycle.unfinished_since(status, self._inputs_digest, self.inventory)
        status = history.go_forward(
            status.changed(revision=revision.number),
            revision.blob.digest,
            self._inputs_digest,
            component.spec.history_limit,
            since or now,
        )
        status = lifecycle.counting_from(status, since) if since else status
        if (takeover := revision.content.takeover) and not status.helm_release:
            status = status.with_helm_release(
                HelmRelease(revision.number, takeover.helm_revision), now
            )
        await self._switch(status, revision, plan, f"applying {status.last_attempted_revision}")
        if revision.rebuilt and old and old.digest:
            lost = f"revision {old.number} is not in the store, so it was rendered again"
            self._events.warning(
                self._writer.reference, "RevisionLost", f"{lost} as {revision.number}"
            )
        await self._preserve_version()

    def _with_approval(self, component: Component, revision: Revision) -> Status:
        """Record which data the approved plan has named, since the plan itself is dropped."""
        status, now, plan = self.status, datetime.now(UTC), self.status.plan
        status = status.with_bookkeeping(now, recovered=False)
        shown = plan and (plan.revision, plan.digest) == (revision.number, revision.blob.digest)
        if plan and shown and component.annotations.get(APPROVE) == str(plan.revision):
            named = tuple(change.uid for change in plan.objects if change.uid)
            return status.with_bookkeeping(now, approved_data=named)
        running = status.stored_revision
        same = running and running.digest == revision.blob.digest
        return status if same else status.with_bookkeeping(now, approved_data=())

    async def commit_rollback(self, status: Status, revision: Revision, plan: Plan) -> None:
        """Like `commit`, for the status that `history.go_back` has given."""
        await self._writer.add_finalizer()
        status = status.with_bookkeeping(datetime.now(UTC), approved_data=())
        await self._switch(status, revision, plan, "applying it")

    async def _switch(self, status: Status, revision: Revision, plan: Plan, doing: str) -> None:
        now, old, running = datetime.now(UTC), self.status.stored_revision, self.running(revision)
        if old and old.digest == running.digest:
            refusal = old.refusal
        else:
            refusal = await self._store.save(self._writer.reference, revision, self.status)
        status = status.with_stored_revision(replace(running, refusal=refusal), now)
        status = status.with_bookkeeping(now, delete_hooks=revision.content.has_delete_hooks)
        if not old or old.digest != running.digest:
            status = history.inheriting(status, self.inventory)
        if plan.changed:  # the countdown, and with it the pin, begins before the first write
            status = lifecycle.conclude(
                status, Result(ResultType.UNFINISHED, doing), self.timing, now
            )
        if plan.changed or not old or old.digest != running.digest:
            await self._writer.write(status, self.timing, plan.inventory)
            self._store.withdraw_proposal(self._writer.reference)
        self.status, self.inventory = status, plan.inventory
        self._on_status(status, self.timing)

    def record(self, applied: Applied) -> None:
        """Take in what applying a revision has shown. The next write stores it."""
        paused = tuple(sorted(applied.findings.paused)[:_MOST_PAUSED])
        self.inventory = applied.inventory
        shared = tuple(sorted(applied.findings.shared))
        self.status = self.status.with_bookkeeping(
            datetime.now(UTC), paused=paused, behind=applied.findings.behind, shared_uids=shared
        )

    async def checkpoint(self, inventory: Inventory) -> None:
        await self._write(self.status, inventory)
        self.inventory = inventory

    async def restore_store(self, before: Status) -> None:
        """Put back from memory what others have deleted from the store, or it has refused.

        `before` is the status that the reconcile began with. A newer revision has just been stored.
        """
        old, new = before.stored_revision, self.status.stored_revision
        if not old or not new or old.digest != new.digest:
            return
        refusal = await self._store.restore(self._writer.reference, self.status)
        if refusal is not None and (running := self.status.stored_revision):
            now = datetime.now(UTC)
            self.status = self.status.with_stored_revision(replace(running, refusal=refusal), now)

    async def close(self, *, orphaned: bool) -> None:
        """Let a Component go whose objects have been dealt with.

        Its Secrets go with it, unless it is `orphaned`: a later one may go on from its history.
        """
        if self._writer.stored.stored_inventory:  # or a crash would leave it looking lost
            await self.checkpoint(Inventory())
        if orphaned:
            await self._store.leave_behind(self._writer.entry.key)
        else:
            await self._store.sweep(self._writer.entry.key, Status())
        await self._writer.remove_finalizer()

    async def conclude(self, result: Result) -> Result:
        """Write the result. If that fails, write the failure on the last status that was stored."""
        try:
            await self._write_result(
                self.status, result, self.inventory if self._component else None
            )
        except (Conflict, WriteRefused):
            raise
        except (ComponentError, KubeError) as error:
            result = Result(ResultType.FAILED, f"the status cannot be stored: {error}")
            stored = lifecycle.observe(self._writer.stored, self._writer.entry.generation)
            handled = self.status.last_handled_reconcile_at  # or whoever asked would wait in vain
            await self._write_result(
                stored.changed(last_handled_reconcile_at=handled), result, None
            )
        return result

    async def _write_result(
        self, status: Status, result: Result, inventory: Inventory | None
    ) -> None:
        deleting, component, rollout = self._writer.entry.terminating, self._component, None
        if component and inventory is not None:
            rolls_back = component.spec.rollback_policy == "OnFailure"
            requested_at = component.annotations.get(REQUESTED_AT, "")
            rollout = history.RunningRollout(inventory, rolls_back, requested_at)
        status = lifecycle.conclude(
            status, result, self.timing, datetime.now(UTC), deleting=deleting, rollout=rollout
        )
        await self._write(status, inventory)
        self.status = status

    async def _write(self, status: Status, inventory: Inventory | None) -> None:
        try:
            await self._writer.write(status, self.timing, inventory)
        except InventoryRefused:
            if not self._writer.entry.terminating:
                raise
            # A terminating namespace takes no new Secret. The old inventory lists all that is left.
            await self._writer.write(status, self.timing)

    async def _preserve_version(self) -> None:
        """Make the BlueprintVersion. The stored status must name it first, or it is cleaned up."""
        if resolved := self._unpreserved:
            self._unpreserved = None
            await self._preserve(resolved)
