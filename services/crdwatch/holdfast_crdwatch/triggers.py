"""The changes to CRDs and APIServices that may alter what is served."""

from collections.abc import Callable

from holdfast_common import Iteration
from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import API_SERVICES, CRDS, Entry, Json, Key

# A CRD's metadata can hold a copy of its whole schema, in last-applied-configuration.
_CRDS_PER_PAGE = 20


def _availability(api_service: Json) -> tuple[Json, str | None]:
    """APIServices have no generation."""
    available = find_condition(api_service.get("status") or {}, "Available") or {}
    return api_service.get("spec") or {}, available.get("status")


class Triggers:
    def __init__(self, iteration: Iteration) -> None:
        self.crds = iteration.watch(
            CRDS,
            lambda crd: str(crd["metadata"]["creationTimestamp"]),
            metadata_only=True,
            page_size=_CRDS_PER_PAGE,
        )
        self.api_services = iteration.watch(API_SERVICES, _availability)

    def subscribe(self, on_event: Callable[[str, str], None]) -> None:
        """`on_event` gets the changed object's kind and its API group."""

        def report(kind: str, changed: Entry[object] | None) -> None:
            if changed:  # the name is plural.group or version.group
                on_event(kind, changed.key.name.partition(".")[2])

        def on_crd(old: Entry[str] | None, new: Entry[str] | None) -> None:
            if not (old and new and old.generation == new.generation):
                report(CRDS.kind, new or old)

        def on_api_service(old: Entry[object] | None, new: Entry[object] | None) -> None:
            if not (old and new and old.fields == new.fields):
                report(API_SERVICES.kind, new or old)

        self.crds.on_change.append(on_crd)
        self.api_services.on_change.append(on_api_service)

    def crd_created(self, name: str) -> str | None:
        crd = self.crds.cache.get(Key("", name))
        return crd.fields if crd else None
