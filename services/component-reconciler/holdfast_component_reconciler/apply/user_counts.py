"""Asking the API server who uses the objects of a namespace."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from holdfast_common import ApiError
from holdfast_common.concurrency import each_of
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Resource
from holdfast_common.refcount.pod_specs import WORKLOADS, Workload
from holdfast_component_reconciler.api.inventory import CLAIM, Id
from holdfast_component_reconciler.apply.users import User, user_of
from holdfast_component_reconciler.cluster.targets import Target

PAGE_SIZE = 100
_SHORTEST_LIFE = 2.0
#: It runs nothing, and Kubernetes's own roles for tenants do not let them list it.
_DISPENSABLE = "PodTemplate"


@dataclass
class Count:
    users: dict[Id, list[User]] = field(default_factory=dict)
    #: The resources that may not be listed.
    forbidden: list[str] = field(default_factory=list)
    #: What went wrong with any other list.
    failure: str = ""
    good_until: float = math.inf


class Counts:
    """One count of each namespace serves all who ask while it is recent."""

    def __init__(self, target: Target, ids: Collection[Id]) -> None:
        """Only the users of `ids` are remembered."""
        self._target = target
        self._ids = frozenset(ids)
        self._claims = [id_ for id_ in ids if id_.type == CLAIM]
        self._reads: dict[str, FreshRead[Count]] = {}

    async def of(self, namespace: str) -> Count:
        read = self._reads.setdefault(namespace, FreshRead(lambda: self._count(namespace)))
        if read.latest and time.monotonic() > read.latest.good_until:
            return await read.get(read.latest.good_until)
        return await read.get(-math.inf)

    def outdate(self) -> None:
        """Call this after deleting what may have been a user."""
        self._reads.clear()

    async def _count(self, namespace: str) -> Count:
        count, began = Count(), time.monotonic()
        # Pods come last, so that those of a workload which goes meanwhile are not missed.
        *owners, pods = WORKLOADS
        await each_of(owners, lambda each: self._list(each, namespace, count))
        await self._list(pods, namespace, count)
        count.forbidden.sort()
        now = time.monotonic()
        count.good_until = now + max(4 * (now - began), _SHORTEST_LIFE)
        return count

    async def _list(self, workload: Workload, namespace: str, count: Count) -> None:
        """What the Component's account may not list, the service lists in its place."""
        wanted, own = workload.resource, self._target.client

        async def note_users(client: Client) -> None:
            async for obj in client.items(wanted, Selection(namespace, page_size=PAGE_SIZE)):
                if user := user_of(workload, obj):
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
        """Another cluster may be an API server without workloads."""
        return bool(await self._target.mapper.locate(resource.api_version, resource.kind))
