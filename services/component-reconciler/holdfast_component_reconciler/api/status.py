"""A Component's status.

All that deploying needs is in upstream's fields, since a cluster may keep upstream's CRD. That is
why the digests of the running revision and the inventory are written into conditions.
"""

import functools
import re
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import msgspec

from holdfast_common.kube.conditions import condition
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import is_upstreams
from holdfast_component_reconciler.api.history import (
    HeldPlan,
    HistoryEntry,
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
_REVISION = re.compile(
    r"revision (\d+) (?:was not stored|has the digest sha256:([0-9a-f]{64})\. It was rendered as "
    r"(install|upgrade) (\d+), with (\d+) objects deployed before it"
    r"(?:\. It is kept in memory only: (.*))?)",
    re.DOTALL,
)
_INVENTORY = re.compile(r"the list of all (\d+) objects has the digest sha256:([0-9a-f]{64})")
_HELM_RELEASE = re.compile(r"revision (\d+) continues revision (\d+) of the Helm release")
_WANTED = "waiting for the objects whose UIDs end in: "
#: This much of a UID is enough to tell it from the others, and cannot be guessed.
UID_END = 12
_MOST_WANTED = 2000


class Condition(StatusPart, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class SourceStatus(StatusPart, frozen=True):
    artifact: Artifact | None = None
    digest: str = ""


class RenderedAs(NamedTuple):
    """What a chart saw as `Release.Revision` and `Release.IsInstall`."""

    number: int = 1
    install: bool = True


class StoredRevision(NamedTuple):
    """The running revision, which the inventory belongs to."""

    number: int
    #: Empty for one that was applied by a release that did not store revisions.
    digest: str = ""
    #: How many objects there were before it. The prune limit is a share of these.
    objects_before: int = 0
    #: Why no Secret could be made for it.
    refusal: str = ""
    #: For rendering it again in the same way, if it is lost.
    rendered_as: RenderedAs = RenderedAs()


class StoredInventory(NamedTuple):
    """An inventory that is too large for the status."""

    size: int
    digest: str


class HelmRelease(NamedTuple):
    """The release that the Component has taken over."""

    #: The Component's revision that did so, and Helm's at that time.
    number: int
    helm_revision: int
    #: Its records have been relabelled, so helm no longer knows it.
    set_aside: bool = False


class Bookkeeping(StatusPart, frozen=True, tag="v1", tag_field="format"):
    """What later reconciles have to know, as JSON in the condition of that name."""

    #: It came with our finalizer but no status, as only a copy of an earlier Component does.
    restored: bool = False
    #: The status was recovered, and no revision has been applied from the source since.
    recovered: bool = False
    #: The running revision has delete hooks, which matters once it is lost.
    delete_hooks: bool = False
    #: The UIDs of the data that the running revision's approval has named.
    approved_data: tuple[str, ...] = ()
    #: The deletion leaves every object in place.
    orphaning: bool = False


class Status(StatusPart, frozen=True):
    """Every field but `inventory`, which may be large and may live in the store."""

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
    #: The one that a failure goes back to.
    last_ready_revision: int = 0
    plan: HeldPlan | None = None
    rejected: Rejection | None = None
    rollback: Rollback | None = None
    #: How many there have been. Hooks run anew after each, even for the same revision.
    rollbacks: int = 0

    @classmethod
    def of(cls, obj: Json) -> "Status":
        """One that does not fit the CRD's schema counts as empty, and is written anew."""
        try:
            return msgspec.convert(obj.get("status") or {}, cls)
        except msgspec.ValidationError:
            return cls()

    def changed(self, **fields: object) -> "Status":
        return msgspec.structs.replace(self, **fields)

    def in_history(self, number: int) -> HistoryEntry | None:
        return next((each for each in self.history if each.revision == number), None)

    def digest_of_revision(self, number: int) -> str:
        """Of the content that the number stands for; empty if the status vouches for none."""
        running, plan, entry = self.stored_revision, self.plan, self.in_history(number)
        if running and running.number == number:
            return running.digest
        return plan.digest if plan and plan.revision == number else entry.digest if entry else ""

    def without_history(self) -> "Status":
        """As under upstream's CRD, where nothing leads to a plan or a rollback either."""
        return self.changed(history=(), last_ready_revision=0)

    @property
    def is_blank(self) -> bool:
        """Whether no inputs have been accepted yet, so that an earlier life may have left state."""
        return not self.revision and not self.processing_digest

    @property
    def bookkeeping(self) -> Bookkeeping:
        message = self._condition("Bookkeeping").message
        return msgspec.json.decode(message, type=Bookkeeping) if message else Bookkeeping()

    def with_bookkeeping(self, now: datetime, **fields: object) -> "Status":
        bookkeeping = msgspec.structs.replace(self.bookkeeping, **fields)
        if bookkeeping == Bookkeeping():
            return self.without("Bookkeeping")
        message = msgspec.json.encode(bookkeeping).decode()
        return self._with("Bookkeeping", "True", "Recorded", message, now)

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
        return _stored_revision_in(self._condition("Stored").message)

    @property
    def stored_inventory(self) -> StoredInventory | None:
        found = _INVENTORY.fullmatch(self._condition("InventoryStored").message)
        return StoredInventory(int(found[1]), found[2]) if found else None

    @property
    def helm_release(self) -> HelmRelease | None:
        condition = self._condition("HelmRelease")
        found = _HELM_RELEASE.fullmatch(condition.message)
        return (
            HelmRelease(int(found[1]), int(found[2]), condition.status == "True") if found else None
        )

    @property
    def wanted_uids(self) -> tuple[str, ...]:
        """The ends of the UIDs of other Components' objects that it asks for."""
        return tuple(self._condition("Adopting").message.removeprefix(_WANTED).split())

    @property
    def deletion_stage(self) -> str:
        """How far a deletion with hooks has got; empty before its first hook has finished."""
        return self._condition("DeleteHooks").reason

    def with_helm_release(self, release: HelmRelease, now: datetime) -> "Status":
        number, helm_revision, _ = release
        message = f"revision {number} continues revision {helm_revision} of the Helm release"
        state, reason = ("True", "TakenOver") if release.set_aside else ("False", "TakingOver")
        return self._with("HelmRelease", state, reason, message, now)

    def wanting(self, uids: Collection[str], now: datetime) -> "Status":
        if not uids:
            return self.without("Adopting")
        ends = sorted(each[-UID_END:] for each in uids)[:_MOST_WANTED]
        return self._with("Adopting", "True", "OwnedByAnother", _WANTED + " ".join(ends), now)

    def in_deletion_stage(self, stage: str, now: datetime) -> "Status":
        return self._with(
            "DeleteHooks", "True", stage, "how far the chart's delete hooks have got", now
        )

    def in_state(self, state: str, reason: str, message: str, now: datetime) -> "Status":
        verdict = {"Ready": "True", "Error": "False"}.get(state, "Unknown")
        return self._with("Ready", verdict, reason, message, now).changed(state=state)

    def with_stored_revision(self, stored: StoredRevision, now: datetime) -> "Status":
        number, digest, before, refusal, (release, install) = stored
        if not digest:
            return self._with(
                "Stored", "False", "NotStored", f"revision {number} was not stored", now
            )
        message = (
            f"revision {number} has the digest sha256:{digest}. It was rendered as "
            f"{'install' if install else 'upgrade'} {release}, "
            f"with {before} objects deployed before it"
        )
        if refusal:
            message += f". It is kept in memory only: {refusal}"
            return self._with("Stored", "False", "Refused", message, now)
        return self._with("Stored", "True", "Stored", message, now)

    def without(self, kind: str) -> "Status":
        return self.changed(conditions=tuple(e for e in self.conditions if e.type != kind))

    def with_stored_inventory(self, stored: StoredInventory | None, now: datetime) -> "Status":
        if stored is None:
            return self.without("InventoryStored")
        message = f"the list of all {stored.size} objects has the digest sha256:{stored.digest}"
        return self._with("InventoryStored", "True", "TooLargeForStatus", message, now)

    def _condition(self, kind: str) -> Condition:
        for each in self.conditions:
            if each.type == kind:
                return each
        return Condition()

    def _with(self, kind: str, state: str, reason: str, message: str, now: datetime) -> "Status":
        before = {"conditions": [msgspec.to_builtins(self._condition(kind))]}
        new = msgspec.convert(condition(before, kind, state, reason, message, now), Condition)
        if kind in ("Adopting", "Bookkeeping"):  # longer than a message for people may be
            new = msgspec.structs.replace(new, message=message)
        by_type = {each.type: each for each in (*self.conditions, new)}
        return self.changed(conditions=tuple(by_type[e] for e in _CONDITIONS if e in by_type))


@functools.lru_cache(64)  # a reconcile asks dozens of times
def _stored_revision_in(message: str) -> StoredRevision | None:
    if not (found := _REVISION.fullmatch(message)):
        return None
    if not found[2]:
        return StoredRevision(int(found[1]))
    rendered_as = RenderedAs(int(found[4]), found[3] == "install")
    return StoredRevision(int(found[1]), found[2], int(found[5]), found[6] or "", rendered_as)
