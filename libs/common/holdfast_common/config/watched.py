"""`watchedResources` and `features`: the APIs that a service needs or can make use of."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from holdfast_common.config.errors import suggestion
from holdfast_common.config.fields import DNS_LABEL, DNS_NAME, Section, matching

ApiVersion = Annotated[
    str, matching(rf"v1|{DNS_NAME}/{DNS_LABEL}", "an API version such as v1 or example.com/v1")
]
Plural = Annotated[str, matching(DNS_LABEL, "a lower-case plural such as configmaps")]
RequiredField = Annotated[
    str, matching(r"[^.\s\[\]]+(\.[^.\s\[\]]+)+", "a resource's name and a path, joined by dots")
]
_VERSION_FIELDS = {"api_version", "api_versions"}


class WatchedResource(Section):
    resources: Plural | None = None
    """The resource's plural name."""
    api_version: ApiVersion | None = None
    """The one version to use."""
    api_versions: Annotated[list[ApiVersion], Field(min_length=1)] | None = None
    """Several versions in order of preference; the first that is served wins."""
    optional: bool = False
    """Whether the service is healthy without it."""

    @model_validator(mode="after")
    def _one_spelling(self) -> Self:
        if self.api_version and self.api_versions:
            raise ValueError("set apiVersion or apiVersions, not both")
        return self

    @property
    def candidates(self) -> list[str]:
        return [self.api_version] if self.api_version else list(self.api_versions or ())

    @property
    def complete(self) -> bool:
        return bool(self.resources and self.candidates)


def over_defaults(
    given: Mapping[str, WatchedResource], defaults: Mapping[str, WatchedResource]
) -> dict[str, WatchedResource]:
    """Lay the configured entries over a service's own, field by field. Raises ValueError."""
    merged = dict(defaults)
    for name, entry in given.items():
        if name in defaults:
            changed = set(entry.model_fields_set)
            if changed & _VERSION_FIELDS:
                changed |= _VERSION_FIELDS
            entry = defaults[name].model_copy(update={f: getattr(entry, f) for f in changed})
        elif twins := [n for n, known in defaults.items() if same_resource(entry, known)]:
            raise ValueError(f"{name} would not replace the built-in entry, which is {twins[0]}")
        if not entry.complete:
            hint = suggestion(name, defaults) if name not in defaults else ""
            raise ValueError(f"{name} is a new entry, so it needs resources and apiVersion{hint}")
        merged[name] = entry
    return merged


def same_resource(one: WatchedResource, other: WatchedResource) -> bool:
    def groups(entry: WatchedResource) -> set[str]:
        return {candidate.rpartition("/")[0] for candidate in entry.candidates}

    return one.resources == other.resources and bool(groups(one) & groups(other))


class Feature(Section):
    """Something that is active only while certain resources and fields are served."""

    requires: list[str] = Field([])
    """Names in watchedResources."""
    requires_fields: list[RequiredField] = Field([])
    """Each a name in watchedResources and a path, such as routes.spec.rules.filters.cors."""

    @property
    def fields(self) -> list[tuple[str, list[str]]]:
        return [
            (name, path) for name, *path in (field.split(".") for field in self.requires_fields)
        ]

    @property
    def resources(self) -> list[str]:
        return [*self.requires, *(name for name, _ in self.fields)]


def unknown_requirements(
    features: Mapping[str, Feature], watched: Mapping[str, WatchedResource]
) -> Iterator[tuple[str, str]]:
    """Yield each feature that names something outside `watched`, with the complaint."""
    for feature_name, feature in features.items():
        for name in feature.resources:
            if name not in watched:
                yield feature_name, f"{name} is not in watchedResources{suggestion(name, watched)}"
