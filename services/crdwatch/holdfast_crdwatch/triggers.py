"""The changes to CRDs and APIServices that may alter what is served."""

from collections.abc import Callable
from typing import NamedTuple

from holdfast_common import Iteration
from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import API_SERVICES, CRDS, CRDS_PER_PAGE, Entry, Json, Key


def _availability(api_service: Json) -> tuple[Json, str | None]:
    """Return the spec and the Available status, since APIServices have no generation."""
    available = find_condition(api_service.get("status") or {}, "Available") or {}
    return api_service.get("spec") or {}, available.get("status")


class _Crd(NamedTuple):
    created: str
    #: A hash of the metadata that users write.
    marks: int


def _read_crd(crd: Json) -> _Crd:
    metadata = crd["metadata"]
    marks = [metadata.get(name) or None for name in ("labels", "annotations", "ownerReferences")]
    return _Crd(metadata["creationTimestamp"], hash(repr(marks)))


def _may_change_discovery(old: Entry[_Crd], new: Entry[_Crd]) -> bool:
    """Tell whether a change to a CRD may alter what is served.

    The watch shows no status, so a write that shows nothing else stands for one to the status. That
    is how a CRD becomes Established, or has its names accepted.
    """
    same_metadata = (old.fields, old.finalizers) == (new.fields, new.finalizers)
    return old.generation != new.generation or same_metadata


class Triggers:
    """The watches of CRDs and APIServices."""

    def __init__(self, iteration: Iteration) -> None:
        self.crds = iteration.watch(
            CRDS,
            _read_crd,
            metadata_only=True,
            page_size=CRDS_PER_PAGE,
        )
        self.api_services = iteration.watch(API_SERVICES, _availability)

    def subscribe(self, on_event: Callable[[str, str], None]) -> None:
        """Call `on_event` with the kind and the API group of each relevant change."""

        def report(kind: str, changed: Entry[object] | None) -> None:
            if changed:  # the name is plural.group or version.group
                on_event(kind, changed.key.name.partition(".")[2])

        def on_crd(old: Entry[_Crd] | None, new: Entry[_Crd] | None) -> None:
            if not (old and new) or _may_change_discovery(old, new):
                report(CRDS.kind, new or old)

        def on_api_service(old: Entry[object] | None, new: Entry[object] | None) -> None:
            if not (old and new and old.fields == new.fields):
                report(API_SERVICES.kind, new or old)

        self.crds.on_change.append(on_crd)
        self.api_services.on_change.append(on_api_service)

    def crd_created(self, name: str) -> str | None:
        crd = self.crds.cache.get(Key("", name))
        return crd.fields.created if crd else None
