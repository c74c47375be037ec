"""What crdwatch keeps of an APIWatch."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field, ValidationError

from holdfast_common import Section, WatchedResource
from holdfast_common.config import shape
from holdfast_common.config.watched import Feature, unknown_requirements
from holdfast_common.kube.conditions import find_condition
from holdfast_common.kube.objects import Entry, Json, split_api_version


class _Spec(Section):
    watched_resources: dict[str, WatchedResource]
    features: dict[str, Feature] = Field({})


@dataclass(frozen=True)
class ApiWatch:
    """An APIWatch's parsed spec, and its status."""

    watched: Mapping[str, WatchedResource]
    features: Mapping[str, Feature]
    #: What is wrong with the spec, if anything.
    mistake: str
    status: Json

    @property
    def groups(self) -> set[str]:
        """The API groups of all candidates, served or not, except core, which has no CRDs."""
        candidates = (
            version for watched in self.watched.values() for version in watched.candidates
        )
        return {split_api_version(candidate)[0] for candidate in candidates} - {""}


def read_api_watch(obj: Json) -> ApiWatch:
    status = obj.get("status") or {}
    try:
        spec = _Spec.model_validate(obj.get("spec") or {})
    except ValidationError as invalid:
        first = invalid.errors()[0]
        return ApiWatch({}, {}, f"{shape.dotted(first['loc'])}: {first['msg']}", status)
    unknown = unknown_requirements(spec.features, spec.watched_resources)
    mistake = "; ".join(f"feature {name}: {problem}" for name, problem in unknown)
    return ApiWatch(spec.watched_resources, spec.features, mistake, status)


def is_ready(status: Json) -> bool:
    return (find_condition(status, "Ready") or {}).get("status") == "True"


def is_observed(entry: Entry[ApiWatch]) -> bool:
    return entry.fields.status.get("observedGeneration") == entry.generation
