"""A deployed Component, read into types."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from holdfast_common import Key
from holdfast_common.config.durations import parse_duration
from holdfast_common.kube.objects import LAST_APPLIED, Json
from holdfast_component_reconciler.api.names import RENDER_LIKE, TAKEN_OVER
from holdfast_component_reconciler.api.remotes import (
    GitSpec,
    HelmSpec,
    OciSpec,
    Part,
    PolledReference,
    PolledSpec,
    secret_names_of,
)
from holdfast_component_reconciler.errors import ComponentError

DEFAULT_HISTORY_LIMIT = 5
_OTHERS_WAYS = LIKE_FLUX, LIKE_ARGOCD, LIKE_ARGOCD_RECURSIVE = "flux", "argocd", "argocd-recursive"
_DEFAULT_REQUEUE = 600.0
_DEFAULT_REAPPLY = 3600.0


class Reference(Part, frozen=True):
    """A reference to an object, by default in the Component's own namespace."""

    name: str
    namespace: str = ""

    def seen_from(self, owner: Key) -> Key:
        return Key(self.namespace or owner.namespace, self.name)


class SecretReference(Part, frozen=True):
    """A reference to a Secret in the Component's namespace, or to one of its keys."""

    name: str
    key: str = ""


class ValuesReference(SecretReference, frozen=True):
    """An entry of `spec.valuesFrom`."""

    kind: Literal["Secret", "ConfigMap"] = "Secret"
    target_path: str = ""
    optional: bool = False


class VariablesReference(SecretReference, frozen=True):
    """An entry of `spec.postBuild.substituteFrom`."""

    kind: Literal["Secret", "ConfigMap"] = "Secret"
    optional: bool = False


class ValuesFile(Part, frozen=True):
    """An entry of `spec.valuesFiles`: a file of the source, or of another git repository."""

    path: str
    optional: bool = False
    git: GitSpec | None = None


class Kustomize(Part, frozen=True):
    """`spec.kustomize`: an overlay over the render."""

    namespace: str = ""
    components: tuple[str, ...] = ()
    name_prefix: str = ""
    name_suffix: str = ""
    patches: tuple[Json, ...] = ()
    images: tuple[Json, ...] = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def needs_build(self) -> bool:
        return msgspec.structs.replace(self, labels={}, annotations={}) != Kustomize()


class HttpRepository(Part, frozen=True):
    """`spec.sourceRef.httpRepository`: a tarball at a URL."""

    url: str = ""
    digest_header: str = ""
    revision_header: str = ""


class SourceObject(NamedTuple):
    """A source in the cluster, by its resource's name in `watchedResources`."""

    plural: str
    key: Key


SourceReference = SourceObject | HttpRepository | PolledReference


class SourceRef(Part, frozen=True):
    """`spec.sourceRef`, in which exactly one field must be set."""

    blueprint: Reference | None = None
    http_repository: HttpRepository | None = None
    flux_git_repository: Reference | None = None
    flux_oci_repository: Reference | None = None
    flux_bucket: Reference | None = None
    flux_helm_chart: Reference | None = None
    git: GitSpec | None = None
    helm: HelmSpec | None = None
    oci: OciSpec | None = None

    @property
    def remotes(self) -> list[PolledSpec]:
        return [field for field in msgspec.structs.astuple(self) if isinstance(field, PolledSpec)]

    def seen_from(self, owner: Key) -> SourceReference:
        objects = {
            "blueprints": self.blueprint,
            "gitrepositories": self.flux_git_repository,
            "ocirepositories": self.flux_oci_repository,
            "buckets": self.flux_bucket,
            "helmcharts": self.flux_helm_chart,
        }
        given: list[SourceReference] = [self.http_repository] if self.http_repository else []
        given += [SourceObject(name, ref.seen_from(owner)) for name, ref in objects.items() if ref]
        given += [PolledReference.of(remote, owner.namespace) for remote in self.remotes]
        if len(given) != 1:
            raise ComponentError("spec.sourceRef must name exactly one source of a known kind")
        return given[0]


class KubeConfig(Part, frozen=True):
    """`spec.kubeConfig`: the Secret that leads to another cluster."""

    secret_ref: SecretReference


class Decryption(Part, frozen=True):
    """`spec.decryption`: the Secret with the keys for SOPS."""

    secret_ref: SecretReference
    provider: str = ""


class PostBuild(Part, frozen=True):
    """`spec.postBuild`: the variables, patches and images that are applied after a render."""

    substitute: dict[str, str] = msgspec.field(default_factory=dict)
    substitute_from: tuple[VariablesReference, ...] = ()
    patches: tuple[Json, ...] = ()
    images: tuple[Json, ...] = ()


class TypePattern(Part, frozen=True):
    """A group and a kind, either of which may be a wildcard."""

    group: str
    kind: str

    def matches_group(self, group: str) -> bool:
        return self.group in ("*", group) or (
            self.group.startswith("*.") and group.endswith(self.group[1:])
        )

    def matches(self, group: str, kind: str) -> bool:
        return self.matches_group(group) and self.kind in ("*", kind)


class HealthCheck(Part, frozen=True):
    """An entry of `spec.healthCheckExprs`."""

    api_version: str
    current: str
    kind: str = ""
    in_progress: str = ""
    failed: str = ""


class Spec(Part, frozen=True):
    """A Component's spec, with its defaults."""

    source_ref: SourceRef
    namespace: str = ""
    name: str = ""
    path: str = ""
    digest: str = ""
    revision: str = ""
    sticky: bool = False
    suspend: bool = False
    wait: bool = True
    requeue_interval: str = ""
    retry_interval: str = ""
    timeout: str = ""
    reapply_interval: str = ""
    service_account_name: str = ""
    kube_config: KubeConfig | None = None
    templating: Literal["Enabled", "Disabled"] | None = None
    values: Any = None
    values_from: tuple[ValuesReference, ...] = ()
    values_files: tuple[ValuesFile, ...] = ()
    kustomize: Kustomize = msgspec.field(default_factory=Kustomize)
    decryption: Decryption | None = None
    post_build: PostBuild = msgspec.field(default_factory=PostBuild)
    dependencies: tuple[Reference, ...] = ()
    adoption_policy: str = "IfUnowned"
    update_policy: str = "SsaOverride"
    delete_policy: str = "Delete"
    data_policy: Literal["Retain", "Delete"] = "Retain"
    missing_namespaces_policy: str = "Create"
    additional_managed_types: tuple[TypePattern, ...] = ()
    health_check_exprs: tuple[HealthCheck, ...] = ()
    history_limit: int = DEFAULT_HISTORY_LIMIT
    rollback_policy: Literal["Never", "OnFailure"] = "Never"
    approval_policy: Literal["Automatic", "Deletions", "Manual"] = "Automatic"

    @property
    def secret_names(self) -> set[str]:
        single = (section.secret_ref for section in (self.kube_config, self.decryption) if section)
        names = {reference.name for reference in single} | self._named("Secret")
        remotes = *self.source_ref.remotes, *(file.git for file in self.values_files if file.git)
        return names.union(*map(secret_names_of, remotes))

    @property
    def runs_templates(self) -> bool | None:
        """Whether files outside charts are templates. None leaves it to .component-config.yaml."""
        if self.templating:
            return self.templating == "Enabled"
        has_values = bool(self.values or self.values_from or self.values_files)
        return not self.source_ref.remotes or has_values or None

    @property
    def config_map_names(self) -> set[str]:
        return self._named("ConfigMap")

    def _named(self, kind: str) -> set[str]:
        values = {reference.name for reference in self.values_from if reference.kind == kind}
        return values | {ref.name for ref in self.post_build.substitute_from if ref.kind == kind}


@dataclass(frozen=True)
class Timing:
    """The effective intervals, in seconds."""

    requeue: float = _DEFAULT_REQUEUE
    retry: float = _DEFAULT_REQUEUE
    timeout: float = _DEFAULT_REQUEUE
    reapply: float = _DEFAULT_REAPPLY


def timing_of(spec: Spec) -> Timing:
    def seconds(field: str, text: str, default: float) -> float:
        try:
            given = parse_duration(text or "0")
        except ValueError as error:
            raise ComponentError(f"spec.{field}: {error}") from None
        if given < 0:
            raise ComponentError(f"spec.{field} must not be negative")
        return given or default

    requeue = seconds("requeueInterval", spec.requeue_interval, _DEFAULT_REQUEUE)
    return Timing(
        requeue,
        seconds("retryInterval", spec.retry_interval, requeue),
        seconds("timeout", spec.timeout, requeue),
        seconds("reapplyInterval", spec.reapply_interval, _DEFAULT_REAPPLY),
    )


@dataclass(frozen=True)
class Component:
    """A Component as it was read, with its parsed spec."""

    raw: Json
    key: Key
    spec: Spec
    annotations: dict[str, str]

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"].get("uid", ""))

    @property
    def generation(self) -> int:
        return int(self.raw["metadata"].get("generation", 1))

    @property
    def source(self) -> SourceReference:
        return self.spec.source_ref.seen_from(self.key)

    @property
    def is_from_git(self) -> bool:
        return self.spec.source_ref.git is not None

    @property
    def values_sources(self) -> tuple[PolledReference, ...]:
        """The repositories of those entries of spec.valuesFiles that name one."""
        return tuple(
            PolledReference.of(file.git, self.key.namespace, f"spec.valuesFiles[{at}].git")
            for at, file in enumerate(self.spec.values_files)
            if file.git
        )

    @property
    def rendered_like(self) -> str:
        """Whose way of reading a source it follows; empty for Holdfast's own."""
        if (given := self.annotations.get(RENDER_LIKE, "")) not in ("", *_OTHERS_WAYS):
            raise ComponentError(
                f"{RENDER_LIKE} is {given!r}, not one of {', '.join(_OTHERS_WAYS)}"
            )
        return given

    @property
    def is_taken_over(self) -> bool:
        """Whether another tool has deployed its objects, and has run their hooks."""
        return TAKEN_OVER in self.annotations

    @property
    def target_namespace(self) -> str:
        return self.spec.namespace or self.key.namespace

    @property
    def release_name(self) -> str:
        return self.spec.name or self.key.name

    @property
    def timing(self) -> Timing:
        return timing_of(self.spec)

    @property
    def dependencies(self) -> tuple[Key, ...]:
        return tuple(reference.seen_from(self.key) for reference in self.spec.dependencies)

    def refuse_unknown_fields(self) -> None:
        """Raise for a field that we do not know, which a newer upstream CRD may have accepted."""
        if unknown := next(unknown_fields(self.raw["spec"], self.spec, "spec"), None):
            raise ComponentError(f"{unknown} is not a field that Holdfast supports")


def unknown_fields(given: Any, read: object, path: str) -> Iterator[str]:
    """Yield the paths of the fields in `given` that were dropped when it was read into types."""
    if isinstance(read, tuple):
        for at, (item, read_item) in enumerate(zip(given, read, strict=True)):
            yield from unknown_fields(item, read_item, f"{path}[{at}]")
    elif isinstance(read, Part):
        known = dict(zip(read.__struct_encode_fields__, read.__struct_fields__, strict=True))
        for name, value in given.items():
            if name in known:
                yield from unknown_fields(value, getattr(read, known[name]), f"{path}.{name}")
            else:
                yield f"{path}.{name}"


def read_component(obj: Json) -> Component:
    metadata = obj["metadata"]
    try:
        spec = msgspec.convert(obj.get("spec") or {}, Spec)
    except msgspec.ValidationError as error:
        raise ComponentError(f"spec is not valid: {str(error).replace('`$', '`spec')}") from None
    annotations = {
        k: v for k, v in (metadata.get("annotations") or {}).items() if k != LAST_APPLIED
    }
    return Component(obj, Key(metadata.get("namespace", ""), metadata["name"]), spec, annotations)
