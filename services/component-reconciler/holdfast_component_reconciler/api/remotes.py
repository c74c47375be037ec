"""The sources that Holdfast fetches by itself: git, Helm repositories and OCI registries."""

import re
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from holdfast_common.config.durations import parse_duration
from holdfast_common.pushes import repository_in
from holdfast_component_reconciler.errors import ComponentError

_SHORTEST_INTERVAL = 1.0
_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^/]*)")


class Part(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    """A part of a Component's spec."""


class LocalReference(Part, frozen=True):
    """A reference to a Secret in the Component's own namespace."""

    name: str


class Verification(Part, frozen=True):
    """The Secret with the public keys, one of which must have signed an artifact."""

    secret_ref: LocalReference


class GitSpec(Part, frozen=True):
    """`spec.sourceRef.git`: a branch, tag or commit of a git repository."""

    FIELD: ClassVar = "git"
    CHOICES: ClassVar = ("branch", "tag", "semver", "commit")
    DEFAULT_INTERVAL: ClassVar = "1m"

    url: str
    branch: str = ""
    tag: str = ""
    semver: str = ""
    commit: str = ""
    secret_ref: LocalReference | None = None
    interval: str = ""
    submodules: bool = False


class HelmSpec(Part, frozen=True):
    """`spec.sourceRef.helm`: a chart in a Helm repository."""

    FIELD: ClassVar = "helm"
    CHOICES: ClassVar = ()
    DEFAULT_INTERVAL: ClassVar = "5m"

    repository: str
    chart: str
    version: str = ""
    secret_ref: LocalReference | None = None
    interval: str = ""
    insecure: bool = False
    verify: Verification | None = None
    #: The chart's digest, in place of the one that the index gives.
    digest: str = ""
    #: Send the credentials to whichever server the index names for the chart.
    pass_credentials: bool = False

    @property
    def url(self) -> str:
        return self.repository


class OciSpec(Part, frozen=True):
    """`spec.sourceRef.oci`: an artifact in a registry."""

    FIELD: ClassVar = "oci"
    CHOICES: ClassVar = ("tag", "semver", "digest")
    DEFAULT_INTERVAL: ClassVar = "5m"

    url: str
    tag: str = ""
    semver: str = ""
    digest: str = ""
    secret_ref: LocalReference | None = None
    interval: str = ""
    insecure: bool = False
    verify: Verification | None = None


PolledSpec = GitSpec | HelmSpec | OciSpec


@dataclass(frozen=True, slots=True)
class PolledReference:
    """A source that Holdfast polls by itself. Two are equal if they offer the same artifact."""

    # The spec, without its interval.
    spec: PolledSpec
    # The namespace of its Secrets, or empty if it has none.
    namespace: str
    interval: float = field(compare=False)

    @property
    def repository(self) -> str:
        """What a push calls it, or "" for a Helm repository with an index."""
        return repository_in(self.spec.FIELD, self.spec.url, getattr(self.spec, "chart", ""))

    @classmethod
    def of(cls, spec: PolledSpec, namespace: str, place: str = "") -> "PolledReference":
        place = place or f"spec.sourceRef.{spec.FIELD}"
        if len(chosen := [choice for choice in spec.CHOICES if getattr(spec, choice)]) > 1:
            raise ComponentError(f"{place} has {' and '.join(chosen)}; give only one of them")
        try:
            interval = parse_duration(spec.interval or spec.DEFAULT_INTERVAL)
        except ValueError as error:
            raise ComponentError(f"{place}.interval: {error}") from None
        if interval < _SHORTEST_INTERVAL:
            raise ComponentError(f"{place}.interval must be at least 1s")
        own = namespace if secret_names_of(spec) else ""
        return cls(msgspec.structs.replace(spec, interval=""), own, interval)


def secret_names_of(spec: PolledSpec) -> set[str]:
    verify: Verification | None = getattr(spec, "verify", None)
    return {
        reference.name for reference in (spec.secret_ref, verify and verify.secret_ref) if reference
    }


def host_of(url: str) -> str:
    """Return a URL's host with its port. It is only for use as a label, so nothing is checked."""
    return found[1] if (found := _HOST.match(url)) else ""
