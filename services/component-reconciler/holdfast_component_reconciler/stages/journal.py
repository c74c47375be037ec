"""The status and inventory that a reconcile is working towards, and when they have to be stored."""

import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from holdfast_common import Conflict, KubeError
from holdfast_common.kube.errors import WriteRefused
from holdfast_common.kube.events import EventRecorder
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.result import Result, ResultType
from holdfast_component_reconciler.api.revision import Revision
from holdfast_component_reconciler.api.spec import Component, Timing
from holdfast_component_reconciler.api.status import HelmRelease, Status, StoredRevision
from holdfast_component_reconciler.apply import brakes
from holdfast_component_reconciler.apply.planner import Plan
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.reporting.writer import StatusWriter
from holdfast_component_reconciler.revisions.store import (
    InventoryLost,
    InventoryRefused,
    RevisionStore,
)
from holdfast_component_reconciler.stages.resolve import require_wanted


class Journal:
    """Stores nothing, which suits `holdfast render` and `diff`."""

    def __init__(self, status: Status, inventory: Inventory) -> None:
        self.status = status
        self.inventory = inventory
        self._note_unstored_revision()

    def _note_unstored_revision(self) -> None:
        """That an earlier release has applied this revision shows only until the state changes."""
        status = self.status
        applied = status.state == "Ready" or status.processing_since
        ours = status.processing_digest and not is_upstreams(status.processing_digest)
        if applied and ours and len(self.inventory) and not status.stored_revision:
            self.status = status.with_stored_revision(
                StoredRevision(status.revision), datetime.now(UTC)
            )

    async def accept(self, component: Component, inputs: Inputs) -> None:
        """Make the status about these inputs, and count a revision if they are new."""
        now = datetime.now(UTC)
        self.status = before = lifecycle.take_up(self.status, inputs.digest, inputs.artifact, now)
        require_wanted(component, inputs)
        self.status = lifecycle.attempt(before, inputs.artifact)
        if self.status.revision != before.revision:
            self.inventory = self.inventory.superseded()
            if len(self.inventory) and not before.stored_revision:
                # Otherwise a later reconcile would take the old objects for this revision's.
                self.status = self.status.with_stored_revision(StoredRevision(before.revision), now)

    def running(self, revision: Revision) -> StoredRevision:
        """What the status has to say of the revision, once it is applied."""
        before = brakes.objects_before(self.inventory, self.status.stored_revision, revision.number)
        if (takeover := revision.content.takeover) and not self.status.helm_release:
            before = takeover.size
        return StoredRevision(
            revision.number, revision.blob.digest, before, rendered_as=revision.content.rendered_as
        )


class ClusterJournal(Journal):
    def __init__(
        self,
        writer: StatusWriter,
        store: RevisionStore,
        events: EventRecorder,
        *,
        preserve: Callable[[ResolvedArtifact], Awaitable[None]],
        is_busy: Callable[[], bool],
        on_status: Callable[[Status, Timing], None],
    ) -> None:
        """`preserve` makes a BlueprintVersion. `is_busy` says whether others wait for a worker."""
        super().__init__(lifecycle.observe(writer.stored, writer.entry.generation), Inventory())
        self._writer = writer
        self.timing = Timing()
        self._opened = False
        self._store = store
        self._events = events
        self._preserve = preserve
        self._is_busy = is_busy
        self._on_status = on_status
        self._unpreserved: ResolvedArtifact | None = None

    async def open(self, component: Component) -> None:
        """Read the intervals and the inventory. Until then, writes keep the stored inventory."""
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
        self._opened = True
        self._note_unstored_revision()
        self._on_status(self.status, self.timing)

    async def accept(self, component: Component, inputs: Inputs) -> None:
        first_seen = not self.status.state
        await super().accept(component, inputs)
        self._on_status(self.status, self.timing)
        await self._writer.add_finalizer()
        self._unpreserved = inputs.resolved
        if self.status.processing_digest != self._writer.stored.processing_digest:
            # With nothing to download or wait for, the next status follows at once anyway.
            quick = inputs.resolved.files is not None and not component.dependencies
            if first_seen and quick and not component.spec.sticky and self._is_busy():
                return
            await self._writer.write(self.status, self.timing, self.inventory)
        await self._preserve_version()

    async def commit(self, revision: Revision, plan: Plan) -> None:
        """Make it the running revision. If that cannot be stored, the journal stays as it was."""
        now, status, old = datetime.now(UTC), self.status, self.status.stored_revision
        running = self.running(revision)
        if old and old.digest == running.digest:
            running = running._replace(refusal=old.refusal)
        else:
            running = running._replace(
                refusal=await self._store.save(self._writer.reference, revision)
            )
        status = status.changed(revision=revision.number).with_stored_revision(running, now)
        if (takeover := revision.content.takeover) and not status.helm_release:
            status = status.with_helm_release(
                HelmRelease(revision.number, takeover.helm_revision), now
            )
        if plan.changed:  # the countdown, and with it the pin, begins before the first write
            applying = Result(ResultType.UNFINISHED, f"applying {status.last_attempted_revision}")
            status = lifecycle.conclude(status, applying, self.timing, now)
        if plan.changed or not old or old.digest != running.digest:
            await self._writer.write(status, self.timing, plan.inventory)
            self._store.withdraw_proposal(self._writer.reference)
        self.status, self.inventory = status, plan.inventory
        self._on_status(status, self.timing)
        if revision.rebuilt and old and old.digest:
            lost = f"revision {old.number} is not in the store, so it was rendered again"
            self._events.warning(
                self._writer.reference, "RevisionLost", f"{lost} as {revision.number}"
            )
        await self._preserve_version()

    async def checkpoint(self, inventory: Inventory) -> None:
        await self._write(self.status, inventory)
        self.inventory = inventory

    async def restore_store(self) -> None:
        """Put back from memory what others have deleted from the store, or it has refused."""
        refusal = await self._store.restore(self._writer.reference, self.status)
        if refusal is not None and (running := self.status.stored_revision):
            now = datetime.now(UTC)
            self.status = self.status.with_stored_revision(running._replace(refusal=refusal), now)

    def give_way(self) -> None:
        """Keep the revision in memory only, so that its Secrets go and free their quota."""
        if (running := self.status.stored_revision) and self._store.keep_in_memory(
            self._writer.entry.key, running
        ):
            refusal = "the Component's own Secrets need the namespace's quota"
            self.status = self.status.with_stored_revision(
                running._replace(refusal=refusal), datetime.now(UTC)
            )

    async def close(self) -> None:
        """Let a Component go whose objects have been dealt with, and its Secrets with it."""
        if self._writer.stored.stored_inventory:  # or after a crash it would be missed
            await self.checkpoint(Inventory())
        await self._store.sweep(self._writer.entry.key, Status())
        await self._writer.remove_finalizer()

    async def conclude(self, result: Result) -> Result:
        """Write the result. If that fails, write the failure on the last status that was stored."""
        try:
            await self._write_result(self.status, result, self.inventory if self._opened else None)
        except (Conflict, WriteRefused):
            raise
        except (ComponentError, KubeError) as error:
            result = Result(ResultType.FAILED, f"the status cannot be stored: {error}")
            stored = lifecycle.observe(self._writer.stored, self._writer.entry.generation)
            await self._write_result(stored, result, None)
        return result

    async def _write_result(
        self, status: Status, result: Result, inventory: Inventory | None
    ) -> None:
        deleting = self._writer.entry.terminating
        status = lifecycle.conclude(
            status, result, self.timing, datetime.now(UTC), deleting=deleting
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
        """Only once the stored status names the version, since an unused one is cleaned up."""
        if resolved := self._unpreserved:
            self._unpreserved = None
            await self._preserve(resolved)
