"""What one cluster serves, remembered between reconciles."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

from holdfast_common import Key, KubeError
from holdfast_common.fresh import FreshRead, FreshReads
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.objects import (
    CRDS,
    CRDS_PER_PAGE,
    Json,
    Resource,
    key_of,
    split_api_version,
)
from holdfast_component_reconciler.errors import ComponentError

_DISCOVERY_LIFE = 10.0
#: `/apis` briefly omits groups while the API server restarts.
_GRACE_FOR_VANISHED = 60.0


@dataclass(frozen=True)
class Discovered:
    """A cluster's version and all of its APIs."""

    version: Json
    resources: dict[str, list[Resource]]
    #: Group versions about which nothing is known, with the error.
    failures: dict[str, str]


class RESTMapper:
    """Finds the resource that serves a kind in one cluster."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._versions = FreshReads(self._kinds_in)
        self._everything = FreshRead(self._discover, _DISCOVERY_LIFE)
        self._changed_at = -math.inf
        self._last_seen: dict[str, float] = {}

    async def find(self, api_version: str, kind: str) -> Resource | None:
        """Find a kind's resource, or None. A hit may be cached, but a miss is always confirmed."""
        served = self._versions[api_version]
        try:
            return (served.latest or {}).get(kind) or (await served.get()).get(kind)
        finally:
            # Manifests can name any number of versions that do not exist.
            if not served.latest:
                self._versions.forget(api_version)

    def forget(self, api_version: str = "") -> None:
        """Forget what is cached. Call this when the cluster's APIs have changed."""
        self._versions.forget(api_version)
        self._changed_at = time.monotonic()

    async def locate(self, api_version: str, kind: str) -> Resource | None:
        """Find the kind in any version. Returns None only if no object of it can exist."""
        if found := await self.find(api_version, kind):
            return found
        group, _ = split_api_version(api_version)
        if not group:
            return None
        listing = await Discovery(self._client).document(f"/apis/{quote(group, safe='')}") or {}
        for version in listing.get("versions") or ():
            if found := await self.find(version["groupVersion"], kind):
                return found
        for name in await self._crd_names(lambda name: name == group):
            crd = await self._client.find(CRDS, Key("", name))
            if crd and crd["spec"]["names"]["kind"] == kind and is_established(crd):
                raise ComponentError(f"the CRD {name} exists, but serves no version just now")
        return None

    async def in_groups(self, wanted: Callable[[str], bool]) -> list[Resource]:
        """Ask afresh for one version of each resource in these groups. Raises if in any doubt."""
        discovery = Discovery(self._client)
        versions = [
            version
            for version in await _versions(discovery)
            if wanted(split_api_version(version)[0])
        ]
        found: dict[str, Resource] = {}
        for version in versions:
            for resource in (await discovery.resources(version)).values():
                found.setdefault(resource.qualified_name, resource)
        for name in await self._crd_names(wanted):
            crd = None if name in found else await self._client.find(CRDS, Key("", name))
            if crd and is_established(crd):
                raise ComponentError(f"the CRD {name} exists, but serves no version just now")
        return list(found.values())

    async def discover(self) -> Discovered:
        """Return the cluster's version and all of its APIs.

        An API that fails or vanishes keeps its last answer, so no chart drops objects for it.
        """
        return await self._everything.get(self._changed_at)

    async def _kinds_in(self, api_version: str) -> dict[str, Resource]:
        listed = await Discovery(self._client).resources(api_version)
        return {resource.kind: resource for resource in listed.values()}

    async def _discover(self) -> Discovered:
        earlier = self._everything.latest
        discovery, now = Discovery(self._client), time.monotonic()
        versions = await _versions(discovery)
        answers = await asyncio.gather(*map(discovery.resources, versions), return_exceptions=True)
        self._last_seen |= dict.fromkeys(versions, now)
        resources = {
            version: listed
            for version, listed in (earlier.resources.items() if earlier else ())
            if now - self._last_seen[version] < _GRACE_FOR_VANISHED
        }
        failures = {}
        for version, answer in zip(versions, answers, strict=True):
            if not isinstance(answer, BaseException):
                resources[version] = list(answer.values())
            elif not isinstance(answer, KubeError):
                raise answer
            elif version not in resources:
                failures[version] = str(answer)
        return Discovered(await self._client.get_path("/version"), resources, failures)

    async def _crd_names(self, wanted: Callable[[str], bool]) -> list[str]:
        listed = self._client.items(CRDS, Selection(metadata_only=True, page_size=CRDS_PER_PAGE))
        names = [key_of(crd).name async for crd in listed]
        return [name for name in names if wanted(name.partition(".")[2])]


def is_established(crd: Json) -> bool:
    conditions = (crd.get("status") or {}).get("conditions") or ()
    return any(
        (condition["type"], condition["status"]) == ("Established", "True")
        for condition in conditions
    )


async def _versions(discovery: Discovery) -> list[str]:
    groups = (await discovery.document("/apis") or {}).get("groups") or ()
    offered = (
        version for group in groups for version in (group["preferredVersion"], *group["versions"])
    )
    return ["v1", *dict.fromkeys(version["groupVersion"] for version in offered)]
