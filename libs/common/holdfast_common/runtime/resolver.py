"""Resolving `watchedResources` and `features` against what the API server serves."""

import asyncio
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from holdfast_common.config.watched import Feature, WatchedResource
from holdfast_common.kube.discovery import Discovery, Location, State
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.objects import Resource
from holdfast_common.kube.openapi import has_field


@dataclass(frozen=True)
class Resolution:
    """Where each watched resource is served, and which features are active."""

    watched: Mapping[str, WatchedResource]
    locations: Mapping[str, Location]
    #: Whether each is active; None where that could not be told.
    features: Mapping[str, bool | None] = field(default_factory=dict)
    schema_failures: Sequence[str] = field(default=(), compare=False)
    #: See `ControllerManagerConfiguration.awaited`.
    awaited: frozenset[str] = frozenset()

    @property
    def idle(self) -> bool:
        """Whether none of the awaited resources is installed."""
        states = {self.locations[name].state for name in self.awaited}
        return states == {State.ABSENT}

    @functools.cached_property
    def resources(self) -> dict[str, Resource]:
        """The served resources, by their names in `watchedResources`."""
        return {name: found.resource for name, found in self.locations.items() if found.resource}

    @property
    def active_features(self) -> list[str]:
        return sorted(name for name, active in self.features.items() if active)

    @property
    def missing(self) -> list[str]:
        """The names of required resources that are not served."""
        return [
            name
            for name, found in self.locations.items()
            if not found.resource and not self.watched[name].optional
            if not (name in self.awaited and self.idle)
        ]

    @property
    def failures(self) -> list[str]:
        """The questions that got no clear answer."""
        failed = (
            location for location in self.locations.values() if location.state is State.FAILED
        )
        return [*(location.explanation for location in failed), *self.schema_failures]

    @property
    def problems(self) -> list[str]:
        return [
            f"required resource {name}: {self.locations[name].explanation}"
            for name in self.missing
            if self.locations[name].state is not State.FAILED
        ] + self.failures

    def differs_from(self, running: "Resolution") -> bool:
        """Tell whether this later result calls for a reload. A failed look changes nothing."""
        return self.filled_from(running) != running

    def filled_from(self, earlier: "Resolution") -> "Resolution":
        """Return this result, with the earlier answer wherever this one has none."""
        return dataclasses.replace(
            self,
            locations={
                name: earlier.locations[name] if found.state is State.FAILED else found
                for name, found in self.locations.items()
            },
            features={
                name: earlier.features[name] if active is None else active
                for name, active in self.features.items()
            },
        )


async def resolve(
    discovery: Discovery,
    watched: Mapping[str, WatchedResource],
    features: Mapping[str, Feature] | None = None,
    awaited: frozenset[str] = frozenset(),
) -> Resolution:
    """Locate the watched resources, and work out which features are active.

    Each resource is looked up on its own, so that one broken group says nothing about the others.
    """
    found = await asyncio.gather(
        *(discovery.locate(entry.resources or "", entry.candidates) for entry in watched.values())
    )
    locations = dict(zip(watched, found, strict=True))
    active: dict[str, bool | None] = {}
    failures = []
    for name, feature in (features or {}).items():
        try:
            active[name] = await _is_active(discovery, feature, locations)
        except KubeError as error:
            active[name] = None
            failures.append(f"feature {name}: {error}")
    return Resolution(watched, locations, active, failures, awaited)


async def _is_active(
    discovery: Discovery, feature: Feature, locations: Mapping[str, Location]
) -> bool | None:
    states = {locations[name].state for name in feature.resources}
    if states - {State.SERVED, State.FAILED}:
        return False
    if State.FAILED in states:
        return None
    for name, path in feature.fields:
        resource = locations[name].resource
        if not (resource and await has_field(discovery, resource, path)):
            return False
    return True
