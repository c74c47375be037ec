"""Gathering the facts that `decide_removal` needs. It only reads, so previews use it too.

The cheap facts come first, and the others only while the object would still go.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from holdfast_common import Key
from holdfast_common.fresh import FreshRead, FreshReads
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import CLAIMS, Json, Resource, annotations_of
from holdfast_component_reconciler.api.inventory import (
    API_SERVICE,
    CLAIM,
    COMPONENT,
    CRD,
    DELETING,
    NAMESPACE,
    SCHEDULED_FOR_DELETION,
    SECRET,
    SET_CLAIM,
    STATEFUL_SET,
    Id,
    Inventory,
    Item,
    Owner,
    is_left_behind,
    owner_label,
)
from holdfast_component_reconciler.api.names import APPROVE, OWNER_ID, PRUNE_IN_USE
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.api.status import UID_END, Status
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.objects.context import Nested, RemovalContext
from holdfast_component_reconciler.plan import data, helm_marks
from holdfast_component_reconciler.plan.consent import confirmed_uids
from holdfast_component_reconciler.plan.containment import Contents
from holdfast_component_reconciler.plan.order import (
    ACCOUNT,
    RIGHTS,
    Stages,
    may_run_controller,
    needs_controller,
)
from holdfast_component_reconciler.plan.referrers import USABLE, Referrer, holders
from holdfast_component_reconciler.plan.removal import (
    Facts,
    Occasion,
    Reason,
    Removal,
    Terms,
    Verdict,
    decide_removal,
    keep_marker,
)
from holdfast_component_reconciler.prune import contents
from holdfast_component_reconciler.prune.holdings import Holdings
from holdfast_component_reconciler.prune.lineage import Found, Lineage
from holdfast_component_reconciler.prune.live_referrers import Counts

_SETS = Resource("apps/v1", "statefulsets", STATEFUL_SET[1])
_GOING = Verdict.DELETE, Verdict.WAIT
_LONGEST_CACHE_LAG = timedelta(minutes=1)


class ReferrersUncounted(ComponentError):
    """A list of Pods or workloads has failed."""


def terms_of(component: Component, status: Status, occasion: Occasion) -> Terms:
    """Read the terms of a removal from the Component's spec, annotations and status."""
    spec, running = component.spec, status.stored_revision
    return Terms(
        occasion,
        home=None if spec.kube_config else component.key.namespace,
        name=component.key.name,
        deletes_data=spec.data_policy == "Delete",
        confirmed=confirmed_uids(component.annotations, status),
        orphans=spec.delete_policy == "Orphan",
        ignores_users=component.annotations.get(PRUNE_IN_USE) == str(status.revision),
        unapproved=running.number if running and _lacks_approval(component, status) else 0,
        never_ready=bool(
            running and running.rendered_as.install and not status.last_applied_digest
        ),
    )


def _lacks_approval(component: Component, status: Status) -> bool:
    running, is_asked = status.stored_revision, component.spec.approval_policy == "Deletions"
    is_given = running and component.annotations.get(APPROVE) == str(running.number)
    return is_asked and not is_given and not status.rollback


def needs_body(item: Item) -> bool:
    """Tell whether an object's metadata is not enough to decide about it."""
    return bool(item.managed_types) or item.id.type in (CLAIM, STATEFUL_SET, COMPONENT)


class Inspector:
    """Gathers the facts and decides about removals, for one pass over one Component's objects."""

    def __init__(
        self,
        component: Component,
        owner: Owner,
        target: Target,
        context: RemovalContext,
        inventory: Inventory,
        terms: Terms,
        *,
        from_helm: bool = False,
        watched_users: Callable[[Id], Sequence[Referrer]] = lambda _: (),
    ) -> None:
        """Set up one pass.

        With `from_helm`, what the Helm release that was taken over still owns counts as ours.

        `watched_users` gives those that a watch shows. Only a live count says that there are none.
        """
        self.terms = terms
        #: The Pods and workloads that each object was last found to be kept for.
        self.holders: dict[Id, Sequence[Referrer]] = {}
        self._component = component
        self.owner = owner
        self.target = target
        self.peers = context.peers
        self._context = context
        self._from_helm = from_helm
        self._watched_users = watched_users
        self.deleting = terms.occasion is Occasion.DELETION
        self._lineage = Lineage(target)
        self._holdings = Holdings(target.mapper, self._lineage, context.data_kinds)
        self._sets = FreshReads[str, list[Found]](
            lambda namespace: self._lineage.listed(_SETS, namespace, whole=True)
        )
        self._finalized = FreshReads(self._find_finalized)
        self._take(inventory)

    def _take(self, inventory: Inventory) -> None:
        self.inventory = inventory
        staying = Inventory() if self.deleting else inventory
        self._rendered = Inventory(item for item in staying if item.digest)
        self._contents = Contents(self._rendered)
        at_home = self._rendered if self.terms.home else ()
        self._nested = _nested_among(at_home)
        self._going = {item.id: item for item in inventory if item.id not in self._rendered}
        accounts = [id_ for id_ in self._going if id_.type == ACCOUNT]
        self._account_users = FreshRead(lambda: self._users_of(accounts))
        self._counts = Counts(self.target, [id_ for id_ in self._going if id_.type in USABLE])

    def owns(self, item: Item, live: Json) -> bool:
        if label := owner_label(live):
            return label == self.owner.label
        inherited = self._from_helm and helm_marks.is_of_release(live, self._component)
        return inherited or item.delete_policy == SET_CLAIM

    async def read(self, item: Item) -> Json | None:
        """Read the object, or return None if it is gone or no longer the Component's."""
        resource = await self.target.mapper.locate(item.api_version, item.kind)
        if resource is None or resource.namespaced != bool(item.namespace):
            return None
        client = self.target.client
        try:
            live = await client.find(resource, item.id.key, metadata_only=not needs_body(item))
        except NotServed:  # its CRD may have gone earlier in this pass
            self.target.mapper.forget(resource.api_version)
            raise
        return live if live and self.owns(item, live) else None

    def has_left(self, item: Item) -> None:
        """Forget what depended on an object. Call this once it is deleted, or is being deleted."""
        self.holders.pop(item.id, None)
        self._lineage.outdate()
        if item.id.type not in USABLE:
            self._counts.outdate()
        if item.id.is_custom or item.id.type == STATEFUL_SET:
            self._holdings.outdate()

    async def add_set_claims(self, *, always: bool = False) -> list[Item]:
        """List the claims of the StatefulSets that are about to go, which Kubernetes leaves.

        Under the data policy Delete they are nobody's concern, unless `always` or someone asks.
        """
        asked = always or self.terms.confirmed
        if self.terms.detaches or (self.terms.deletes_data and not asked):
            return []
        added = []
        for item in list(self._going.values()):
            if item.id.type == STATEFUL_SET and item.phase != DELETING:
                with contextlib.suppress(Forbidden):
                    added += await self._claims_of(item)
        if added:
            self._take(self.inventory.updated(added))
        return added

    async def fate(self, item: Item, live: Json) -> Removal:
        """Decide about an object as far as that does not depend on referrers and heirs."""
        return (await self._fate(item, live))[0]

    async def decide(self, item: Item, live: Json) -> Removal:
        """Decide what becomes of an object. Raises ReferrersUncounted."""
        removal, facts = await self._fate(item, live)
        if removal.verdict is not Verdict.DELETE or removal.reason is Reason.TERMINATING:
            return removal
        if self.terms.leaves and not item.purged:
            possible = min((await self.peers.heirs(self._nested)).possible, default=None)
            facts = replace(facts, heir=await self.heir_of(item), possible_heir=possible)
            if not facts.heir and not self.terms.ignores_users:
                facts = await self._with_users(item, facts)
        return decide_removal(item, live, self.terms, facts)

    async def heir_of(self, item: Item) -> Key | None:
        """Return another Component that is about to deploy the object, if there is one."""
        return (await self.peers.heirs(self._nested)).known.get(item.id)

    async def receiver_of(self, live: Json) -> Key | None:
        """Return another Component that asks for the object, if there is one."""
        receivers = await self.peers.receivers()
        receiver = receivers.get(live["metadata"].get("uid", "")[-UID_END:])
        return None if receiver == self._component.key else receiver

    async def others_among(self, instances: contents.Listing) -> list[Found]:
        """Pick the instances that are not the Component's, its objects', or left behind."""
        return [
            found
            for found in instances.objects
            if not is_left_behind(found.live) and not await self._own_root(found)
        ]

    async def instances_of(self, item: Item, live: Json) -> contents.Listing:
        return await contents.instances_of(item, live, self.target.mapper, self._lineage)

    async def additional_instances(self) -> contents.Listing:
        patterns = self._component.spec.additional_managed_types
        return await contents.instances_matching(patterns, self.target.mapper, self._lineage)

    async def _fate(self, item: Item, live: Json) -> tuple[Removal, Facts]:
        terms, context = self.terms, self._context
        facts = Facts(
            receiver=await self.receiver_of(live) if terms.leaves else None,
            is_data=data.is_data(item.id, live, context.data_kinds),
            reclaimed=item.delete_policy == SET_CLAIM and await self._is_reclaimed(item.id),
            holds_rendered=tuple(self._contents.of(item)),
        )
        removal = decide_removal(item, live, terms, facts)
        settled = Reason.TERMINATING, Reason.HOLDS_RENDERED
        if removal.verdict not in _GOING or removal.reason in settled:
            return removal, facts
        facts = await self._with_data(item, live, facts)
        if terms.leaves and not item.purged and may_run_controller(item):
            facts = replace(facts, serves=await self._finalized[terms].once())
        if item.id.type == NAMESPACE:
            facts = await self._with_residents(item, facts)
        elif item.managed_types:
            facts = await self._with_instances(item, live, facts)
        return decide_removal(item, live, terms, facts), facts

    async def _with_data(self, item: Item, live: Json, facts: Facts) -> Facts:
        holding = await self._holdings.of(item.namespace)
        owned = holding.owned.get(live["metadata"].get("uid", ""), ())
        # Any object can be an owner, but only these kinds are one without someone's contrivance.
        likely = item.id.type == STATEFUL_SET or (item.id.is_custom and item.id.type != COMPONENT)
        facts = self._taking_along(owned, facts)
        if item.id.type == SECRET and self.terms.leaves:
            content = await self._context.content_with(item.id)
            generated = content.generated if content else None
            if likely := generated is None or item.name in generated or data.is_filled_in(live):
                use = None
                if content:
                    use = data.ClaimUse.of(content.objects, content.namespace, item.namespace)
                unlocked = [
                    found.id for found in holding.objects if await self._stays_in_use(found, use)
                ]
                leaving = tuple(id_ for id_ in unlocked if id_ in self._going)
                facts = replace(facts, unlocks=tuple(unlocked), unlocks_leaving=leaving)
        return replace(facts, unseen_data=tuple(sorted(holding.unseen))) if likely else facts

    def _taking_along(self, lost: Iterable[Found], facts: Facts) -> Facts:
        """Add objects that the deletion would destroy too."""
        ids, marked, others = [*facts.takes_along], [*facts.holds_marked], [*facts.others_data]
        for found in sorted(lost, key=lambda found: found.id):
            ids.append(found.id)
            if keep_marker(found.live, deleting=self.deleting):
                marked.append(found.id)
            owner = annotations_of(found.live).get(OWNER_ID, self.owner.id)
            if owner != self.owner.id and data.is_data_kind(found.id, self._context.data_kinds):
                others.append(found.id)
        return replace(
            facts,
            takes_along=tuple(dict.fromkeys(ids)),
            holds_marked=tuple(dict.fromkeys(marked)),
            others_data=tuple(dict.fromkeys(others)),
        )

    async def _find_finalized(self, terms: Terms) -> tuple[Id, ...]:
        """Find the instances that stay with a finalizer, while their operator would go."""
        additional = self._component.spec.additional_managed_types if self.deleting else ()
        stages, found = Stages(self._going.values(), additional), []
        for item in self._going.values():
            if not item.id.is_custom or stages.of(item) != stages.INSTANCES:
                continue
            live = None if item.is_orphaned(deleting=self.deleting) else await self.read(item)
            if live and needs_controller(live["metadata"].get("finalizers", ())):
                removal = await self.fate(item, live)
                if removal.verdict is Verdict.RETAIN or removal.reason is Reason.KEEP_MARKER:
                    found.append(item.id)
        return tuple(found)

    async def _stays_in_use(self, found: Found, use: data.ClaimUse | None) -> bool:
        """Tell whether it is data that stays, and that the Component's workloads may have used."""
        label = owner_label(found.live)
        anyones = not label and (use is None or use.open_ended)
        used = use and (use.nested or use.has(found.id))
        if not (label == self.owner.label or anyones or used):
            return False
        item = self._going.get(found.id)
        if not item or not self.owns(item, found.live):
            return True
        return (await self.decide(item, found.live)).verdict is not Verdict.DELETE

    async def _with_residents(self, item: Item, facts: Facts) -> Facts:
        residents = await contents.residents_of(item.name, self.target.mapper, self._lineage)
        holding = await self._holdings.of(item.name)
        is_data, own, others, lost = {found.id for found in holding.objects}, [], [], []
        for found in residents.objects:
            if self._is_own(found):
                own.append(found)
            elif found.id in is_data:
                lost.append(found)
            elif found.id.type == COMPONENT or await self._is_another_components(found):
                others.append(found.id)
            elif not found.terminating and not data.is_incidental(found.id, found.live):
                lost.append(found)
        return replace(
            await self._with_own_contents(own, self._taking_along(lost, facts)),
            unseen_data=tuple(sorted({*residents.unseen, *holding.unseen})),
            others_inside=tuple(others),
            uncounted=residents.failure,
        )

    async def _with_instances(self, item: Item, live: Json, facts: Facts) -> Facts:
        instances = await self.instances_of(item, live)
        own, others, lost = {}, [], []
        for found in instances.objects:
            if root := await self._own_root(found):
                own[root.id] = root
            elif not is_left_behind(found.live):
                others.append(found.id)
            holding = await self._holdings.of(found.id.namespace)
            holds_data = found.uid in holding.owned or is_left_behind(found.live)
            is_data = data.is_data_kind(found.id, self._context.data_kinds)
            if not root and (holds_data or is_data):
                lost.append(found)
        return replace(
            await self._with_own_contents(own.values(), self._taking_along(lost, facts)),
            others_inside=tuple(others),
            uncounted=instances.failure,
        )

    async def _with_own_contents(self, own: Iterable[Found], facts: Facts) -> Facts:
        staying: dict[Verdict, list[Id]] = {verdict: [] for verdict in Verdict}
        rendered = []
        for found in own:
            if found.id in self._rendered:
                rendered.append(found.id)
            else:
                staying[await self._verdict_on(found)].append(found.id)
        return replace(
            facts,
            holds_rendered=tuple(rendered),
            holds_orphans=(*staying[Verdict.ORPHAN], *staying[Verdict.HAND_OVER]),
            holds_retained=tuple(staying[Verdict.RETAIN]),
            holds_kept=tuple(staying[Verdict.WAIT]),
        )

    async def _verdict_on(self, own: Found) -> Verdict:
        """Decide about an object of the Component that is not rendered, listed or not."""
        if own.terminating:
            return Verdict.DELETE
        if not (item := self._going.get(own.id)):
            return Verdict.RETAIN if is_left_behind(own.live) else Verdict.ORPHAN
        live = await self.read(item) if needs_body(item) else own.live
        return (await self.decide(item, live)).verdict if live else Verdict.DELETE

    def _is_own(self, found: Found) -> bool:
        if item := self.inventory.get(found.id):
            return self.owns(item, found.live)
        return _is_deployed(found.live) and owner_label(found.live) == self.owner.label

    async def _own_root(self, found: Found) -> Found | None:
        """Return the object itself or its nearest owner, if one of them is the Component's."""
        if self._is_own(found):
            return found
        owners = (await self._lineage.ancestry(found.live)).owners
        return next(
            (owner for owner in owners if self._is_own(owner) and not _depends_on_others(owner.id)),
            None,
        )

    async def _is_another_components(self, found: Found) -> bool:
        """Tell whether another Component still has it. Nobody will remove what a gone one left."""
        if not _is_deployed(found.live) or found.terminating or is_left_behind(found.live):
            return False
        owner = Owner.named_by(found.live)
        if not owner or owner.cluster != self.owner.cluster:
            return True
        with contextlib.suppress(Forbidden):
            peer = await self.peers.find(owner.key)
            return bool(peer and found.id in peer[1])
        return True

    async def _with_users(self, item: Item, facts: Facts) -> Facts:
        facts = replace(facts, users=tuple(await self._components_using(item)))
        if item.id.type not in USABLE:
            return facts
        id_, unseen = item.id, tuple[str, ...]()
        self.holders.pop(id_, None)
        ours, others = await self._sorted_users(id_, self._watched_users(id_))
        if not others:
            count = await self._counts.of(id_.namespace)
            ours, others = await self._sorted_users(id_, count.users.get(id_, ()))
            if count.failure and not (ours or others):
                raise ReferrersUncounted(f"its users cannot be counted: {count.failure}")
            unseen = tuple(count.forbidden)
        if others:
            self.holders[id_] = others
        return replace(
            facts,
            retained_users=tuple(map(str, ours)),
            users=tuple(dict.fromkeys([*map(str, others), *facts.users])),
            unseen_users=unseen,
        )

    async def _components_using(self, item: Item) -> list[str]:
        """List the other Components that still need it as their account, rights or kubeconfig."""
        if self.target.cluster:
            return []
        is_right = item.id.type in RIGHTS and item.id.type != ACCOUNT
        users = await (self._account_users.once() if is_right else self._users_of([item.id]))
        earlier = {
            id_
            for id_ in users
            if (child := self._going.get(id_)) and child.delete_order <= item.delete_order
            if not child.kept
        }
        return [str(id_) for id_ in sorted(users - earlier)]

    async def _users_of(self, ids: Iterable[Id]) -> set[Id]:
        keys = {key for id_ in ids for key in await self.peers.users(id_)}
        return {Id(*COMPONENT, *key) for key in keys - {self._component.key}}

    async def _sorted_users(
        self, id_: Id, users: Iterable[Referrer]
    ) -> tuple[list[Referrer], list[Referrer]]:
        """Split the referrers into those that a deletion leaves behind, and those to wait for."""
        found = holders(id_, users, self._rendered)
        if not self.deleting:
            return [], found
        ours, others = [], []
        for user in found:
            match await self._outlives_deletion(user):
                case True:
                    ours.append(user)
                case None:
                    others.append(user)
        return ours, others

    async def _outlives_deletion(self, user: Referrer) -> bool | None:
        """Tell whether the referrer stays when the Component goes. None means it is an outsider."""
        references = {"namespace": user.id.namespace, "ownerReferences": user.owner_references}
        ancestry = await self._lineage.ancestry({"metadata": references})
        chain = list(ancestry.owners)
        try:
            if not (itself := await self._lineage.find(user.workload.resource, user.id.key)):
                return False
            chain.insert(0, itself)
        except Forbidden:
            pass
        if ancestry.is_garbage or any(found.terminating for found in chain):
            return False
        for found in chain:
            if is_left_behind(found.live):
                return True
            if self._is_own(found):
                decidable = not _depends_on_others(found.id)
                return decidable and await self._verdict_on(found) is not Verdict.DELETE
            if (owner := Owner.named_by(found.live)) and Id(*COMPONENT, *owner.key) in self._going:
                return False
        return None

    async def _claims_of(self, item: Item) -> list[Item]:
        live = await self.read(item)
        if not live or not (stems := data.claim_stems(live)):
            return []
        if (await self.fate(item, live)).verdict is not Verdict.DELETE:
            return []
        policies = {"delete_policy": SET_CLAIM, "delete_order": item.delete_order}
        claims = [
            found
            for found in (await self._holdings.of(item.namespace)).objects
            if data.stem_of(found.id) in stems and found.id not in self.inventory
            if not owner_label(found.live) and not found.live["metadata"].get("ownerReferences")
        ]
        if claims:  # what the service has listed in its place, the account could never remove
            await self.target.client.find(CLAIMS, claims[0].id.key, metadata_only=True)
        return [
            Item.found(found.id, "v1", phase=SCHEDULED_FOR_DELETION, **policies) for found in claims
        ]

    async def _is_reclaimed(self, claim: Id) -> bool:
        return any(
            data.stem_of(claim) in data.claim_stems(found.live)
            for found in await self._sets[claim.namespace].once()
            if not found.terminating and not (found.id in self._going and self._is_own(found))
        )


def _nested_among(items: Iterable[Item]) -> Nested:
    children = {item.id.key: item.last_applied_at for item in items if item.id.type == COMPONENT}
    lately = timestamp(datetime.now(UTC) - _LONGEST_CACHE_LAG)
    written = (key for key, applied_at in children.items() if (applied_at or "") >= lately)
    return Nested(frozenset(children), frozenset(written))


def _depends_on_others(id_: Id) -> bool:
    """Tell whether its fate depends on its contents or users, so theirs must not depend on it."""
    return id_.type in (NAMESPACE, CRD, API_SERVICE, *USABLE)


def _is_deployed(obj: Json) -> bool:
    """Tell whether a Component has made it, and not a controller that copied our marks."""
    stamped = owner_label(obj) and OWNER_ID in annotations_of(obj)
    return bool(stamped) and not obj["metadata"].get("ownerReferences")
