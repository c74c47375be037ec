"""Planning the removal of a service's finalizers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from holdfast_common import KubeError
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import (
    CLAIMS,
    PROTECTION_RULES,
    VOLUMES,
    Entry,
    Json,
    Resource,
    annotations_of,
    entry_of,
)
from holdfast_common.protection.binding import name_holders
from holdfast_common.protection.rules import FINALIZER_PREFIX, MARK_PREFIX
from holdfast_inspect.deleted import kept_volumes
from holdfast_inspect.kinds import preferred
from holdfast_inspect.rules import rule_objects
from holdfast_inspect.services import BIN, PROTECTION
from holdfast_inspect.session import Session
from holdfast_inspect.snapshot import RuleSnapshot
from holdfast_recycle_bin.facade import KEEP_VOLUME, OWN_POLICY, give_back_patch
from holdfast_registry_protection.facade import fields_of, is_own_finalizer


@dataclass(frozen=True)
class Removal:
    """One finalizer or annotation to remove from one object."""

    resource: Resource
    entry: Entry[object]
    finalizer: str
    #: Why the object may be in use; empty if it is not.
    in_use: str = ""
    #: What removes it, if it is an annotation.
    patch: Json | None = None
    #: Without it, the volume of a deleted claim is reclaimed.
    loses_data: bool = False

    @property
    def dangerous(self) -> bool:
        """Whether it is terminating and may be in use, so that it would vanish at once."""
        return self.entry.terminating and bool(self.in_use)


def from_snapshot(snapshot: RuleSnapshot) -> Iterator[Removal]:
    """Yield a rule's removals: protected objects first, then referrers, as the service does."""
    resource, finalizer = snapshot.bound.protected, snapshot.bound.rule.finalizer
    for key, entry in snapshot.protected.items():
        if resource and finalizer in entry.finalizers:
            holders = snapshot.holders(key)
            in_use = (
                f"used by {name_holders(holders, key)}" if holders else "; ".join(snapshot.unknown)
            )
            yield Removal(resource, entry, finalizer, in_use)
    for referrer, carrier in snapshot.own_finalizers():
        yield Removal(referrer.resource, carrier, referrer.spec.finalizer or "")


async def from_search(
    client: Client,
    namespace: str | None,
    finalizer: str,
    resources: Sequence[Resource],
    in_use: str,
    labels: str = "",
) -> tuple[list[Removal], list[str]]:
    """Find every object of `resources` that has the finalizer, and the lists that failed."""
    removals, failures = [], []
    for resource in resources:
        if namespace and not resource.namespaced:
            continue
        selection = Selection(namespace, labels, metadata_only=True)
        try:
            async for obj in client.items(resource, selection):
                if finalizer in (obj["metadata"].get("finalizers") or ()):
                    removals.append(Removal(resource, entry_of(obj, None), finalizer, in_use))
        except KubeError as error:
            failures.append(f"{resource.qualified_name} cannot be listed: {error}")
    return removals, failures


async def from_rule_objects(
    session: Session, snapshots: Sequence[RuleSnapshot]
) -> tuple[list[Removal], list[str]]:
    """Find what ProtectionRules have left beyond `snapshots`, then our finalizer on the rules."""
    namespace, removals = session.scope(PROTECTION), list[Removal]()
    covered = {
        (snapshot.bound.rule.finalizer, snapshot.bound.protected.qualified_name)
        for snapshot in snapshots
        if snapshot.bound.protected
    }
    try:
        rules, failures = await rule_objects(session), list[str]()
    except KubeError as error:
        return [], [f"{PROTECTION_RULES.qualified_name} cannot be listed: {error}"]
    for obj in rules:
        entry = entry_of(obj, fields_of(obj))
        finalizer = FINALIZER_PREFIX + entry.key.name
        if rest := {
            recorded for recorded in entry.fields.recorded if (finalizer, recorded) not in covered
        }:
            served, _ = await session.discovery.everything()
            kinds = [resource for resource in preferred(served) if resource.qualified_name in rest]
            in_use = "its rule is invalid or has changed, so nothing can tell whether it is in use"
            found = await from_search(session.client, namespace, finalizer, kinds, in_use)
            removals, failures = removals + found[0], failures + found[1]
        found = await _marks(session, entry.key.name, entry.fields.recorded)
        removals, failures = removals + found[0], failures + found[1]
        own = (name for name in entry.finalizers if is_own_finalizer(name, namespace or ""))
        removals += (Removal(PROTECTION_RULES, entry, name) for name in own)
    return removals, failures


async def _marks(
    session: Session, rule: str, resources: Sequence[str]
) -> tuple[list[Removal], list[str]]:
    """Find the objects that a rule has marked, and the lists that failed."""
    mark, namespace = MARK_PREFIX + rule, session.scope(PROTECTION)
    removals, failures = list[Removal](), list[str]()
    served, _ = await session.discovery.everything()
    for kind in preferred(served):
        if kind.qualified_name in resources and (kind.namespaced or not namespace):
            try:
                async for obj in session.client.items(
                    kind, Selection(namespace, metadata_only=True)
                ):
                    if mark in annotations_of(obj):
                        patch = {"metadata": {"annotations": {mark: None}}}
                        removals.append(Removal(kind, entry_of(obj, None), mark, patch=patch))
            except KubeError as error:
                failures.append(f"{kind.qualified_name} cannot be listed: {error}")
    return removals, failures


async def from_bin(session: Session) -> tuple[list[Removal], list[str]]:
    """Find recycle-bin's finalizer on claims, and the volumes that are to get their policy back."""
    namespace = session.scope(BIN)
    removals, failures = await from_search(session.client, namespace, KEEP_VOLUME, [CLAIMS], "")
    removals = [replace(found, loses_data=found.entry.terminating) for found in removals]
    for volume in await kept_volumes(session, namespace):
        released = volume.fields.phase == "Released"
        removals.append(Removal(VOLUMES, volume, OWN_POLICY, "", give_back_patch(volume), released))
    return removals, failures
