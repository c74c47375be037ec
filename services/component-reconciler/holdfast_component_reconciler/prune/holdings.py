"""Finding the data in a cluster, and what would take it along."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from holdfast_common.concurrency import gather_limited
from holdfast_common.fresh import FreshRead, FreshReads
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import CLAIMS, VOLUMES, Resource
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.plan.data import SNAPSHOT_GROUP, SNAPSHOTS, is_data
from holdfast_component_reconciler.prune.lineage import Found, Lineage


@dataclass
class Holding:
    """The data of one namespace, or of the whole cluster. What is going anyway is left out."""

    objects: list[Found] = field(default_factory=list)
    #: By the UID of each of their owners, near or far.
    owned: dict[str, list[Found]] = field(default_factory=dict)
    #: The kinds that may not be read.
    unseen: set[str] = field(default_factory=set)


class Holdings:
    """Finds the data in namespaces for one pass, and lists each only once."""

    def __init__(
        self, mapper: RESTMapper, lineage: Lineage, data_kinds: Sequence[TypePattern]
    ) -> None:
        self._mapper = mapper
        self._lineage = lineage
        self._data_kinds = data_kinds
        self._resources = FreshRead(self._find_resources)
        self._reads = FreshReads(self._search)

    async def of(self, namespace: str) -> Holding:
        """Return the data of a namespace, or of the whole cluster if the namespace is empty."""
        return await self._reads[namespace].once()

    def outdate(self) -> None:
        """Forget what was listed. Call this after deleting data."""
        self._reads.forget()

    async def _find_resources(self) -> list[Resource]:
        version, patterns = f"{SNAPSHOT_GROUP}/v1", self._data_kinds
        resources = [CLAIMS, VOLUMES]
        for _, kind in SNAPSHOTS:
            if not (snapshots := await self._mapper.find(version, kind)):
                break
            resources.append(snapshots)
        if patterns:
            served = await self._mapper.in_groups(
                lambda group: any(pattern.matches_group(group) for pattern in patterns)
            )
            resources += (
                resource
                for resource in served
                if "list" in resource.verbs
                if any(pattern.matches(resource.group, resource.kind) for pattern in patterns)
            )
        return resources

    async def _search(self, namespace: str) -> Holding:
        holding = Holding()

        async def add(found: Found) -> None:
            ancestry = await self._lineage.ancestry(found.live)
            holding.unseen |= ancestry.unread
            if not ancestry.is_garbage:
                holding.objects.append(found)
                for uid in ancestry.uids:
                    holding.owned.setdefault(uid, []).append(found)

        for resource in await self._resources.once():
            if namespace and not resource.namespaced:
                continue
            try:
                listed = await self._lineage.listed(resource, namespace, whole=resource is CLAIMS)
            except Forbidden:
                holding.unseen.add(resource.qualified_name)
                continue
            data = [found for found in listed if is_data(found.id, found.live, self._data_kinds)]
            await gather_limited([found for found in data if not found.terminating], add)
        holding.objects.sort(key=lambda found: found.id)
        return holding
