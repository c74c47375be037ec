"""Finding out whether and where a resource is served, without mistaking an outage for absence."""

import asyncio
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import KubeError, NotFound, NotServed
from holdfast_common.kube.objects import (
    API_SERVICES,
    CRDS,
    Json,
    Key,
    Resource,
    api_path,
    split_api_version,
)


class State(enum.Enum):
    """What discovery says about a resource."""

    SERVED = "served"
    #: No version of the group serves it and it has no CRD, so no object of it exists.
    ABSENT = "absent"
    #: None of our versions is served, but objects may exist under another.
    ELSEWHERE = "elsewhere"
    #: The API server gave no clear answer.
    FAILED = "failed"


@dataclass(frozen=True)
class Location:
    """Where a resource is served, or why it is not."""

    state: State
    resource: Resource | None = None
    explanation: str = field(default="", compare=False)


class Discovery:
    """One pass over discovery. It asks for each path once, so make a new one to look again."""

    def __init__(self, client: Client, *, prove_absence: bool = True) -> None:
        """Begin a pass. Without `prove_absence`, what is served only elsewhere is ABSENT."""
        self._client = client
        self._prove_absence = prove_absence
        self._answers: dict[str, Json | KubeError | None] = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def locate(self, plural: str, api_versions: Sequence[str]) -> Location:
        """Find where `plural` is served, taking the first of `api_versions` that has it."""
        wanted = f"{plural} ({' or '.join(api_versions)})"
        try:
            for api_version in api_versions:
                if resource := (await self.resources(api_version)).get(plural):
                    return Location(State.SERVED, resource)
            for group in dict.fromkeys(split_api_version(version)[0] for version in api_versions):
                if trace := await self._trace_of(plural, group):
                    return Location(State.ELSEWHERE, None, f"{wanted} is not served, but {trace}")
        except KubeError as error:
            return Location(State.FAILED, None, f"discovery of {wanted} failed: {error}")
        return Location(
            State.ABSENT,
            None,
            f"{wanted} is not {'installed' if self._prove_absence else 'served'}",
        )

    async def resources(self, api_version: str) -> dict[str, Resource]:
        """Return the resources of one group version by plural, or none if it is not served."""
        listing = await self.document(api_path(api_version)) or {}
        return {
            item["name"]: Resource(
                api_version,
                item["name"],
                item["kind"],
                item["namespaced"],
                tuple(item.get("shortNames") or ()),
                item.get("singularName") or item["kind"].lower(),
                tuple(item.get("verbs") or ()),
            )
            for item in listing.get("resources") or ()
            if "/" not in item["name"]
        }

    async def everything(self) -> tuple[list[Resource], list[str]]:
        """List every served resource, preferred versions first, and the versions that failed."""
        versions = ["v1"]
        for group in (await self.document("/apis") or {}).get("groups") or ():
            offered = [group["preferredVersion"], *group["versions"]]
            versions += dict.fromkeys(offer["groupVersion"] for offer in offered)
        answers = await asyncio.gather(*map(self.resources, versions), return_exceptions=True)
        found: list[Resource] = []
        failures = []
        for version, answer in zip(versions, answers, strict=True):
            if isinstance(answer, KubeError):
                failures.append(f"discovery of {version} failed: {answer}")
            elif isinstance(answer, BaseException):
                raise answer
            else:
                found += answer.values()
        return found, failures

    async def document(self, path: str, shape: object = None) -> Json | None:
        """Return the JSON at `path`, or None after a clean 404."""
        async with self._locks.setdefault(path, asyncio.Lock()):
            if path not in self._answers:
                try:
                    self._answers[path] = await self._client.get_path(path, shape)
                except (NotFound, NotServed):
                    self._answers[path] = None
                except KubeError as error:
                    self._answers[path] = error
        answer = self._answers[path]
        if isinstance(answer, KubeError):
            raise answer
        return answer

    async def _trace_of(self, plural: str, group: str) -> str | None:
        if not group or not self._prove_absence:
            return None
        # Do not ask `/apis`, because it briefly omits groups while the API server restarts.
        for version in (await self.document(f"/apis/{quote(group)}") or {}).get("versions") or ():
            if plural in await self.resources(version["groupVersion"]):
                return f"{version['groupVersion']} serves it"
        if await self._client.find(CRDS, Key("", f"{plural}.{group}"), metadata_only=True):
            return "its CRD exists"
        return None


@dataclass(frozen=True)
class Installation:
    """What a resource's CRD says of its beginning and its end."""

    #: The CRD is being deleted, or has just been.
    being_removed: bool
    #: When the CRD was created; empty for a resource that has none.
    created_at: str = ""


async def installation_of(client: Client, resource: Resource) -> Installation:
    crd = await client.find(CRDS, Key("", resource.qualified_name), metadata_only=True)
    if crd is not None:
        metadata = crd["metadata"]
        return Installation("deletionTimestamp" in metadata, metadata["creationTimestamp"])
    # Built-in and aggregated resources have no CRD either. Their APIService tells them apart.
    group, version = split_api_version(resource.api_version)
    service = await client.find(API_SERVICES, Key("", f"{version}.{group}"))
    if service is None:
        return Installation(being_removed=True)
    labels = service["metadata"].get("labels") or {}
    made_for_crds = labels.get("kube-aggregator.kubernetes.io/automanaged") == "true"
    return Installation(made_for_crds and not service["spec"].get("service"))
