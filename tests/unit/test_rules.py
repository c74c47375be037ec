"""registry-protection's `rules`, as configuration."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from holdfast_common import ConfigError
from holdfast_common.config.load import load
from holdfast_common.config.schema import json_schema
from holdfast_common.config.selector import LabelSelector
from holdfast_registry_protection.config import RegistryProtectionConfiguration

MAPS = {"resources": "configmaps", "apiVersion": "v1"}


def rule(reference=None, **changes):
    referrers = [{**MAPS, "references": [reference or {"name": "data.x"}]}]
    return {
        "name": "a",
        "protected": MAPS,
        "finalizer": "a.io/a",
        "referrers": referrers,
        **changes,
    }


@pytest.fixture
def read(tmp_path):
    def config(text):
        header = "apiVersion: config.holdfast.dev/v1alpha1\nkind: RegistryProtectionConfiguration\n"
        (tmp_path / "c.yaml").write_text(header + text)
        return load(RegistryProtectionConfiguration, tmp_path / "c.yaml", environ={}).config

    return config


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([rule(), rule(name="b")], "rules[1].finalizer: rule a has this finalizer too"),
        ([rule(finalizer="solar.opendefense.cloud/registry-ref")], "rule registry has this"),
        ([rule(), rule(finalizer="b.io/b")], "already a rule named a"),
        ([rule(finalizer="plain")], "is not a finalizer's name"),
        ([rule(finalizer="kubernetes.io/pvc-protection")], "belongs to Kubernetes"),
        ([rule({"name": "a[0].b"})], "references[0].name: 'a[0].b' is not a path"),
        ([rule({"name": "a[*].n", "namespace": "b[*].n"})], "passes through a list"),
        ([rule({"name": "a", "wen": {}})], "nearest valid name is when"),
        ([rule(referrers=[])], "at least 1 item"),
        ([rule(protected={"resources": "secrets"})], "set resources, and apiVersion"),
        ([rule(collect=True)], "rules[0].collect: unknown field"),
        ([{"name": "a"}], "rules[0].finalizer: this field is required"),
        (
            [rule(selector={"matchExpressions": [{"key": "a", "operator": "In"}]})],
            "In needs values",
        ),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_the_reason(read, rules, message):
    with pytest.raises(ConfigError) as raised:
        read(f"rules: {json.dumps(rules)}")
    assert "c.yaml:3: " in str(raised.value) and message in str(raised.value)


def test_a_bare_off_is_a_mode_and_switching_everything_off_is_refused(read):
    assert read("deletionWebhook: {mode: off}").deletion_webhook.mode == "off"
    assert read("registryRule: {enabled: false}").protection_rules.enabled
    with pytest.raises(ConfigError, match="nothing is protected"):
        read("registryRule: {enabled: false}\nprotectionRules: {enabled: false}")


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "examples").glob("*-used-by-*"))
)
def test_the_examples_fit_the_schema(path):
    schema = json_schema(RegistryProtectionConfiguration)
    assert jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["x"], [True, False, False]),
        ("NotIn", ["x"], [False, True, True]),
        ("Exists", [], [True, True, False]),
        ("DoesNotExist", [], [False, False, True]),
    ],
)
def test_selectors_match_as_kubernetes_does(operator, values, expected):
    selector = LabelSelector(
        matchExpressions=[{"key": "a", "operator": operator, "values": values}]
    )
    assert [
        selector.compiled().matches(labels) for labels in ({"a": "x"}, {"a": "y"}, {})
    ] == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ({"matchLabels": {"größe": "a"}}, "is not a label's name"),
        ({"matchLabels": {"a": "größe"}}, "is not a label's value"),
        ({"matchExpressions": [{"key": "größe", "operator": "Exists"}]}, "is not a label's name"),
    ],
)
def test_a_selector_with_a_label_that_no_object_can_have_is_refused(read, selector, message):
    with pytest.raises(ConfigError, match=message):
        read(f"rules: {json.dumps([rule(selector=selector)])}")
