"""Carrying out what `decide_removal` says. Each object is read live, and touched only if ours."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from holdfast_common import ApiError, Conflict, Key
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource
from holdfast_common.kube.retry import retry_on_conflict
from holdfast_common.protection.rules import FINALIZER_PREFIX
from holdfast_component_reconciler.api.inventory import (
    COMPLETED,
    CRD,
    DELETING,
    IN_USE,
    PURGING,
    RETAINED,
    Id,
    Inventory,
    Item,
    Owner,
    is_left_behind,
)
from holdfast_component_reconciler.api.names import LEFT_BEHIND, OWNER_ID, UNFINISHED_INSTALL
from holdfast_component_reconciler.api.result import NOTHING, Findings
from holdfast_component_reconciler.cluster.namespaces import is_going
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.objects import writes
from holdfast_component_reconciler.objects.client import (
    Applied,
    Checkpoint,
    ObjectClient,
)
from holdfast_component_reconciler.plan import order
from holdfast_component_reconciler.plan.planner import removal_stages
from holdfast_component_reconciler.plan.referrers import USABLE
from holdfast_component_reconciler.plan.removal import (
    Occasion,
    Reason,
    Removal,
    Terms,
    Verdict,
    asks_for_deletion,
)
from holdfast_component_reconciler.prune import removal_notes
from holdfast_component_reconciler.prune.inspector import Inspector, ReferrersUncounted, needs_body
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error

#: Nothing tells when a right is granted, or when a user goes that may not be watched.
_BLIND_RETRY = 30.0
#: A watch that disagrees with the count lags, or has seen a holder go since.
_DISAGREEMENT_RETRY = 2.0
#: Orphans that need no Event, since the Component's own spec or manifest asks for them.
_EXPECTED = Reason.DETACHED, Reason.DELETE_POLICY, Reason.PAST_HOOK, Reason.SET_CLAIM, Reason.ITSELF


class _Removed(NamedTuple):
    #: The item, if it stays in the inventory.
    left: Item | None
    findings: Findings = NOTHING
    #: Why the object stays, if it does.
    removal: Removal | None = None


_GONE = _Removed(None)
_Read = tuple[Resource, Json] | None


def inspector_of(
    object_client: ObjectClient, inventory: Inventory, terms: Terms, *, from_helm: bool = False
) -> Inspector:
    users, key = object_client.watches.users, object_client.tracker.key
    return Inspector(
        object_client.component,
        object_client.owner,
        object_client.target,
        object_client.context,
        inventory,
        terms,
        from_helm=from_helm,
        watched_users=lambda id_: users.still_using(key, object_client.target, id_),
    )


class Pruner:
    """Removes a Component's objects in order, for one pass."""

    def __init__(self, object_client: ObjectClient, inspector: Inspector) -> None:
        self._object_client = object_client
        self._inspector = inspector
        self._terms = inspector.terms
        self._deleting = inspector.terms.occasion is Occasion.DELETION
        #: What was read ahead. Every write is guarded by it, so its age does no harm.
        self._read_ahead: dict[Id, _Read] = {}
        #: An object was kept, and what may have been its user has been deleted since.
        self._overtaken = False

    async def purge(self, items: Sequence[Item]) -> list[tuple[Item, Findings]]:
        """Delete objects that have done their work, whatever their delete policy."""

        async def purge(item: Item) -> tuple[Item, Findings]:
            left, findings, removal = await self._try_to_remove(item, may_give_up=False)
            if removal:
                note = removal_notes.retained({item.id: removal}, self._object_client.component.key)
                return item.changed(phase=COMPLETED, status=RETAINED), Findings(notes=(note,))
            if left:
                return left.changed(phase=PURGING[1]), findings
            return item.changed(phase=COMPLETED, status=""), findings

        return await gather_limited(items, purge)

    async def prune(self, checkpoint: Checkpoint, revision: int) -> Applied:
        """Remove the obsolete objects, or all of a Component that is being deleted."""
        inspector, deleting = self._inspector, self._deleting
        if deleting and (blocked := await self._others_instances()):
            return Applied(inspector.inventory, Findings.of(blocked))
        if await inspector.add_set_claims():
            await checkpoint(inspector.inventory)  # once their set has gone, nothing leads to them
        items = {item.id: item for item in inspector.inventory}
        found, staying = list[Findings](), dict[Id, Removal]()
        additional = self._object_client.component.spec.additional_managed_types
        for stage in removal_stages(inspector.inventory, additional, deleting=deleting):
            if not Findings.of(found).settled:
                break
            for step in await self._steps(stage):
                # Without its rights, a deletion could not go on once the last user has gone.
                waits = any(removal.verdict is Verdict.WAIT for removal in staying.values())
                last = deleting and waits and step[0].id.type in order.RIGHTS
                if last or not Findings.of(found).settled:
                    break
                found.append(await self._remove_step(step, items, staying))
        found.append(self._conclude(staying, revision))
        return Applied(Inventory(items.values()), Findings.of(found))

    async def hands_over(self) -> bool:
        """Tell whether another Component has taken one of the objects, or is going to."""
        inspector = self._inspector

        async def moves(item: Item) -> bool:
            resource = await self._object_client.follow(item, any_version=True)
            live = resource and await self._object_client.read(resource, item, metadata_only=True)
            if not live or item.purged or item.id.type == CRD:  # several charts may share a CRD
                return False
            if not inspector.owns(item, live):
                return Owner.named_by(live) is not None
            return bool(await inspector.receiver_of(live) or await inspector.heir_of(item))

        return any(await gather_limited(list(inspector.inventory), moves))

    async def _others_instances(self) -> list[Findings]:
        """Check for others' instances before anything goes, since they need the whole Component."""
        inspector = self._inspector
        if self._terms.detaches:
            return []
        listings = {"additionalManagedTypes": await inspector.additional_instances()}
        all_stay = all(map(self._is_surely_orphaned, inspector.inventory))
        for item in (item for item in inspector.inventory if item.managed_types and not all_stay):
            with contextlib.suppress(*([Forbidden] if self._may_be_orphaned(item) else [])):
                live = (read := await self._read(item)) and read[1]
                stays = self._terms.orphans and not (live and asks_for_deletion(live))
                stays = stays or bool(live and await inspector.receiver_of(live))
                if live and "deletionTimestamp" not in live["metadata"] and not stays:
                    listings[str(item.id)] = await inspector.instances_of(item, live)
        blocked = []
        for subject, listing in listings.items():
            if listing.failure:
                why = Removal(Verdict.WAIT, Reason.UNCOUNTED, listing.failure).why
                blocked.append(self._blocked(subject, why))
            elif others := await inspector.others_among(listing):
                why = Removal(
                    Verdict.WAIT, Reason.OTHERS_INSIDE, join_truncated(found.id for found in others)
                ).why
                blocked.append(self._blocked(subject, why))
        return blocked

    async def _steps(self, stage: Sequence[Item]) -> list[list[Item]]:
        async def read_ahead(item: Item) -> None:
            with contextlib.suppress(ApiError, ComponentError):  # its removal reports that
                self._read_ahead[item.id] = await self._read(item)

        await gather_limited(
            [item for item in stage if not self._is_surely_orphaned(item)], read_ahead
        )
        finalizers = {
            id_: read[1]["metadata"].get("finalizers", ())
            for id_, read in self._read_ahead.items()
            if read
        }
        return order.finalizer_steps(stage, finalizers)

    async def _remove_step(
        self, step: Sequence[Item], items: dict[Id, Item], staying: dict[Id, Removal]
    ) -> Findings:
        """Remove one step's objects. Updates `staying`, and `items` for the inventory."""
        # Roles and bindings go last. Once one has gone, the account may not touch the others.
        only_rights = self._deleting and all(id_.type in order.RIGHTS for id_ in items)
        rights_lapse = self._object_client.client.impersonated and (
            only_rights or self._terms.hurried
        )

        async def remove(item: Item) -> _Removed:
            may_give_up = bool(rights_lapse) or self._may_be_orphaned(item)
            return await self._try_to_remove(item, may_give_up=may_give_up)

        found = []
        for group in order.delete_groups(step):
            removed = await gather_limited(group, remove)
            for item, (left, findings, removal) in zip(group, removed, strict=True):
                if left:
                    items[item.id] = left
                else:
                    del items[item.id]
                if removal:
                    staying[item.id] = removal
                elif not left or left.phase == DELETING:
                    self._overtaken |= bool(self._inspector.holders) and item.id.type not in USABLE
                    self._inspector.has_left(item)
                found.append(findings)
            if any(result.findings.write_errors for result in removed):
                break
        return Findings.of(found)

    def _conclude(self, staying: dict[Id, Removal], revision: int) -> Findings:
        """Say what stays, and see to it that the Component is woken when that may change."""
        object_client, holders = self._object_client, self._inspector.holders
        watched = {
            id_: [referrer for referrer in users if not referrer.hidden]
            for id_, users in holders.items()
        }
        agreed = object_client.watches.users.wait_for(
            object_client.tracker.key, object_client.target, watched
        )
        unwatched = any(
            removal.verdict is Verdict.WAIT and removal.reason is not Reason.HOLDS_RENDERED
            for id_, removal in staying.items()
            if not watched.get(id_)
        )
        due = _BLIND_RETRY if unwatched else math.inf
        due = due if agreed and not self._overtaken else _DISAGREEMENT_RETRY
        key = object_client.component.key
        notes, waits = removal_notes.of_pass(staying, key, revision, deleting=self._deleting)
        masked = tuple(map(object_client.masked, waits))
        if self._deleting and waits:
            return Findings(notes=notes, waiting=masked, blocked=True, poll=True)
        return Findings(notes=(*notes, *masked), due=due)

    def _is_surely_orphaned(self, item: Item) -> bool:
        return self._terms.leaves and (
            self._terms.detaches or item.is_orphaned(deleting=self._deleting)
        )

    def _may_be_orphaned(self, item: Item) -> bool:
        return self._terms.orphans or self._is_surely_orphaned(item)

    def _blocked(self, subject: object, why: str) -> Findings:
        waiting = (f"{subject}: {self._object_client.masked(why)}",)
        return Findings(waiting=waiting, blocked=True, poll=True)

    async def _try_to_remove(self, item: Item, *, may_give_up: bool) -> _Removed:
        """Remove one object and report any failure. With `may_give_up`, forget it if forbidden."""
        object_client = self._object_client
        try:
            with contextlib.suppress(Conflict):
                return await retry_on_conflict(lambda: self._remove(item))
        except NotServed:
            object_client.target.mapper.forget(item.api_version)
        except ReferrersUncounted as error:
            return _Removed(
                item, Findings(write_errors=(f"{item.id}: {object_client.masked(str(error))}",))
            )
        except ApiError as error:
            if isinstance(error, Forbidden) and may_give_up:
                note = f"{item.id} may be left as it is, for lack of rights"
                return _Removed(None, Findings(notes=(note,)))
            # A terminating namespace takes away the tenant's rights, but deletes the object too.
            local = item.namespace and not object_client.target.cluster
            own_client = object_client.context.own_client
            if (
                isinstance(error, Forbidden)
                and local
                and await is_going(own_client, item.namespace)
            ):
                return _GONE
            why = sanitize_api_error(error, object_client.redactor, {"kind": item.kind})
            return _Removed(item, Findings(write_errors=(f"{item.id}: {why}",)))
        waiting = (f"{item.id}: it or its API keeps changing",)
        return _Removed(item, Findings(waiting=waiting, poll=True))

    async def _read(self, item: Item) -> _Read:
        """Read the object, or return None if it is gone or no longer ours."""
        resource = await self._object_client.follow(item, any_version=True)
        if resource is None or resource.namespaced != bool(item.namespace):
            return None
        live = await self._object_client.read(resource, item, metadata_only=not needs_body(item))
        return (resource, live) if live and self._inspector.owns(item, live) else None

    async def _remove(self, item: Item) -> _Removed:
        object_client = self._object_client
        # An orphan is forgotten unread, unless there may be something to do to it.
        if self._is_surely_orphaned(item) and not item.managed_types:
            rolling_back = self._terms.occasion is Occasion.ROLLBACK
            if not rolling_back and not await object_client.context.peers.receivers():
                return _GONE
        ahead = item.id in self._read_ahead
        if not (read := self._read_ahead.pop(item.id) if ahead else await self._read(item)):
            return _GONE
        resource, live = read
        removal = await self._inspector.decide(item, live)
        match removal.verdict:
            case Verdict.DELETE:
                return await self._delete(resource, item, live)
            case Verdict.RETAIN:
                return await self._retain(resource, item, live, removal)
            case Verdict.WAIT if removal.blocks:
                return _Removed(item, self._blocked(item.id, removal.why))
            case Verdict.WAIT if removal.reason is Reason.HOLDS_RENDERED:
                return _Removed(item, removal=removal)
            case Verdict.WAIT:
                return _Removed(item.changed(status=IN_USE), removal=removal)
        if removal.receiver:
            await self._hand_over(resource, live, removal.receiver)
            return _GONE
        await object_client.unhold(resource, item, live)
        if removal.reason in _EXPECTED:
            return _GONE
        object_client.changed(resource, live, "Orphaned", f"left in place, since {removal.why}")
        return _Removed(None, removal=removal)

    async def _delete(self, resource: Resource, item: Item, live: Json) -> _Removed:
        object_client = self._object_client
        if (lingering := await object_client.delete(resource, item, live)) is None:
            return _GONE
        left = lingering["metadata"].get("finalizers", ())
        finalizers = ", ".join(left)
        # It goes with its last user, which may be in a later wave and wait for this one.
        if left and all(name.startswith(FINALIZER_PREFIX) for name in left):
            holder = object_client.masked(finalizers)
            note = f"{item.id} is deleted, and {holder} holds it while in use"
            return _Removed(None, Findings(notes=(note,)))
        held = f", and held by {object_client.masked(finalizers)}" if finalizers else ""
        return _Removed(
            item.changed(phase=DELETING, status="Terminating"),
            Findings(waiting=(f"{item.id}: it is being deleted{held}",)),
        )

    async def _retain(
        self, resource: Resource, item: Item, live: Json, removal: Removal
    ) -> _Removed:
        object_client = self._object_client
        if not self._deleting:
            if not item.retained:
                object_client.changed(resource, live, "Retained", f"retained, since {removal.why}")
            return _Removed(item.changed(status=RETAINED), removal=removal)
        if not is_left_behind(live):
            owner = {OWNER_ID: object_client.owner.id}  # a StatefulSet's claim has none yet
            unfinished = {UNFINISHED_INSTALL: "true"} if self._terms.never_ready else {}
            marks = {"labels": {LEFT_BEHIND: "true"}, "annotations": owner | unfinished}
            live = await writes.patch(object_client.client, resource, live, {"metadata": marks})
            object_client.changed(resource, live, "Retained", f"left behind, since {removal.why}")
        await object_client.unhold(resource, item, live)
        return _Removed(None, removal=removal)

    async def _hand_over(self, resource: Resource, live: Json, receiver: Key) -> None:
        """Stamp the object as the receiver's, which lists it on its next retry."""
        object_client = self._object_client
        await object_client.stamp(resource, live, Owner.of(object_client.owner.cluster, receiver))
        object_client.changed(resource, live, "Updated", f"handed over to {receiver}")
