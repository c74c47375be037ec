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
class Census:
    dependencies: dict[Key, tuple[Key, ...]] = field(default_factory=dict)
    dependents: dict[Key, list[Key]] = field(default_factory=dict)
    #: The BlueprintVersions that some status names.
    versions: set[Key] = field(default_factory=set)


def census_of(
    client: Client, resource: Resource, namespace: str | None, summarize: Callable[[Json], Summary]
) -> FreshRead[Census]:
    async def take() -> Census:
        census = Census()
        async for obj in client.items(resource, Selection(namespace, page_size=100)):
            key, summary = key_of(obj), summarize(obj)
            if summary.dependencies:
                census.dependencies[key] = summary.dependencies
            for each in summary.dependencies:
                census.dependents.setdefault(each, []).append(key)
            if version := summary.version:
                census.versions.add(version.key)
        return census

    return FreshRead(take, _GOOD_FOR)
