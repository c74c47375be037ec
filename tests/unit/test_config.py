"""The configuration file, variables and flags."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdfast_cli.main import main
from holdfast_common import ConfigError
from holdfast_common.config.durations import format_duration, parse_duration
from holdfast_common.config.load import load
from holdfast_component_gc.config import ComponentGCConfiguration

HEADER = "apiVersion: config.holdfast.dev/v1alpha1\nkind: ComponentGCConfiguration\n"
PROPOSED = f"""{HEADER}spec:
  namespace: team
  syncPeriod: 3600000000000
  metricsBindAddress: ":9090"
  port: 9444
  host: 127.0.0.1
  certDir: /certs/ü
  gracePeriod: 1h30m
  leaderElection:
    leaderElect: false
"""
SHIPPED = f"""{HEADER}cacheNamespace: team
syncPeriod: 1h
metrics:
  bindAddress: :9090
webhook: {{port: 9444, host: 127.0.0.1, certDir: /certs/ü}}
gracePeriod: 90m
leaderElection:
  leaderElect: false
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "c.yaml"


@pytest.fixture
def read(file):
    def loaded(content, **environ):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(ComponentGCConfiguration, file, environ=environ)

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        SHIPPED,
        "\ufeff" + PROPOSED,
        PROPOSED.replace("\n", "\r\n"),
        PROPOSED.encode("utf-16"),
        PROPOSED.replace("9444", "9444.0"),
        f"\ufeff# comment\r\n---\r\n{SHIPPED}---\n# nothing more\n",
        json.dumps(yaml.safe_load(PROPOSED), indent="\t"),
        SHIPPED.replace("leaderElect: false", "<<: {leaderElect: false}")
        + "health:\nlogging: {level: }\n",
    ],
)
def test_every_spelling_gives_the_same_values(read, content):
    config = read(content).config
    assert config == read(PROPOSED).config
    assert (config.namespace, config.sync_period, config.grace_period) == ("team", 3600, 5400)
    assert (config.metrics_bind_address, config.port, config.cert_dir) == (
        ":9090",
        9444,
        "/certs/ü",
    )
    assert config.leader_election.leader_elect is False


@pytest.mark.parametrize(
    "header",
    [
        "apiVersion: config.somedomain.io/v1alpha1\nkind: FoobarControllerManagerConfiguration\n",
        "apiVersion: controller-runtime.sigs.k8s.io/v1alpha1\nkind: ControllerManagerConfiguration\n",
    ],
)
def test_a_foreign_kind_loads_as_the_default_type_with_a_notice(read, header):
    loaded = read(header + "spec:\n  port: 1\n")
    assert loaded.config.port == 1 and "another project's kind" in loaded.notices[0]
    with pytest.raises(ConfigError, match=r"needs .* kind: ComponentGCConfiguration"):
        read(header + "gracePeriod: 1m\n")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("syncPerid: 1h", "3: syncPerid: unknown field; the nearest valid name is syncPeriod"),
        ("sync_period: 1h", "nearest valid name is syncPeriod"),
        ("spec:\n  health: {livenessEndpoint: x}", "4: spec.health.livenessEndpoint: unknown field; the nearest valid name is livenessEndpointName"),
        ("leaderElect: true", "nearest valid name is leaderElection.leaderElect"),
        ("port: 1\nport: 2", "4: port: duplicate key, first on line 3"),
        ("port: 1\nwebhook: {port: 2}", "4: webhook.port: the same setting as port at"),
        ("port: 1\nspec: {port: 2}", "spec.port: the same setting as port"),
        ("webhook:\n  port: '1'", "4: webhook.port: expected a whole number, got '1'"),
        ("port: 70000", "less than or equal to 65535"),
        ("dryRun: 'false'", "expected true or false"),
        ("namespace: no", "expected text (put it in quotes), got False"),
        ("namespace: A/b", "is not a namespace's name"),
        ("health: on", "3: health: expected a mapping of"),
        ("gracePeriod: 30", "'30' is not a duration"),
        ("gracePeriod: 1d", "'1d' is not a duration"),
        ("gracePeriod: -1s", "must not be negative"),
        ("syncPeriod: 30", "did you mean 30s?"),
        ("metricsBindAddress: 8080", "write HOST:PORT"),
        ("metricsBindAddress: ':8081'", "cannot both listen on :8081"),
        ("logging: {level: loud}", "expected 'debug', 'info', 'warning' or 'error'"),
        ("leaderElection: {resourceLock: configmaps}", "expected 'leases'"),
        ("leaderElection:\n  leaseDuration: 10s", "4: leaderElection.leaseDuration: leaseDuration (10s) must be longer than renewDeadline (10s)"),
        ("leaderElection:\n  retryPeriod: 9s", "4: leaderElection.retryPeriod: renewDeadline (10s) must be longer than 1.2 x"),
        ("watchedResources:\n  components:\n    optinal: true", "5: watchedResources.components.optinal: unknown field; the nearest valid name is optional"),
        ("watchedResources: {components: {api_version: a.b/v1}}", "nearest valid name is apiVersion"),
        ("watchedResources: {component: {apiVersion: a.b/v1}}", "nearest valid name is components"),
        ("watchedResources: {components: {apiVersion: v1, apiVersions: [v1]}}", "not both"),
        ("watchedResources: {components: {apiVersion: ../../v1}}", "is not an API version"),
        ("watchedResources: {components: {apiVersion: v1alpha1}}", "is not an API version"),
        ("features: {f: {requires: [component]}}", "3: features.f: component is not in watchedResources; the nearest valid name is components"),
        ("features: {f: {requiresFields: [components]}}", "is not a resource's name and a path"),
        ("a: [", "not valid YAML"),
        ("port: 1\n---\nport: 2", "5: a second document"),
        ("a: " + "[" * 40 + "]" * 40, "nested deeper than the limit of 32"),
        ("a: " + "[" * 100_000, "nest"),
        ("health:\n\tx: 1", "4: not valid YAML or JSON: found character that cannot start any token; indent with spaces"),
        ("a: &a [*a]", "nested deeper"),
        ("a: &a {<<: *a}", "too many merged"),
        ("".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '1'] * 9)}]\n" for n in range(9)), "more than the limit"),
        ("#" * (1 << 20), "larger than the limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_a_mistake_is_named_with_file_and_field(read, file, body, message):
    with pytest.raises(ConfigError) as raised:
        read(HEADER + body)
    assert str(raised.value).startswith(f"{file}:") and message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected a mapping"),
        ("port: 1", "apiVersion is missing"),
        (HEADER.replace("v1alpha1", "v2"), "expected config.holdfast.dev/v1alpha1"),
        (HEADER.replace("GC", "Gc"), "nearest valid name is ComponentGCConfiguration"),
        ("apiVersion: v1\nkind: ConfigMap", "ConfigMap does not configure this service"),
        (HEADER.encode() + b"# caf\xe9", ":3: not UTF-8"),
    ],
)
def test_a_wrong_header_or_encoding_is_named(read, content, message):
    with pytest.raises(ConfigError, match=message):
        read(content)


def test_watched_resources_override_the_defaults_field_by_field(read):
    config = read(HEADER + "watchedResources: {components: {apiVersions: [a.b/v2, a.b/v1]}}").config
    components, versions = config.watched_resources.values()
    assert (components.resources, components.candidates) == ("components", ["a.b/v2", "a.b/v1"])
    assert versions.candidates == ["solar.opendefense.cloud/v1alpha1"]


def test_variables_are_typed_and_service_links_and_typos_do_no_harm(read):
    loaded = read(
        HEADER,
        HOLDFAST_NAMESPACE="123",
        HOLDFAST_CONCURRENCY="3",
        HOLDFAST_LEADER_ELECTION__LEASE_DURATION="1m",
        HOLDFAST_PORT="tcp://10.0.0.1:8080",
        HOLDFAST_METRICS_SERVICE_HOST="10.0.0.1",
        HOLDFAST_DRYRUN="true",
    )
    config = loaded.config
    assert (config.namespace, config.concurrency, config.port) == ("123", 3, 9443)
    assert config.leader_election.lease_duration == 60
    assert loaded.notices == [
        "HOLDFAST_DRYRUN is not a setting here; the nearest valid name is HOLDFAST_DRY_RUN"
    ]
    with pytest.raises(ConfigError, match=r"^HOLDFAST_DRY_RUN: dryRun: expected true or false"):
        read(HEADER, HOLDFAST_DRY_RUN="maybe")
    with pytest.raises(ConfigError, match=r"c\.yaml:3: port"):
        read(HEADER + "port: x", HOLDFAST_PORT="1")


def test_the_command_shows_precedence_and_an_explicit_false_wins(file, monkeypatch, capsys):
    file.write_text(
        HEADER + "namespace: a\ndryRun: true\nport: 1\nleaderElection: {leaderElect: true}"
    )
    for name, value in {"NAMESPACE": "b", "DRY_RUN": "false", "LEADER_ELECT": "true"}.items():
        monkeypatch.setenv(f"HOLDFAST_{name}", value)
    flags = "--namespace=c", "--leader-elect=false"
    assert main(["config", "component-gc", f"--config={file}", *flags]) == 0
    rows = {name: rest for name, *rest in map(str.split, capsys.readouterr().out.splitlines())}
    assert rows["namespace"] == ["c", "--namespace"]
    assert rows["leaderElection.leaderElect"] == ["false", "--leader-elect"]
    assert rows["dryRun"] == ["false", "HOLDFAST_DRY_RUN"]
    assert rows["port"] == ["1", f"{file}:5"]
    assert rows["syncPeriod"] == ["10h", "default"]
    assert main(["config", "component-gc", f"--config={file}x"]) == 2


def test_the_schema_takes_both_spellings_and_refuses_typos(capsys):
    assert main(["config", "component-gc", "--schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(yaml.safe_load(PROPOSED)) and validator.is_valid(
        yaml.safe_load(SHIPPED)
    )
    for wrong in ("prot: 1", "spec: {health: {x: 1}}", "gracePeriod: 5"):
        assert not validator.is_valid(yaml.safe_load(HEADER + wrong))
    assert schema["properties"]["syncPeriod"]["default"] == "10h"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h2m3.5s", 3723.5), ("-.5m", -30), ("+1.ms", 0.001), ("2µs3ns", 2.003e-6)],
)
def test_go_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "-", "1", "s", ".s", "1 s", "1S", "1h-1m", "1e3s", "٣s", "9999999h"]
)
def test_what_go_refuses_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.integers(-(10**9), 10**9))
def test_durations_survive_a_round_trip(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == milliseconds / 1000
