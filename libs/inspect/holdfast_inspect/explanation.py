"""Finding out what holds an object."""

import contextlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from holdfast_common import KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import (
    CRDS,
    NAMESPACES,
    Entry,
    Json,
    Resource,
    annotations_of,
    entry_of,
    key_of,
)
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.rules import (
    ALLOW_DELETE,
    FINALIZER_PREFIX,
    MARK_PREFIX,
    UNPROTECTED,
    mark_suffix,
)
from holdfast_component_reconciler.facade import INVENTORY_FINALIZER, OPERATOR
from holdfast_inspect import deployed
from holdfast_inspect.advice import kubectl
from holdfast_inspect.holds import CONTAINS, USED_BY, WAITS_FOR, Hold, Node
from holdfast_inspect.kinds import preferred
from holdfast_inspect.origins import Origin, origin_of
from holdfast_inspect.rules import bound_rules, rule_objects
from holdfast_inspect.services import BIN, PROTECTION, RECONCILER, RULES
from holdfast_inspect.session import Session
from holdfast_inspect.snapshot import RuleSnapshot, take_snapshot
from holdfast_recycle_bin.facade import KEEP_VOLUME
from holdfast_registry_protection.facade import (
    BINDING_FINALIZER,
    REGISTRY_FINALIZER,
    is_own_finalizer,
)

_CONTAINERS = {
    NAMESPACES.group_kind: "kubernetes",
    CRDS.group_kind: "customresourcecleanup.apiextensions.k8s.io",
}
#: How many of a finalizer's holders are looked into, by their depth in the tree.
_MOST_EXPLAINED = (10, 3, 2)


class _Found(NamedTuple):
    node: Node
    resource: Resource
    entry: Entry[object]


def _found(resource: Resource, entry: Entry[object], origin: Origin, relation: str) -> _Found:
    identity = resource.kind, resource.qualified_name, *entry.key
    return _Found(Node(*identity, entry.deleted_at, entry.uid, origin, relation), resource, entry)


def _found_in(resource: Resource, obj: Json, relation: str) -> _Found:
    return _found(resource, entry_of(obj, None), origin_of(obj), relation)


def _refusals(obj: Json) -> list[str]:
    """Say which rules have marked the object, so that its deletion is refused."""
    suffix, annotations = mark_suffix(obj["metadata"].get("uid", "")), annotations_of(obj)
    return [
        f"the ProtectionRule {name.removeprefix(MARK_PREFIX)} refuses its deletion: "
        f"{mark.removesuffix(suffix)}; the annotation {ALLOW_DELETE}=true would allow it"
        for name, mark in annotations.items()
        if name.startswith(MARK_PREFIX) and mark.endswith(suffix)
        if "deletionTimestamp" not in obj["metadata"]
    ]


class Explainer:
    """Builds the tree of what holds an object, one level at a time."""

    def __init__(self, session: Session, *, complete: bool = False) -> None:
        """Set it up to look into the first few holders of each object, or all if `complete`."""
        self._session = session
        self._complete = complete
        self._rules: list[tuple[str, BoundRule]] = []
        #: By finalizer, the ProtectionRules that are not Ready, with what each says.
        self._troubles: dict[str, str] = {}
        self._snapshots: dict[tuple[BoundRule, str], RuleSnapshot] = {}
        self._unexplained: deque[tuple[_Found, int]] = deque()
        self._depth = 0

    async def explain(self, resource: Resource, obj: Json) -> Node:
        for service in RULES:
            self._rules += [(service, bound) for bound in await bound_rules(self._session, service)]
        with contextlib.suppress(Forbidden):
            for rule_object in await rule_objects(self._session):
                ready = find_condition(rule_object.get("status") or {}, "Ready")
                if ready and ready["status"] != "True":
                    self._troubles[FINALIZER_PREFIX + key_of(rule_object).name] = ready["message"]
        root = _found_in(resource, obj, "")
        root.node.details += _refusals(obj)
        root.node.cluster_flags = self._session.cluster_flags
        self._unexplained.append((root, 0))
        explained = set()
        while self._unexplained:
            found, self._depth = self._unexplained.popleft()
            if found.entry.uid in explained:  # it holds several objects, or references form a cycle
                found.node.details.append("explained elsewhere in this tree")
            else:
                explained.add(found.entry.uid)
                await self._look_into(found)
        return root.node

    async def _look_into(self, found: _Found) -> None:
        node, resource, entry = found
        holds = {name: self._unclaimed(name, node) for name in entry.finalizers}
        if entry.terminating and resource.group_kind in _CONTAINERS:
            hold = await self._contents(resource, entry.key.name)
            holds[hold.finalizer] = hold
        for service, bound in self._rules:
            for referrer in bound.referrers:
                name = referrer.spec.finalizer
                if name in holds and referrer.resource.group_kind == resource.group_kind:
                    note = "goes once the object it names is dealt with"
                    holds[name] = Hold(name, service, note=note)
            if bound.protected and bound.protected.group_kind == resource.group_kind:
                snapshot = await self._snapshot(service, bound, entry.key.namespace)
                if protection := self._protection(snapshot, found):
                    holds[protection.finalizer] = protection
        if node.origin.component:
            node.details.append(f"deployed by Component {node.origin.component}")
        facts = await deployed.facts_about(self._session, resource, entry)
        node.details += facts.details
        if OPERATOR in holds:
            holds[OPERATOR] = Hold(OPERATOR, RECONCILER, note=facts.purpose)
            users = (_found_in(*holder, USED_BY) for holder in facts.holders)
            awaited = (_found_in(*lingering, WAITS_FOR) for lingering in facts.awaited)
            self._attach(holds[OPERATOR], [*users, *awaited])
        node.holds = sorted(holds.values(), key=lambda hold: not hold.holders)

    def _attach(self, hold: Hold, holders: Iterable[_Found]) -> None:
        listed = list(holders)
        most = _MOST_EXPLAINED[min(self._depth, len(_MOST_EXPLAINED) - 1)]
        hold.holders = [found.node for found in listed]
        hold.explained = len(listed) if self._complete else min(most, len(listed))
        self._unexplained += ((found, self._depth + 1) for found in listed[: hold.explained])

    def _unclaimed(self, finalizer: str, node: Node) -> Hold:
        """Describe a finalizer as it stands unless a rule turns out to have it."""
        if finalizer == INVENTORY_FINALIZER:
            return Hold(finalizer, RECONCILER, note="goes with its Component")
        if finalizer == KEEP_VOLUME:
            note = f"once it is deleted, {BIN} keeps its volume and removes this, if it runs"
            override = f"holdfast release {BIN}", "if the service is gone; the volume is not kept"
            return Hold(
                finalizer, BIN, note=note, override=override if node.terminating_since else None
            )
        if is_own_finalizer(finalizer, ""):
            return Hold(finalizer, PROTECTION, note="goes once the rule has released everything")
        if trouble := self._troubles.get(finalizer):
            return Hold(finalizer, PROTECTION, note=f"its ProtectionRule is not Ready: {trouble}")
        ours = "holdfast.dev/", FINALIZER_PREFIX, REGISTRY_FINALIZER, BINDING_FINALIZER
        if not finalizer.startswith(ours):
            return Hold(finalizer, note="not Holdfast's")
        where = f" -n {node.namespace}" if node.namespace else ""
        command = f"holdfast release {PROTECTION} --finalizer {finalizer} --kind {node.resource}"
        note = "no rule that you can see has it; if yours is in a file, pass --config"
        warning = "if its rule is gone, with the service stopped"
        return Hold(finalizer, PROTECTION, note=note, override=(command + where, warning))

    async def _contents(self, container: Resource, name: str) -> Hold:
        """Build the hold of all that has a finalizer in a namespace, or among a CRD's objects."""
        namespace = name if container.kind == NAMESPACES.kind else ""
        served, unseen = await self._session.discovery.everything()
        held, selection = [], Selection(namespace or None, metadata_only=True)
        for kind in preferred(served):
            inside = kind.namespaced if namespace else kind.qualified_name == name
            if inside and "list" in kind.verbs and kind.plural != "events":
                try:
                    async for obj in self._session.client.items(kind, selection):
                        if (
                            obj["metadata"].get("finalizers")
                            or "deletionTimestamp" in obj["metadata"]
                        ):
                            held.append(_found_in(kind, obj, CONTAINS))
                except KubeError:
                    unseen.append(kind.qualified_name)
        note = "Kubernetes removes it once all contents are gone"
        if unseen:
            note += f"; not seen: {', '.join(unseen[:5])}{' and more' * (len(unseen) > 5)}"
        hold = Hold(_CONTAINERS[container.group_kind], note=note, contents=True)
        # Inventories come last: they are held for their Component's sake, which says more.
        self._attach(
            hold, sorted(held, key=lambda found: INVENTORY_FINALIZER in found.entry.finalizers)
        )
        return hold

    def _protection(self, snapshot: RuleSnapshot, found: _Found) -> Hold | None:
        rule, entry, key = snapshot.bound.rule, found.entry, found.entry.key
        hold = Hold(rule.finalizer, snapshot.service, rule.finalizer in entry.finalizers)
        holders = snapshot.holders(key)
        marks = snapshot.protected[key].fields if key in snapshot.protected else None
        if marks and not marks.selected:
            hold.note = (
                f"rule {rule.name} no longer selects it, so {snapshot.service} will remove this"
            )
            return hold if hold.present else None
        if not hold.present:
            holders = [referrer for referrer in holders if snapshot.granted(referrer, key)]
        if not hold.present and not holders and not snapshot.unknown:
            return None
        if trouble := self._troubles.get(rule.finalizer):
            hold.note = f"its ProtectionRule is not Ready: {trouble}"
        elif snapshot.unknown:
            hold.note = f"there may be unseen referrers: {'; '.join(snapshot.unknown)}"
        elif not hold.present:
            hold.note = "in use, but not protected"
        elif not holders and marks and marks.exempt and not entry.terminating:
            hold.note = "unused, but exempt from collection"
        elif not holders:
            due = "collect it" if rule.collection and not entry.terminating else "remove this"
            hold.note = f"unused: {snapshot.service} will {due}, if it runs"
            if due == "collect it":
                hold.note += " and no brake holds; its Events name any that does"
        if rule.finalizer.startswith(FINALIZER_PREFIX) and holders and entry.terminating:
            command = kubectl("annotate", found.node, f"{UNPROTECTED}=true")
            hold.override = command, "it goes at once, though it is in use"
        users = [
            _found(
                referrer.resource,
                snapshot.entries[referrer.uid],
                snapshot.origins[referrer.uid],
                USED_BY,
            )
            for referrer in holders
        ]
        for user, holder in zip(users, holders, strict=True):
            if not snapshot.granted(holder, key):
                user.node.details.append(
                    "has no ReferenceGrant: it keeps protection, but adds none"
                )
        self._attach(hold, users)
        return hold

    async def _snapshot(self, service: str, bound: BoundRule, namespace: str) -> RuleSnapshot:
        if (bound, namespace) not in self._snapshots:
            snapshot = await take_snapshot(self._session, service, bound, namespace or None)
            self._snapshots[bound, namespace] = snapshot
        return self._snapshots[bound, namespace]
