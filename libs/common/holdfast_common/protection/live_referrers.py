"""Counting a rule's referrers on the API server itself."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from holdfast_common.kube.client import Client
from holdfast_common.kube.discovery import Discovery, State, installation_of
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import NAMESPACES, Key, key_of
from holdfast_common.protection.binding import BoundRule, Grantee
from holdfast_common.references.listing import list_referrers


class Outdated(KubeError):
    """Discovery no longer agrees with the resolution that the count relied on."""


@dataclass(frozen=True)
class ReferrerCrds:
    """What the referrers' CRDs mean for collecting."""

    #: Why a count of zero does not justify collecting, if it does not.
    brake: str | None = None
    #: When the newest of them was created; empty if that is not known.
    installed_at: str = ""


@dataclass(frozen=True)
class Count:
    """The result of a live count for one protected object."""

    holders: list[ObjectReference]
    crds: ReferrerCrds = ReferrerCrds()


async def find_holders(
    client: Client, bound: BoundRule, keys: Collection[Key]
) -> dict[Key, list[ObjectReference]]:
    """List the active referrers that keep each key. Raises KubeError if that is not known."""
    if bound.blind_spots:
        raise Outdated("; ".join(bound.blind_spots))
    namespaces = {key.namespace for key in keys}
    found: dict[Key, list[ObjectReference]] = {key: [] for key in keys}
    for referrer in bound.referrers:
        within = None if referrer.crosses_namespaces else namespaces
        async for obj in list_referrers(client, referrer.resource, within):
            for key in referrer.uses(obj):
                if key in found:
                    found[key].append(
                        ObjectReference(referrer.resource, key_of(obj), obj["metadata"]["uid"])
                    )
    await _confirm_absences(client, bound)
    torn_down = await torn_down_namespaces(client, bound, found)
    strict = bound.rule.grants and bound.rule.grants.needed_to_keep
    grantees = await find_grantees(client, bound, namespaces) if strict else {}
    return {
        key: [
            referrer
            for referrer in referrers
            if bound.holds(
                referrer, key, grantees.get(key.namespace, ()), torn_down=key.namespace in torn_down
            )
        ]
        for key, referrers in found.items()
    }


async def torn_down_namespaces(
    client: Client, bound: BoundRule, referrers: Mapping[Key, Iterable[ObjectReference]]
) -> set[str]:
    """Find the deleted namespaces in which the rule lets go of what is used from outside."""
    used_from_outside = {
        key.namespace
        for key, found in referrers.items()
        if bound.rule.yields_to_teardown and key.namespace
        if any(referrer.key.namespace != key.namespace for referrer in found)
    }
    return {name for name in used_from_outside if await is_deleted_namespace(client, name)}


async def is_deleted_namespace(client: Client, name: str) -> bool:
    namespace = await client.find(NAMESPACES, Key("", name), metadata_only=True)
    return namespace is not None and "deletionTimestamp" in namespace["metadata"]


async def find_grantees(
    client: Client, bound: BoundRule, namespaces: set[str]
) -> dict[str, set[Grantee]]:
    grantees: dict[str, set[Grantee]] = {namespace: set() for namespace in namespaces}
    if bound.grants:
        async for grant in list_referrers(client, bound.grants, namespaces):
            grantees.get(key_of(grant).namespace, set()).update(bound.grantees(grant))
    return grantees


async def count(client: Client, bound: BoundRule, keys: Collection[Key]) -> dict[Key, Count]:
    found = await find_holders(client, bound, keys)
    if bound.rule.confirm:
        await bound.rule.confirm()
    # Read the CRDs after the lists, since a deletion that emptied those has begun by now.
    crds = await referrer_crds(client, bound) if bound.rule.collection else ReferrerCrds()
    return {key: Count(holders, crds) for key, holders in found.items()}


async def _confirm_absences(client: Client, bound: BoundRule) -> None:
    """Raise Outdated unless each kind that was absent at the iteration's start still is."""
    discovery = Discovery(client)
    for name in bound.absent:
        watched = bound.resolution.watched[name]
        found = await discovery.locate(watched.resources or "", watched.candidates)
        if found.state is not State.ABSENT:
            raise Outdated(found.explanation or f"{watched.resources} has just been installed")


async def referrer_crds(client: Client, bound: BoundRule) -> ReferrerCrds:
    for name in bound.absent:
        return ReferrerCrds(bound.resolution.locations[name].explanation)
    installed_at = ""
    for referrer in bound.referrers:
        kind = referrer.resource.kind
        try:
            installation = await installation_of(client, referrer.resource)
        except KubeError as error:
            return ReferrerCrds(f"cannot tell whether the {kind} CRD is being deleted: {error}")
        if installation.being_removed:
            return ReferrerCrds(f"the {kind} CRD is being deleted")
        installed_at = max(installed_at, installation.created_at)
    return ReferrerCrds(installed_at=installed_at)
