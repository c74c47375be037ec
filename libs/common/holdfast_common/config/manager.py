"""The default configuration type, which every service's own kind extends."""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from holdfast_common.config.durations import format_duration
from holdfast_common.config.fields import (
    DISABLED,
    Address,
    DurationOrNanoseconds,
    NameOrEmpty,
    NamespaceOrEmpty,
    PositiveDuration,
    Section,
    SignedDuration,
    matching,
    split_address,
)
from holdfast_common.config.watched import (
    Feature,
    WatchedResource,
    over_defaults,
    same_resource,
    unknown_requirements,
)
from holdfast_common.kube.rate_limit import RateLimiter

API_VERSION = "config.holdfast.dev/v1alpha1"
RETRY_JITTER = 1.2

FieldPath = tuple[str | int, ...]
EndpointName = Annotated[str, matching(r"/?[\w.-]+(/[\w.-]+)*", "a URL path such as /healthz")]
Workers = Annotated[int, Field(ge=1, le=1024)]


_LAYERS: ContextVar[Sequence[dict[str, Any]]] = ContextVar("layers", default=())


class Flag(NamedTuple):
    """A command-line flag, which also gives a short name for a HOLDFAST_* variable."""

    #: The setting's path in a file, with dots.
    setting: str
    help: str


class LeaderElection(Section):
    leader_elect: bool = True
    """Work only while holding the Lease."""
    lease_duration: PositiveDuration = 15.0
    """How long standbys wait after the last renewal that they saw."""
    renew_deadline: PositiveDuration = 10.0
    """How long the leader goes on without a renewal."""
    retry_period: PositiveDuration = 2.0
    """The pause between renewals."""
    resource_lock: Literal["leases"] = "leases"
    resource_name: NameOrEmpty = ""
    """The Lease's name. Empty: holdfast-<service>, plus a suffix for a limited scope."""
    resource_namespace: NamespaceOrEmpty = ""
    """The Lease's namespace. Empty: the Pod's, else the context's, else default."""


class Health(Section):
    health_probe_bind_address: Address = ":8081"
    """Where the probes listen; 0 for nowhere."""
    readiness_endpoint_name: EndpointName = "/readyz"
    liveness_endpoint_name: EndpointName = "/healthz"


class Controllers(Section):
    group_kind_concurrency: dict[str, Workers] = Field({})
    """Workers by reconciled kind, such as Component.solar.opendefense.cloud."""
    cache_sync_timeout: DurationOrNanoseconds = 120.0
    """How long a first list may take before the iteration check fails; 0 for no limit."""
    recover_panic: bool = True
    """Treat an unexpected exception in a reconcile as that object's error. If false, exit."""


class ClientSettings(Section):
    request_timeout: PositiveDuration = 30.0
    """The deadline of one attempt of one request."""
    watch_timeout: PositiveDuration = 60.0
    """The longest life of one watch request, and so the longest that a stall goes unnoticed."""
    discovery_period: PositiveDuration = 60.0
    """How often to look at discovery when nothing prompts it."""
    qps: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """The most requests a second, apart from watches and the Lease; 0 for no limit."""
    burst: Annotated[int, Field(ge=1)] = 30
    """How many requests may go at once after a pause, under `qps`."""

    def rate_limiter(self) -> RateLimiter | None:
        return RateLimiter(self.qps, self.burst) if self.qps else None


class SelfSigned(Section):
    secret_name: NameOrEmpty = ""
    """An existing Secret beside the Lease, in which the replicas share a certificate."""
    dns_name: NameOrEmpty = ""
    """The name by which the API server calls the webhook."""
    webhook_configurations: list[NameOrEmpty] = Field([])
    """The ValidatingWebhookConfigurations whose `caBundle` is kept current."""


class Logging(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["json", "text"] = "json"


class ControllerManagerConfiguration(BaseSettings, Section):
    """Settings that every controller has. A subclass's name is its `kind`."""

    model_config = SettingsConfigDict(case_sensitive=True, validate_default=False)

    #: What the service watches unless `watchedResources` says otherwise.
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {}
    flags: ClassVar[Mapping[str, Flag]] = {
        "kubeconfig": Flag("kubeconfig", "the kubeconfig file to use"),
        "context": Flag("context", "the kubeconfig's context to use"),
        "namespace": Flag("namespace", "work in this namespace only"),
        "metrics-bind-address": Flag(
            "metricsBindAddress", "where /metrics listens (:8080; 0 for off)"
        ),
        "health-probe-bind-address": Flag(
            "health.healthProbeBindAddress", "where the probes listen (:8081; 0 for off)"
        ),
        "leader-elect": Flag(
            "leaderElection.leaderElect", "work only while holding the Lease (on)"
        ),
        "leader-election-namespace": Flag(
            "leaderElection.resourceNamespace", "the Lease's namespace"
        ),
        "log-level": Flag("logging.level", "debug, info (default), warning or error"),
        "log-format": Flag("logging.format", "json (default) or text"),
    }
    #: The settings that the `holdfast` command takes from an installed service's ConfigMap.
    #: Anyone may write such a ConfigMap, so none may name a program, file or server.
    inspected: ClassVar[Sequence[str]] = (
        "namespace",
        "watchedResources",
        "features",
        "leaderElection",
    )

    kubeconfig: str = ""
    """Empty: $KUBECONFIG, else the Pod's service account, else ~/.kube/config."""
    context: str = ""
    """The kubeconfig's context. Empty: its current one."""
    namespace: NamespaceOrEmpty = ""
    """Work in this namespace only. Empty: in all."""
    sync_period: DurationOrNanoseconds = 36000.0
    """How often every cached object is reconciled without cause; 0 for never."""
    concurrency: Workers = 16
    """Workers of each controller."""
    graceful_shut_down: SignedDuration = 30.0
    """How long work in progress may take after SIGTERM; negative for no limit."""
    leader_election: LeaderElection = LeaderElection()
    metrics_bind_address: Address = ":8080"
    """Where /metrics listens; 0 for nowhere."""
    health: Health = Health()
    port: Annotated[int, Field(ge=0, le=65535)] = 9443
    """The webhook listener's port."""
    host: str = ""
    """The webhook listener's interface. Empty: all."""
    cert_dir: str = "/tmp/k8s-webhook-server/serving-certs"
    """The folder with the webhook listener's tls.crt and tls.key."""
    self_signed: SelfSigned = SelfSigned()
    """With a secretName, the service makes its own certificate, and writes it to certDir."""
    controller: Controllers = Controllers()
    client: ClientSettings = ClientSettings()
    logging: Logging = Logging()
    watched_resources: dict[str, WatchedResource] = Field({}, validate_default=True)
    """Changes and additions to the service's built-in resources."""
    features: dict[str, Feature] = Field({})
    """Named conditions on what is served. The service reloads when one changes."""

    @field_validator("watched_resources")
    @classmethod
    def _over_defaults(cls, given: dict[str, WatchedResource]) -> dict[str, WatchedResource]:
        return over_defaults(given, cls.default_resources)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Take the arguments and the layers. Only `load` reads flags, variables and files."""
        layers = (InitSettingsSource(settings_cls, values) for values in _LAYERS.get())
        return init_settings, *layers

    @classmethod
    def from_layers(cls, layers: Sequence[dict[str, Any]]) -> Self:
        """Merge nested settings, of which the first are the strongest."""
        token = _LAYERS.set(layers)
        try:
            return cls()
        finally:
            _LAYERS.reset(token)

    @property
    def watched(self) -> Mapping[str, WatchedResource]:
        """The resources that the service resolves. A kind may derive some from its settings."""
        return self.watched_resources

    @property
    def built_in_resources(self) -> set[str]:
        """The names whose group and plural the configuration has left as they were."""
        defaults = self.default_resources
        return {
            n
            for n, watched in self.watched.items()
            if n in defaults and same_resource(watched, defaults[n])
        }

    @property
    def awaited(self) -> frozenset[str]:
        """The required resources to wait for: while none is installed, the service idles.

        It counts as healthy meanwhile.
        """
        return frozenset()

    @property
    def published(self) -> Mapping[str, object]:
        """Settings that go on the service's APIWatch, for the `holdfast` command to find."""
        return {}

    @property
    def scope(self) -> list[str]:
        """What limits this instance's work, as suffixes for the name of its Lease."""
        return [self.namespace] if self.namespace else []

    @property
    def read_only(self) -> bool:
        """Whether this is a dry run, which takes no Lease and may write nothing."""
        return False

    def conflicts(self) -> Iterator[tuple[list[FieldPath], str]]:
        """Yield the values that are fine alone but not together, once all sources are merged."""
        for feature, problem in unknown_requirements(self.features, self.watched):
            yield [("features", feature)], problem
        if bool(self.self_signed.secret_name) != bool(self.self_signed.dns_name):
            yield [("selfSigned",)], "set both secretName and dnsName, or neither"
        election = self.leader_election
        lease, deadline, retry = (
            ("leaderElection", name) for name in ("leaseDuration", "renewDeadline", "retryPeriod")
        )
        if election.lease_duration <= election.renew_deadline:
            yield (
                [lease, deadline],
                f"leaseDuration ({format_duration(election.lease_duration)}) must be longer "
                f"than renewDeadline ({format_duration(election.renew_deadline)})",
            )
        if election.renew_deadline <= RETRY_JITTER * election.retry_period:
            yield (
                [deadline, retry],
                f"renewDeadline ({format_duration(election.renew_deadline)}) must be longer "
                f"than {RETRY_JITTER} x retryPeriod ({format_duration(election.retry_period)})",
            )
        health = self.health
        if health.liveness_endpoint_name.lstrip("/") == health.readiness_endpoint_name.lstrip("/"):
            yield (
                [("health", "livenessEndpointName"), ("health", "readinessEndpointName")],
                "the two probes need different paths",
            )
        address = self.metrics_bind_address
        if DISABLED != address == health.health_probe_bind_address and split_address(address)[1]:
            yield (
                [("metricsBindAddress",), ("health", "healthProbeBindAddress")],
                f"metrics and probes cannot both listen on {address}",
            )
