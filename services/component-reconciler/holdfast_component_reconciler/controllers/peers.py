"""What one Component needs to know of the others, to adopt, hand over or keep an object."""

import asyncio
import contextlib
import math
import posixpath
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from holdfast_common import Key
from holdfast_common.concurrency import gather_limited
from holdfast_common.fresh import FreshRead, FreshReads
from holdfast_common.kube.cache import Cache
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Entry, Json
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.inventory import COMPONENT, SECRET, Id, Inventory, Owner
from holdfast_component_reconciler.api.names import ROLLBACK_TO
from holdfast_component_reconciler.api.remotes import HelmSpec, PolledReference
from holdfast_component_reconciler.api.spec import Component, SourceReference, read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.controllers.summary import Summary
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.objects.context import Heirs, Nested, Receivers
from holdfast_component_reconciler.plan.order import ACCOUNT
from holdfast_component_reconciler.revisions.foresight import Foreseen, Foresight
from holdfast_component_reconciler.revisions.store import InventoryLost
from holdfast_component_reconciler.takeover.released_status import read_status

_TIME_TO_MEND = timedelta(hours=1)


def _has_worked_lately(component: Component) -> bool:
    """Tell whether it follows its source, and is new or was Ready within the last hour."""
    status, now = read_status(component.raw), datetime.now(UTC)
    since = status.last_applied_at or component.raw["metadata"].get("creationTimestamp")
    grace = _TIME_TO_MEND
    with contextlib.suppress(ComponentError):  # that time is renewed only once in each interval
        grace += timedelta(seconds=component.timing.requeue if status.last_applied_at else 0)
    is_recent = not since or now - datetime.fromisoformat(since) < grace
    return ROLLBACK_TO not in component.annotations and (status.state == "Ready" or is_recent)


def _normal(path: str) -> str:
    return posixpath.normpath(f"./{path}")


def repository_of(source: SourceReference | None) -> Hashable:
    """Name the repository, whatever ref is followed. None for a chart, in which nothing moves."""
    if not isinstance(source, PolledReference):
        return source
    if isinstance(spec := source.spec, HelmSpec):
        return None
    return spec.url.rstrip("/").removesuffix(".git")


class Directory:
    """Finds cached Components by how they matter to others."""

    def __init__(self, components: Cache[Summary], default_account: str) -> None:
        def needs(entry: Entry[Summary]) -> Iterator[Id]:
            namespace, summary = entry.key.namespace, entry.fields
            if summary.kube_config:
                yield Id(*SECRET, namespace, summary.kube_config)
            elif account := summary.account or default_account:
                yield Id(*ACCOUNT, namespace, account)

        self.components = components
        self.asking = components.add_index(lambda entry: [True] if entry.fields.wanted else [])
        self.needing = components.add_index(lambda entry: list(needs(entry)))
        self.following = components.add_index(lambda entry: [repository_of(entry.fields.source)])


class ComponentPeers:
    """The `Peers` of one Component, for one reconcile."""

    def __init__(
        self,
        component: Component,
        directory: Callable[[], Awaitable[Directory]],
        foresight: Foresight,
        status: Callable[[], Status] | None = None,
    ) -> None:
        """Set up the lookups. `status` gives a reconcile's working status; a preview has none."""
        self._status = status
        self._component = component
        self._directory = directory
        self._foresight = foresight
        self._resolver = foresight.loader.resolver
        self._receivers = FreshRead(self._find_receivers)
        self._heirs = FreshReads(self._find_heirs)
        self._lock = asyncio.Lock()
        self._found = FreshReads(self._read)
        self._offers: dict[SourceReference, ResolvedArtifact | None] = {}

    async def find(self, key: Key) -> tuple[Json, Inventory] | None:
        return await self._found[key].once()

    async def _read(self, key: Key) -> tuple[Json, Inventory] | None:
        obj = await self._resolver.read("components", key)
        try:
            return (obj, await self._foresight.loader.store.load_inventory(obj)) if obj else None
        except InventoryLost as error:
            raise ComponentError(f"Component {key} may still have it: {error}") from None

    async def receivers(self) -> Receivers:
        return await self._receivers.once()

    async def users(self, id_: Id) -> list[Key]:
        if id_.type not in (SECRET, ACCOUNT):
            return []
        return [entry.key for entry in (await self._directory()).needing.find(id_)]

    async def heirs(self, nested: Nested) -> Heirs:
        return await self._heirs[nested].once()

    async def is_dropping(self, key: Key, id_: Id) -> bool:
        if not (found := await self.find(key)) or not (other := self._as_sibling(found[0])):
            return False
        spec = other.spec
        held = ROLLBACK_TO in other.annotations or read_status(other.raw).rollback
        halted = spec.suspend or spec.digest or spec.revision or held
        if halted or spec.approval_policy != "Automatic" or not self._has_other_path(spec.path):
            return False
        foreseen = await self._foresee(other)
        return bool(foreseen and id_ not in foreseen.ids)

    async def _find_receivers(self) -> Receivers:
        asking = (
            entry for entry in (await self._directory()).asking.find(True) if not entry.terminating
        )
        return {uid: entry.key for entry in asking for uid in entry.fields.wanted}

    async def _find_heirs(self, nested: Nested) -> Heirs:
        heirs, own = Heirs({}, []), self._component
        if not (repository := self._repository()):
            return heirs
        directory = await self._directory()
        candidates = [
            entry
            for entry in directory.following.find(repository)
            if self._has_other_path(entry.fields.path) and not entry.terminating
            if self._may_see(entry.key) and entry.key not in nested.written
        ]
        written = sorted(filter(self._may_see, nested.written))
        # The same commit may add the Component that gets an object, or give it another path.
        seen = {
            (own.key, _normal(own.spec.path)),
            *((entry.key, _normal(entry.fields.path)) for entry in candidates),
        }

        async def look(other: Component) -> None:
            if not (foreseen := await self._foresee(other)):
                if await self._is_worth_waiting_for(other, nested):
                    heirs.possible.append(other.key)
                return
            if self._has_same_cluster(other):
                heirs.known.update(dict.fromkeys(foreseen.ids, other.key))
            for child in self._children(other, foreseen.children):
                is_gone = child.key == own.key and "deletionTimestamp" in own.raw["metadata"]
                if (folder := (child.key, _normal(child.spec.path))) not in seen and not is_gone:
                    seen.add(folder)
                    await look(child)

        async def read_and_look(key: Key) -> None:
            obj = await self._resolver.read("components", key)
            if obj and (other := self._as_sibling(obj)):
                await look(other)

        async def look_if_behind(entry: Entry[Summary]) -> None:
            source, summary = entry.fields.source, entry.fields
            offer = self._offers.get(source) if source else None
            if not (offer and summary.ready and offer.artifact.same_as(summary.artifact)):
                await read_and_look(entry.key)

        if candidates and self._is_outdated(await self._offer(self._component)):
            await look(self._component)  # a later commit may have taken a move back
        await gather_limited(candidates, look_if_behind)
        with contextlib.suppress(Forbidden):  # it is beyond the namespace that the service has
            await gather_limited(written, read_and_look)
        return heirs

    async def _is_worth_waiting_for(self, other: Component, nested: Nested) -> bool:
        """Tell whether a Component that cannot be rendered now holds up a prune.

        One that has long been broken does not, or nothing in its repository would be pruned again.
        """
        own = self._component
        if not self._status or other.key == own.key or not self._has_same_cluster(other):
            return False
        is_due = _has_worked_lately(other) or not await self._offer(own)
        return is_due and not await self._is_leaving(other, nested)

    async def _is_leaving(self, other: Component, nested: Nested) -> bool:
        """Tell whether it is nested in a Component that goes, or that no longer has it."""
        seen = {other.key}
        while (owner := Owner.named_by(other.raw)) and owner.key not in seen:
            if owner.key == self._component.key:
                return other.key not in nested.keys
            seen.add(owner.key)
            if not (found := await self.find(owner.key)):
                return False
            if "deletionTimestamp" in found[0]["metadata"]:
                return True
            if not (parent := self._as_sibling(found[0])):
                return not ((item := found[1].get(Id(*COMPONENT, *other.key))) and item.digest)
            foreseen = await self._foresee(parent)
            if foreseen and Id(*COMPONENT, *other.key) not in foreseen.ids:
                return True
            other = parent
        return False

    def _is_outdated(self, offer: ResolvedArtifact | None) -> bool:
        """Tell whether the Component prunes for an older artifact than its source now offers."""
        if not offer or not self._status or "deletionTimestamp" in self._component.raw["metadata"]:
            return False
        status = self._status()
        return not status.rollback and not offer.artifact.same_as(status.artifact)

    def _children(self, parent: Component, manifests: Sequence[Json]) -> Iterator[Component]:
        """Yield the nested Components that follow the same repository.

        A child that does not exist yet is rendered with no more rights than its parent has.
        """
        for child in filter(None, map(self._as_sibling, manifests)):
            if not (account := parent.spec.service_account_name) and self._resolver.cross_namespace:
                yield child
            elif child.key.namespace == parent.key.namespace:
                spec = msgspec.structs.replace(child.spec, service_account_name=account)
                yield replace(child, spec=spec)

    async def _foresee(self, other: Component) -> Foreseen | None:
        offer = await self._offer(other)
        return await self._foresight.of(other, offer) if offer else None

    async def _offer(self, other: Component) -> ResolvedArtifact | None:
        """Ask what another Component's source offers, once for each source.

        Sources that differ in their credentials share no poll, so that one's may be older.
        """
        async with self._lock:
            if (source := other.source) not in self._offers:
                shared = source == self._component.source
                not_before = -math.inf if shared else asyncio.get_running_loop().time()
                self._offers[source] = await self._foresight.offer(other, not_before)
            return self._offers[source]

    def _as_sibling(self, obj: Json) -> Component | None:
        """Read the Component if it follows the same repository, and otherwise return None."""
        try:
            other = read_component(obj)
            repository = repository_of(other.source)
        except ComponentError:
            return None
        same = repository and repository == self._repository()
        return other if same and self._may_see(other.key) else None

    def _repository(self) -> Hashable:
        try:
            return repository_of(self._component.source)
        except ComponentError:  # a broken spec must not hold up a deletion
            return None

    def _may_see(self, key: Key) -> bool:
        """Tell whether a Component may be a peer. A tenant must not delay another's prune."""
        return self._resolver.cross_namespace or key.namespace == self._component.key.namespace

    def _has_other_path(self, path: str) -> bool:
        """Tell whether the path differs from ours.

        Components of one folder are copies of each other, and there may be thousands.
        """
        return _normal(path) != _normal(self._component.spec.path)

    def _has_same_cluster(self, other: Component) -> bool:
        own, theirs = self._component.spec.kube_config, other.spec.kube_config
        return own == theirs and (not own or other.key.namespace == self._component.key.namespace)
