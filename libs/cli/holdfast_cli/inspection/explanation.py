"""What holds an object, as a tree."""

import shlex
from collections import deque
from dataclasses import dataclass, field

from holdfast_cli.catalog import RECONCILER, RULES
from holdfast_cli.inspection import deployed
from holdfast_cli.inspection.session import Session
from holdfast_cli.inspection.survey import Survey, bound_rules, take_survey
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import CRDS, NAMESPACES, Entry, Key, Resource
from holdfast_common.refcount.binding import BoundRule
from holdfast_component_reconciler.facade import OPERATOR
from holdfast_registry_protection.registry_rule import BINDING_FINALIZER, REGISTRY_FINALIZER

_CONTAINERS = {
    NAMESPACES.group_kind: "kubernetes",
    CRDS.group_kind: "customresourcecleanup.apiextensions.k8s.io",
}


def _foreign(finalizer: str) -> str:
    if finalizer.startswith("holdfast.dev/") or finalizer in (
        REGISTRY_FINALIZER,
        BINDING_FINALIZER,
    ):
        return "not a configured rule's; pass --config, or see `holdfast release --finalizer`"
    return "not Holdfast's"


@dataclass
class Hold:
    """A finalizer on an object, or one that it should have."""

    finalizer: str
    #: None for a finalizer that is not Holdfast's.
    service: str | None = None
    present: bool = True
    note: str = ""
    holders: list["Node"] = field(default_factory=list)
    #: The holders are a namespace's or CRD's own contents, which are already being deleted.
    contents: bool = False


@dataclass
class Node:
    kind: str
    resource: str
    namespace: str
    name: str
    terminating_since: str | None
    holds: list[Hold] = field(default_factory=list)
    #: Further facts, a line each.
    details: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.kind} {Key(self.namespace, self.name)}"

    def delete_command(self) -> str:
        where = ["-n", self.namespace] if self.namespace else []
        return shlex.join(["kubectl", "delete", f"{self.resource}/{self.name}", *where])

    def to_delete(self) -> list["Node"]:
        """Only the direct holders: one that is terminating no longer counts, whatever holds it."""
        holders = (
            each
            for hold in self.holds
            for holder in (hold.holders if hold.present else ())
            for each in (holder.to_delete() if hold.contents else [holder])
        )
        return list({each.delete_command(): each for each in holders}.values())


class Explainer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rules: list[tuple[str, BoundRule]] = []
        self._surveys: dict[tuple[BoundRule, str], Survey] = {}
        self._unexplained: deque[tuple[Node, Resource, Entry[object]]] = deque()

    async def explain(self, resource: Resource, entry: Entry[object]) -> Node:
        for service in RULES:
            self._rules += [(service, each) for each in await bound_rules(self._session, service)]
        root = self._node(resource, entry)
        explained = set()
        while self._unexplained:
            node, resource, entry = self._unexplained.popleft()
            if entry.uid in explained:  # it holds several objects, or references form a cycle
                node.details.append("explained elsewhere in this tree")
            else:
                explained.add(entry.uid)
                node.holds = await self._holds(resource, entry)
                await self._add_deployment(node, resource, entry)
        return root

    def _node(self, resource: Resource, entry: Entry[object]) -> Node:
        node = Node(resource.kind, resource.qualified_name, *entry.key, entry.deleted_at)
        self._unexplained.append((node, resource, entry))
        return node

    async def _holds(self, resource: Resource, entry: Entry[object]) -> list[Hold]:
        holds = {name: Hold(name, note=_foreign(name)) for name in entry.finalizers}
        if entry.terminating and resource.group_kind in _CONTAINERS:
            cleanup = _CONTAINERS[resource.group_kind]
            contents = await self._held_contents(resource, entry.key.name)
            note = "Kubernetes removes it once all contents are gone"
            holds[cleanup] = Hold(cleanup, note=note, holders=contents, contents=True)
        for service, bound in self._rules:
            for referrer in bound.referrers:
                name = referrer.spec.finalizer
                if name in holds and referrer.resource.group_kind == resource.group_kind:
                    note = "goes once the object it names is dealt with"
                    holds[name] = Hold(name, service, note=note)
            if bound.protected and bound.protected.group_kind == resource.group_kind:
                survey = await self._survey(service, bound, entry.key.namespace)
                if hold := self._protection(survey, entry):
                    holds[hold.finalizer] = hold
        return list(holds.values())

    async def _add_deployment(self, node: Node, resource: Resource, entry: Entry[object]) -> None:
        facts = await deployed.facts_about(self._session, resource, entry)
        node.details += facts.details
        for hold in node.holds:
            if hold.finalizer == OPERATOR:
                hold.service, hold.note = RECONCILER, facts.purpose
                hold.holders = [self._node(kind, each) for kind, each in facts.holders]

    async def _held_contents(self, container: Resource, name: str) -> list[Node]:
        namespace = name if container.kind == NAMESPACES.kind else ""
        nodes = []
        for service, bound in self._rules:
            kind = bound.protected
            if kind and (kind.namespaced if namespace else kind.qualified_name == name):
                survey = await self._survey(service, bound, namespace)
                held = (
                    e for e in survey.protected.values() if bound.rule.finalizer in e.finalizers
                )
                nodes += [self._node(kind, each) for each in held]
        components = await deployed.held_contents(self._session, namespace, name)
        return nodes + [self._node(*each) for each in components]

    def _protection(self, survey: Survey, entry: Entry[object]) -> Hold | None:
        rule, key = survey.bound.rule, entry.key
        hold = Hold(rule.finalizer, survey.service, rule.finalizer in entry.finalizers)
        holders = survey.holders(key)
        marks = survey.protected[key].fields if key in survey.protected else None
        if marks and not marks.selected:
            hold.note = (
                f"rule {rule.name} no longer selects it, so {survey.service} will remove this"
            )
            return hold if hold.present else None
        if not hold.present:
            holders = [each for each in holders if survey.granted(each, key)]
        if not hold.present and not holders and not survey.unknown:
            return None
        if survey.unknown:
            hold.note = f"there may be unseen referrers: {'; '.join(survey.unknown)}"
        elif not hold.present:
            hold.note = "in use, but not protected"
        elif not holders and marks and marks.exempt and not entry.terminating:
            hold.note = "unused, but exempt from collection"
        elif not holders:
            due = "collect it" if rule.collection and not entry.terminating else "remove this"
            hold.note = f"unused: {survey.service} will {due}, if it runs"
        hold.holders = [self._holder(survey, each, key) for each in holders]
        return hold

    def _holder(self, survey: Survey, holder: ObjectReference, key: Key) -> Node:
        entry = survey.entries[holder.uid]
        node = self._node(holder.resource, entry)
        if not survey.granted(holder, key):
            node.details.append("has no ReferenceGrant: it keeps protection, but adds none")
        return node

    async def _survey(self, service: str, bound: BoundRule, namespace: str) -> Survey:
        if (bound, namespace) not in self._surveys:
            survey = await take_survey(self._session, service, bound, namespace or None)
            self._surveys[bound, namespace] = survey
        return self._surveys[bound, namespace]
