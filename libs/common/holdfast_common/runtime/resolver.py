"""Resolving `watchedResources` against what the API server serves."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from holdfast_common.config.watched import WatchedResource
from holdfast_common.kube.discovery import Discovery, Location, State
from holdfast_common.kube.objects import Resource


@dataclass(frozen=True)
class Resolution:
    watched: Mapping[str, WatchedResource]
    locations: Mapping[str, Location]

    @property
    def resources(self) -> dict[str, Resource]:
        """The served ones, by their names in `watchedResources`."""
        return {name: found.resource for name, found in self.locations.items() if found.resource}

    @property
    def missing(self) -> list[str]:
        """The names of required resources that are not served."""
        return [
            name
            for name, found in self.locations.items()
            if not found.resource and not self.watched[name].optional
        ]

    @property
    def problems(self) -> list[str]:
        missing = self.missing
        return [
            f"required resource {name}: {found.explanation}"
            if name in missing and found.state is not State.FAILED
            else found.explanation
            for name, found in self.locations.items()
            if name in missing or found.state is State.FAILED
        ]

    def differs_from(self, running: "Resolution") -> bool:
        """Whether this later result calls for a reload. A failed look changes nothing."""
        return self.filled_from(running) != running

    def filled_from(self, earlier: "Resolution") -> "Resolution":
        """This result, with the earlier answer wherever discovery failed."""
        locations = {
            name: earlier.locations[name] if found.state is State.FAILED else found
            for name, found in self.locations.items()
        }
        return Resolution(self.watched, locations)


async def resolve(discovery: Discovery, watched: Mapping[str, WatchedResource]) -> Resolution:
    """Each resource on its own, so that one broken group says nothing about the others."""
    found = await asyncio.gather(
        *(discovery.locate(each.resources or "", each.candidates) for each in watched.values())
    )
    return Resolution(watched, dict(zip(watched, found, strict=True)))
