"""A Component's status.

All that deploying needs is in upstream's fields and in `Bookkeeping`, since a cluster may keep
upstream's CRD. The other conditions are for people, and nothing reads their messages.
"""

from collections.abc import Collection
from datetime import datetime

import msgspec

from holdfast_common.kube.conditions import condition
from holdfast_component_reconciler.api import bookkeeping
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.bookkeeping import (
    Bookkeeping,
    HelmRelease,
    StoredInventory,
    StoredRevision,
)
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.history import (
    Action,
    Commit,
    Failure,
    HistoryEntry,
    PendingPlan,
    Rejection,
    Rollback,
    StatusPart,
)

STATES = ("Ready", "Pending", "Processing", "DeletionPending", "Deleting", "Error")
TIMEOUT, ROLLED_BACK, AWAITING_APPROVAL = "Timeout", "RolledBack", "AwaitingApproval"
_CONDITIONS = (
    "Ready",
    "Stored",
    "InventoryStored",
    "HelmRelease",
    "Adopting",
    "DeleteHooks",
    "Bookkeeping",
)
#: This much of a UID is enough to tell it from the others, and cannot be guessed.
UID_END = 12
_MOST_WANTED = 1200
_LONGEST_REFUSAL = 2000


class Condition(StatusPart, frozen=True):
    """An entry of `status.conditions`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class SourceStatus(StatusPart, frozen=True):
    """`status.sourceRef`: the artifact that the status is about."""

    artifact: Artifact | None = None
    digest: str = ""


class Status(StatusPart, frozen=True):
    """A Component's status, except for `inventory`, which may be large and live in the store."""

    observed_generation: int = -1
    applied_generation: int = 0
    revision: int = 0
    state: str = ""
    conditions: tuple[Condition, ...] = ()
    source_ref: SourceStatus | None = None
    processing_since: str | None = None
    processing_digest: str = ""
    last_processing_digest: str = ""
    last_attempted_digest: str = ""
    last_attempted_revision: str = ""
    last_applied_digest: str = ""
    last_applied_revision: str = ""
    last_applied_at: str | None = None
    last_observed_at: str | None = None
    last_handled_reconcile_at: str = ""
    #: Newest first.
    history: tuple[HistoryEntry, ...] = ()
    # The revision that a failure goes back to.
    last_ready_revision: int = 0
    plan: PendingPlan | None = None
    rejected: Rejection | None = None
    rollback: Rollback | None = None
    # How many rollbacks there have been. Hooks run anew after each, even for the same revision.
    rollbacks: int = 0
    last_attempted_commit: Commit | None = None
    last_failure: Failure | None = None
    #: Newest first.
    actions: tuple[Action, ...] = ()

    def changed(self, **fields: object) -> "Status":
        return msgspec.structs.replace(self, **fields)

    def in_history(self, number: int) -> HistoryEntry | None:
        return next((entry for entry in self.history if entry.revision == number), None)

    def digest_of_revision(self, number: int) -> str:
        """Return the digest of a revision's content, or "" if the status vouches for none."""
        running, plan, entry = self.stored_revision, self.plan, self.in_history(number)
        if running and running.number == number:
            return running.digest
        return plan.digest if plan and plan.revision == number else entry.digest if entry else ""

    def without_history(self) -> "Status":
        """Drop the history, as upstream's CRD does. Under that, no plan or rollback arises."""
        return self.changed(
            history=(),
            last_ready_revision=0,
            last_attempted_commit=None,
            last_failure=None,
            actions=(),
        )

    @property
    def is_blank(self) -> bool:
        """Whether no inputs have been accepted yet, so that an earlier life may have left state."""
        return not self.revision and not self.processing_digest

    @property
    def bookkeeping(self) -> Bookkeeping:
        return bookkeeping.decode(self._condition("Bookkeeping").message)

    def with_bookkeeping(self, now: datetime, **fields: object) -> "Status":
        state = msgspec.structs.replace(self.bookkeeping, **fields)
        if state == self.bookkeeping:
            return self
        if state == bookkeeping.EMPTY:
            return self.without_condition("Bookkeeping")
        return self._with("Bookkeeping", "True", "Recorded", state.encode(), now)

    @property
    def artifact(self) -> Artifact | None:
        return self.source_ref.artifact if self.source_ref else None

    @property
    def ready(self) -> Condition:
        """The Ready condition, with empty fields if there is none."""
        return self._condition("Ready")

    @property
    def stored_revision(self) -> StoredRevision | None:
        # Upstream keeps conditions that it does not know, while it applies other content.
        if is_upstreams(self.last_processing_digest):
            return None
        return self.bookkeeping.running

    @property
    def stored_inventory(self) -> StoredInventory | None:
        return self.bookkeeping.inventory

    @property
    def helm_release(self) -> HelmRelease | None:
        return self.bookkeeping.helm_release

    def with_helm_release(self, release: HelmRelease, now: datetime) -> "Status":
        message = (
            f"revision {release.number} continues revision {release.helm_revision} "
            "of the Helm release"
        )
        state, reason = ("True", "TakenOver") if release.set_aside else ("False", "TakingOver")
        told = self._with("HelmRelease", state, reason, message, now)
        return told.with_bookkeeping(now, helm_release=release)

    def wanting(self, uids: Collection[str], now: datetime) -> "Status":
        """Ask the owners of these objects to hand them over."""
        ends = tuple(sorted(uid[-UID_END:] for uid in uids)[:_MOST_WANTED])
        message = f"waiting for {len(ends)} objects that other Components have"
        told = self._with("Adopting", "True", "OwnedByAnother", message, now)
        return (told if ends else self.without_condition("Adopting")).with_bookkeeping(
            now, wanted_uids=ends
        )

    def in_deletion_stage(self, stage: str, now: datetime) -> "Status":
        message = "how far the chart's delete hooks have got"
        told = self._with("DeleteHooks", "True", stage, message, now)
        return told.with_bookkeeping(now, deletion_stage=stage)

    def in_state(self, state: str, reason: str, message: str, now: datetime) -> "Status":
        verdict = {"Ready": "True", "Error": "False"}.get(state, "Unknown")
        return self._with("Ready", verdict, reason, message, now).changed(state=state)

    def with_stored_revision(self, stored: StoredRevision | None, now: datetime) -> "Status":
        if stored is None:
            return self.without_condition("Stored").with_bookkeeping(now, running=None)
        stored = msgspec.structs.replace(stored, refusal=stored.refusal[:_LONGEST_REFUSAL])
        told = self._with("Stored", *_in_words(stored), now)
        return told.with_bookkeeping(now, running=stored)

    def with_stored_inventory(self, stored: StoredInventory | None, now: datetime) -> "Status":
        if stored is None:
            return self.without_condition("InventoryStored").with_bookkeeping(now, inventory=None)
        message = f"the list of all {stored.size} objects has the digest sha256:{stored.digest}"
        told = self._with("InventoryStored", "True", "TooLargeForStatus", message, now)
        return told.with_bookkeeping(now, inventory=stored)

    def without_condition(self, kind: str) -> "Status":
        return self.changed(
            conditions=tuple(other for other in self.conditions if other.type != kind)
        )

    def _condition(self, kind: str) -> Condition:
        for candidate in self.conditions:
            if candidate.type == kind:
                return candidate
        return Condition()

    def _with(self, kind: str, state: str, reason: str, message: str, now: datetime) -> "Status":
        before = {"conditions": [msgspec.to_builtins(self._condition(kind))]}
        new = msgspec.convert(condition(before, kind, state, reason, message, now), Condition)
        is_state = kind == "Bookkeeping"  # it may be longer than a message for people
        return self.with_condition(
            msgspec.structs.replace(new, message=message) if is_state else new
        )

    def with_condition(self, new: Condition) -> "Status":
        """Set a condition. Ready comes first, and other controllers' conditions last."""
        by_type = {c.type: c for c in (*self.conditions, new)}
        ours = [by_type.pop(name) for name in _CONDITIONS if name in by_type]
        return self.changed(conditions=(*ours, *by_type.values()))


def _in_words(stored: StoredRevision) -> tuple[str, str, str]:
    """Return the status, reason and message of the condition `Stored`."""
    if not stored.digest:
        return "False", "NotStored", f"revision {stored.number} was not stored"
    release, install = stored.rendered_as
    message = (
        f"revision {stored.number} has the digest sha256:{stored.digest}. It was rendered as "
        f"{'install' if install else 'upgrade'} {release}, "
        f"with {stored.objects_before} objects deployed before it"
    )
    if stored.refusal:
        return "False", "Refused", f"{message}. It is kept in memory only: {stored.refusal}"
    return "True", "Stored", message
