"""Asking the API server who uses the objects of a namespace."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from holdfast_common import ApiError
from holdfast_common.concurrency import gather_limited
from holdfast_common.fresh import FreshReads
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Resource
from holdfast_common.references.listing import list_referrers
from holdfast_common.references.pod_specs import WORKLOADS, Workload
from holdfast_component_reconciler.api.inventory import CLAIM, Id
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.plan.referrers import PAGE_SIZE, Referrer, referrer_of

_SHORTEST_LIFE = 2.0
#: It runs nothing, and Kubernetes's own roles for tenants do not let them list it.
_DISPENSABLE = "PodTemplate"


@dataclass
class Count:
    """The referrers of the objects in one namespace, as far as they could be listed."""

    users: dict[Id, list[Referrer]] = field(default_factory=dict)
    #: The resources that may not be listed.
    forbidden: list[str] = field(default_factory=list)
    #: What went wrong with any other list.
    failure: str = ""
    good_until: float = math.inf


class Counts:
    """Counts referrers. One count of each namespace serves all who ask while it is recent."""

    def __init__(self, target: Target, ids: Collection[Id]) -> None:
        """Set up the counts, which remember only the referrers of `ids`."""
        self._target = target
        self._ids = frozenset(ids)
        self._claims = [id_ for id_ in ids if id_.type == CLAIM]
        self._reads = FreshReads(self._count)

    async def of(self, namespace: str) -> Count:
        read = self._reads[namespace]
        if read.latest and time.monotonic() > read.latest.good_until:
            return await read.get(read.latest.good_until)
        return await read.once()

    def outdate(self) -> None:
        """Forget the counts. Call this after deleting what may have been a referrer."""
        self._reads.forget()

    async def _count(self, namespace: str) -> Count:
        count, began = Count(), time.monotonic()
        # Pods come last, so that those of a workload which goes meanwhile are not missed.
        *owners, pods = WORKLOADS
        await gather_limited(owners, lambda workload: self._list(workload, namespace, count))
        await self._list(pods, namespace, count)
        count.forbidden.sort()
        now = time.monotonic()
        count.good_until = now + max(4 * (now - began), _SHORTEST_LIFE)
        return count

    async def _list(self, workload: Workload, namespace: str, count: Count) -> None:
        """Add one kind's referrers to the count. The service lists what the account may not."""
        wanted, own = workload.resource, self._target.client

        async def note_users(client: Client) -> None:
            async for obj in list_referrers(client, wanted, [namespace], page_size=PAGE_SIZE):
                if user := referrer_of(workload, obj):
                    user = user._replace(hidden=client is not own)
                    made = filter(user.makes, self._claims) if user.stems else ()
                    for id_ in (user.uses & self._ids).union(made):
                        count.users.setdefault(id_, []).append(user)

        try:
            try:
                await note_users(own)
            except Forbidden:
                if not own.impersonated or wanted.kind == _DISPENSABLE:
                    raise
                await note_users(own.impersonating(""))
        except Forbidden:
            if wanted.kind != _DISPENSABLE:
                count.forbidden.append(wanted.qualified_name)
        except ApiError as error:
            if not isinstance(error, NotServed) or await self._may_exist(wanted):
                count.failure = count.failure or f"{wanted.qualified_name}: {error}"

    async def _may_exist(self, resource: Resource) -> bool:
        """Tell whether the kind is served, since another cluster may have no workloads at all."""
        return bool(await self._target.mapper.locate(resource.api_version, resource.kind))
