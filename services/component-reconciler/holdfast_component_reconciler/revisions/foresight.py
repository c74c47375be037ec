"""Telling what another Component is going to deploy, by rendering it without storing anything."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cachetools

from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import COMPONENT, Id, id_of
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.cluster.targets import Clusters
from holdfast_component_reconciler.errors import ComponentError, Retriable, Unfetchable
from holdfast_component_reconciler.inputs.references import read_references
from holdfast_component_reconciler.revisions.loader import RevisionLoader
from holdfast_component_reconciler.status import lifecycle
from holdfast_component_reconciler.takeover.released_status import read_status

_REMEMBERED = 200_000
_LIFE = 600.0


class Foreseen(NamedTuple):
    """The objects that another Component is going to deploy."""

    #: Each with and without its namespace, since a render does not know which kinds have one.
    ids: frozenset[Id]
    #: The manifests of the Components among them.
    children: tuple[Json, ...]


def _new_memory() -> cachetools.TTLCache[Hashable, Foreseen | None]:
    return cachetools.TTLCache(
        _REMEMBERED, _LIFE, getsizeof=lambda foreseen: 1 + len(foreseen.ids if foreseen else ())
    )


@dataclass(frozen=True)
class Foresight:
    """Renders other Components ahead of their reconciles, and remembers the result for a while."""

    #: Its store must be one of its own, since a render is left there as a proposal.
    loader: RevisionLoader
    clusters: Callable[[Component], Clusters]
    #: Many Components that prune after one commit ask about the same others.
    _memory: cachetools.TTLCache[Hashable, Foreseen | None] = field(default_factory=_new_memory)

    async def offer(
        self, component: Component, not_before: float = -math.inf
    ) -> ResolvedArtifact | None:
        """Return what a Component's source offers now, or None if that cannot be told."""
        resolver = self.loader.resolver
        try:
            return await resolver.sources.open(
                component.source, resolver.read, not_before
            ).resolve()
        except (ComponentError, Retriable, Forbidden):
            return None

    async def of(self, component: Component, offer: ResolvedArtifact) -> Foreseen | None:
        """Render what a Component will deploy. Returns None if that fails."""
        resolver = self.loader.resolver
        try:
            references = await read_references(component, resolver.read, resolver.sources.workers)
        except (ComponentError, Retriable, Forbidden):
            return None
        inputs = Inputs(references, offer)
        if (key := (component.key, component.uid, inputs.digest)) in self._memory:
            return self._memory[key]
        try:
            foreseen = await self._render(component, inputs)
        except Unfetchable:  # it may pass at any moment, so it is not remembered
            return None
        except (ComponentError, Retriable, Forbidden):
            foreseen = None
        finally:
            self.loader.store.forget(component.key)
        if not foreseen or len(foreseen.ids) < _REMEMBERED:
            self._memory[key] = foreseen
        return foreseen

    async def _render(self, component: Component, inputs: Inputs) -> Foreseen:
        status = read_status(component.raw).changed(last_processing_digest="")
        status = lifecycle.attempt(status.changed(processing_digest=inputs.digest), inputs.artifact)
        inventory = await self.loader.store.load_inventory(component.raw)
        loader = replace(self.loader, takes_over=False, rebuilds=False)
        revision = await loader.revise(
            component, inputs, status, inventory, self.clusters(component)
        )
        content, ids, children = revision.content, set[Id](), []
        for body in (rendered.body for rendered in content.objects):
            id_ = id_of(body, content.namespace)
            ids.update((id_, id_._replace(namespace="")))
            if id_.type == COMPONENT:
                children.append({**body, "metadata": {**body["metadata"], **id_.key._asdict()}})
        return Foreseen(frozenset(ids), tuple(children))
