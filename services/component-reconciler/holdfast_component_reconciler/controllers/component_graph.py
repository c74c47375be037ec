"""A live list of all Components, for decisions that the cache is not enough for."""

from collections.abc import Callable
from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_common.fresh import FreshRead
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_component_reconciler.controllers.summary import Summary

_GOOD_FOR = 10.0


@dataclass(frozen=True)
class ComponentGraph:
    """Which Components depend on which, and the BlueprintVersions that they use."""

    dependencies: dict[Key, tuple[Key, ...]] = field(default_factory=dict)
    dependents: dict[Key, list[Key]] = field(default_factory=dict)
    #: The BlueprintVersions that some status names.
    versions: set[Key] = field(default_factory=set)


def live_graph(
    client: Client, resource: Resource, namespace: str | None, summarize: Callable[[Json], Summary]
) -> FreshRead[ComponentGraph]:
    async def take() -> ComponentGraph:
        graph = ComponentGraph()
        async for obj in client.items(resource, Selection(namespace, page_size=100)):
            key, summary = key_of(obj), summarize(obj)
            if summary.dependencies:
                graph.dependencies[key] = summary.dependencies
            for dependency in summary.dependencies:
                graph.dependents.setdefault(dependency, []).append(key)
            if version := summary.version:
                graph.versions.add(version.key)
        return graph

    return FreshRead(take, _GOOD_FOR)
