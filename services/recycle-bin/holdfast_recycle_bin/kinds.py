"""The kinds whose deletions are recorded, followed as CRDs and aggregated APIs come and go."""

from collections.abc import Callable
from typing import NamedTuple

import structlog

from holdfast_common import Debouncer, Iteration, KubeError
from holdfast_common.kube.crds import served_resource
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.objects import (
    API_SERVICES,
    CRDS,
    CRDS_PER_PAGE,
    NAMESPACES,
    Entry,
    Json,
    Resource,
)
from holdfast_common.runtime.loop import RETRY_PERIOD
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.noise import is_watched

log = structlog.get_logger()

_NEEDED_VERBS = {"list", "watch", "create", "delete"}


class Kind(NamedTuple):
    """A resource to watch."""

    resource: Resource
    #: Another server stores it, so its resourceVersions are not comparable with the rest.
    aggregated: bool = False


def _is_aggregated(api_service: Json) -> tuple[bool, object]:
    """Return whether it names a server, and its conditions, whose changes prompt a new look."""
    conditions = (api_service.get("status") or {}).get("conditions") or ()
    return bool(api_service["spec"].get("service")), [entry["status"] for entry in conditions]


class Kinds:
    """Knows the kinds to record. Custom ones come from their CRDs, since discovery lags."""

    def __init__(self, iteration: Iteration, config: RecycleBinConfiguration) -> None:
        self.on_change: list[Callable[[], None]] = []
        #: Whether discovery has answered once.
        self.known = False
        self._client, self._config = iteration.client, config
        self._discovered: dict[str, Kind] = {}
        self._look_again = Debouncer(quiet=0.5, limit=2.0)
        self.crds = iteration.watch(CRDS, served_resource, page_size=CRDS_PER_PAGE)
        self._api_services = iteration.watch(API_SERVICES, _is_aggregated)
        self.crds.on_key.append(self._announce)
        self._api_services.on_change.append(self._on_api_service)

    def current(self) -> dict[str, Kind]:
        """Return the kinds by their qualified names."""
        custom = {crd.key.name: Kind(crd.fields) for crd in self.crds.cache if crd.fields}
        return {
            name: kind
            for name, kind in (self._discovered | custom).items()
            if is_watched(kind.resource, self._config.ignore)
            if kind.resource.namespaced or not self._config.namespace or name == NAMESPACES.plural
        }

    async def run(self) -> None:
        await self.crds.synced.wait()
        await self._api_services.synced.wait()
        while True:
            pause = 10 * self._config.client.discovery_period
            try:
                await self._discover()
            except KubeError as error:
                log.warning("cannot tell which kinds are served", error=str(error))
                pause = RETRY_PERIOD
            await self._look_again.wait(pause)

    async def _discover(self) -> None:
        """Find the built-in and aggregated kinds. Raises KubeError if some cannot be told."""
        custom = {crd.key.name for crd in self.crds.cache}
        served, failures = await Discovery(self._client).everything()
        custom |= {crd.key.name for crd in self.crds.cache}
        services = self._api_services.cache
        elsewhere = {entry.key.name.partition(".")[2] for entry in services if entry.fields[0]}
        found = {
            resource.qualified_name: Kind(resource, resource.group in elsewhere)
            for resource in reversed(served)  # the preferred version comes first
            if set(resource.verbs) >= _NEEDED_VERBS and resource.qualified_name not in custom
        }
        self._discovered = (self._discovered if failures else {}) | found
        self.known = True
        self._announce()
        # An aggregated server that is down is looked at again when its APIService changes.
        if own := [text for text in failures if not any(f" {g}/" in text for g in elsewhere)]:
            raise KubeError(own[0])

    def _on_api_service(self, *sides: Entry[tuple[bool, object]] | None) -> None:
        if any(side and side.fields[0] for side in sides):
            self._look_again.signal()

    def _announce(self, *_: object) -> None:
        for listener in self.on_change:
            listener()
