"""A ComponentSet's spec and status, read into types."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from holdfast_common import Key
from holdfast_common.config.durations import parse_duration
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.api.history import Action, Failure, StatusPart
from holdfast_component_reconciler.api.remotes import Part
from holdfast_component_reconciler.api.spec import unknown_fields
from holdfast_component_reconciler.api.status import Condition
from holdfast_component_reconciler.errors import ComponentError

#: YAML reads an unquoted whole number as one. It stands for its digits.
Text = str | int
HALTED = "Halted"


class Folders(Part, frozen=True):
    """The generator `folders`."""

    glob: str
    exclude: tuple[str, ...] = ()


class Clusters(Part, frozen=True):
    """The generator `clusters`."""

    selector: Json


class Generator(Part, frozen=True):
    """An entry of `spec.generators`, in which exactly one field must be set."""

    entries: tuple[dict[str, Text], ...] | None = msgspec.field(name="list", default=None)
    folders: Folders | None = None
    clusters: Clusters | None = None


class TemplateMetadata(Part, frozen=True):
    """`spec.template.metadata`."""

    name: str
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class Template(Part, frozen=True):
    """`spec.template`: a Component with variables in its strings."""

    metadata: TemplateMetadata
    spec: Json


class Wave(Part, frozen=True):
    """An entry of `spec.waves`."""

    #: For each variable, the value that it must have, or a list of values.
    match: dict[str, Text | tuple[Text, ...]] = msgspec.field(default_factory=dict)
    #: 0 for no limit.
    max_parallel: int = 0
    soak: str = ""

    @property
    def soak_seconds(self) -> float:
        return parse_duration(self.soak or "0")

    def takes(self, variables: dict[str, str]) -> bool:
        return all(
            variables.get(name) in {*map(str, wanted if isinstance(wanted, tuple) else [wanted])}
            for name, wanted in self.match.items()
        )


class SetSpec(Part, frozen=True):
    """A ComponentSet's spec, with its defaults."""

    generators: tuple[Generator, ...]
    template: Template
    waves: tuple[Wave, ...] = ()
    failure_policy: Literal["Halt", "RollBack"] = "Halt"
    suspend: bool = False


@dataclass(frozen=True)
class ComponentSet:
    """A ComponentSet as it was read, with its parsed spec."""

    raw: Json
    key: Key
    spec: SetSpec

    @property
    def waves(self) -> tuple[Wave, ...]:
        """The waves of the spec, and a last one for the members that match none of them."""
        return *self.spec.waves, Wave()


def read_set(obj: Json) -> ComponentSet:
    try:
        spec = msgspec.convert(obj.get("spec") or {}, SetSpec)
    except msgspec.ValidationError as error:
        raise ComponentError(f"spec is not valid: {str(error).replace('`$', '`spec')}") from None
    if unknown := next(unknown_fields(obj["spec"], spec, "spec"), None):
        raise ComponentError(f"{unknown} is not a field that Holdfast supports")
    if not spec.generators:
        raise ComponentError("spec.generators is empty")
    for at, generator in enumerate(spec.generators):
        if sum(field is not None for field in msgspec.structs.astuple(generator)) != 1:
            raise ComponentError(f"spec.generators[{at}] must have one of list, folders, clusters")
    for at, wave in enumerate(spec.waves):
        try:
            if min(wave.soak_seconds, wave.max_parallel) < 0:
                raise ValueError("neither soak nor maxParallel may be negative")
            if not wave.match and at < len(spec.waves) - 1:
                raise ValueError(
                    "without match it takes every member, and leaves the later waves none"
                )
        except ValueError as error:
            raise ComponentError(f"spec.waves[{at}]: {error}") from None
    return ComponentSet(obj, key_of(obj), spec)


class Record(StatusPart, frozen=True):
    """An entry of `status.history`: a revision that members have or may get, and how far it is."""

    revision: int
    #: The digest of its stored content.
    digest: str
    source_revision: str = ""
    started_at: str = ""
    #: How many waves it has passed.
    passed: int = 0
    #: It has reached every member, so no later failure rolls it back.
    complete: bool = False
    #: Why it was rolled back. No member gets it any more.
    failure: str = ""

    def __str__(self) -> str:
        return f"revision {self.revision} ({self.source_revision})"


class WaveStatus(StatusPart, frozen=True):
    """An entry of `status.waves`."""

    members: int
    #: How many of them have the latest revision, and how many of those are Ready.
    updated: int
    ready: int


class SetStatus(StatusPart, frozen=True):
    """A ComponentSet's status. Its size does not grow with the members."""

    observed_generation: int = -1
    state: str = ""
    conditions: tuple[Condition, ...] = ()
    revision: int = 0
    source_revision: str = ""
    #: These three are always written, so that `kubectl get` shows a 0.
    members: int | None = None
    ready: int | None = None
    updated: int | None = None
    #: The wave that the rollout is at, counted from 1. It is 0 when there is no rollout.
    wave: int = 0
    waves: tuple[WaveStatus, ...] = ()
    #: The first few members that keep the rollout from going on, those that have failed first.
    waiting_for: tuple[str, ...] = ()
    removals: tuple[str, ...] = ()
    #: Newest first.
    history: tuple[Record, ...] = ()
    #: The digest of what the waves matched when `Record.passed` was counted.
    waves_digest: str = ""
    last_handled_reconcile_at: str = ""
    last_failure: Failure | None = None
    #: Those of its sources, as `host/path`, so that notifier knows which pushes are for it.
    repositories: tuple[str, ...] = ()
    #: Who has done what, and the digests of the `acted-by` annotations that were seen.
    actions: tuple[Action, ...] = ()
    acted_by_digest: str = ""

    @property
    def condition(self) -> Condition:
        """The Ready condition, with empty fields if there is none."""
        return next((found for found in self.conditions if found.type == "Ready"), Condition())


def read_set_status(obj: Json) -> SetStatus:
    """Parse a status. One that does not fit the schema counts as lost."""
    try:
        return msgspec.convert(obj.get("status") or {}, SetStatus)
    except msgspec.ValidationError:
        return SetStatus()
