"""One look at everything that a service's rules concern."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import NAMESPACES, Entry, Key, entry_of, key_of
from holdfast_common.protection.binding import BoundReferrer, BoundRule, Grantee, Marks
from holdfast_common.protection.live_referrers import torn_down_namespaces
from holdfast_common.protection.view import ReferrerEntry
from holdfast_common.references.listing import list_referrers
from holdfast_inspect.origins import Origin, origin_of
from holdfast_inspect.rules import bound_rules
from holdfast_inspect.session import Session


@dataclass
class RuleSnapshot:
    """One rule's protected objects and their referrers, as listed from the API server."""

    service: str
    bound: BoundRule
    protected: dict[Key, Entry[Marks]] = field(default_factory=dict)
    #: Whether `protected` is whole.
    listed: bool = False
    referrers: dict[Key, list[tuple[BoundReferrer, ReferrerEntry]]] = field(default_factory=dict)
    #: The referrers again, by UID.
    entries: dict[str, ReferrerEntry] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    grantees: dict[str, set[Grantee]] = field(default_factory=lambda: defaultdict(set))
    #: The namespaces that are being deleted, if the rule then ignores referrers from outside.
    torn_down: set[str] = field(default_factory=set)
    #: The lists that failed.
    failures: list[str] = field(default_factory=list)

    @property
    def unknown(self) -> list[str]:
        """Why there may be more than was seen."""
        return self.bound.blind_spots + self.failures

    def active(self, key: Key) -> Iterator[ObjectReference]:
        for referrer, entry in self.referrers.get(key, ()):
            if referrer.is_active(entry):
                yield ObjectReference(referrer.resource, entry.key, entry.uid)

    def holders(self, key: Key) -> list[ObjectReference]:
        grantees = self.grantees[key.namespace]
        return [
            referrer
            for referrer in self.active(key)
            if self.bound.holds(referrer, key, grantees, torn_down=key.namespace in self.torn_down)
        ]

    def granted(self, holder: ObjectReference, key: Key) -> bool:
        return self.bound.granted(holder, key, self.grantees[key.namespace])

    def own_finalizers(self) -> Iterator[tuple[BoundReferrer, ReferrerEntry]]:
        """Yield the referrers that carry a finalizer of the rule's."""
        for pairs in self.referrers.values():
            yield from (
                (referrer, entry)
                for referrer, entry in pairs
                if referrer.spec.finalizer in entry.finalizers
            )


async def take_snapshot(
    session: Session, service: str, bound: BoundRule, namespace: str | None
) -> RuleSnapshot:
    """List the protected objects in `namespace`, or in all, and whatever names them."""
    snapshot, client = RuleSnapshot(service, bound), session.client
    # List the referrers last, so that one which existed when its object was read is seen too.
    try:
        if bound.protected:
            left_out = await _unselected_namespaces(session, bound, namespace)
            selection = Selection(namespace, metadata_only=True)
            async for obj in client.items(bound.protected, selection):
                key, marks = key_of(obj), bound.marks(obj)
                selected = marks.selected and key.namespace not in left_out
                snapshot.protected[key] = entry_of(obj, marks._replace(selected=selected))
            snapshot.listed = True
        if bound.grants:
            async for grant in client.items(bound.grants, Selection(namespace)):
                snapshot.grantees[key_of(grant).namespace] |= bound.grantees(grant)
    except KubeError as error:
        snapshot.failures.append(f"a list failed: {error}")
    await add_referrers(session, snapshot, namespace)
    with contextlib.suppress(KubeError):  # then all referrers count, which is the safe answer
        active = {key: snapshot.active(key) for key in snapshot.referrers}
        snapshot.torn_down = await torn_down_namespaces(client, bound, active)
    return snapshot


async def add_referrers(session: Session, snapshot: RuleSnapshot, namespace: str | None) -> None:
    for referrer in snapshot.bound.referrers:
        within = None if referrer.crosses_namespaces or not namespace else [namespace]
        try:
            async for obj in list_referrers(session.client, referrer.resource, within):
                entry = entry_of(obj, referrer.targets(obj))
                for key in entry.fields:
                    if not namespace or key.namespace in (namespace, ""):
                        snapshot.referrers.setdefault(key, []).append((referrer, entry))
                        snapshot.entries[entry.uid] = entry
                        snapshot.origins[entry.uid] = origin_of(obj)
        except KubeError as error:
            snapshot.failures.append(
                f"{referrer.resource.qualified_name} cannot be listed: {error}"
            )


async def _unselected_namespaces(session: Session, bound: BoundRule, only: str | None) -> set[str]:
    if bound.rule.selects_namespace is None:
        return set()
    if only:
        found = [await session.client.get(NAMESPACES, Key("", only), metadata_only=True)]
    else:
        found = [
            obj async for obj in session.client.items(NAMESPACES, Selection(metadata_only=True))
        ]
    return {key_of(namespace).name for namespace in found if not bound.selects_namespace(namespace)}


async def take_snapshots(session: Session, service: str) -> list[RuleSnapshot]:
    return [
        await take_snapshot(session, service, bound, session.scope(service))
        for bound in await bound_rules(session, service)
    ]
