"""`helm template` without a cluster, as Argo CD runs it."""

import re
import shutil
from importlib.metadata import version

import pytest
import yaml

from holdfast_cli.main import main
from holdfast_component_reconciler.settings import Rendering
from tests.support.chart import CHART, KEYS, REPOSITORY, WITH_BIN, Helm, HelmFailed
from tools.values_schema import values_schema

EVERYTHING = {
    **{
        each: {"enabled": True}
        for each in ("webhook", "networkPolicy", "serviceMonitor", "prometheusRule", "dashboard")
    },
    **{key: {"replicaCount": 2} for key in KEYS},
}


def config_of(objects, component):
    return yaml.safe_load(objects[f"ConfigMap/holdfast-{component}"]["data"]["config.yaml"])


def rules_of(objects, component):
    return objects[f"ClusterRole/holdfast-{component}:holdfast"]["rules"]


def test_the_chart_lints_and_its_generated_parts_are_current(tmp_path):
    assert "0 chart(s) failed" in Helm(tmp_path)(
        "lint", "--strict", CHART, f"--set=image.repository={REPOSITORY}"
    )
    assert (CHART / "values.schema.json").read_text() == values_schema(), "run `make schema`"
    about = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert about["version"] == about["appVersion"] == version("holdfast")
    assert not any("lookup" in each.read_text() for each in (CHART / "templates").iterdir())


@pytest.mark.parametrize("key", KEYS)
def test_a_disabled_service_leaves_nothing_and_changes_no_other(template, key):
    values = EVERYTHING | {"webhook": {}, "dashboard": {}}
    whole, rest = template(values), template(values | {key: {"enabled": False}})
    assert f"-{KEYS[key]}" not in yaml.safe_dump(
        [e for e in rest.values() if "Definition" not in e["kind"]]
    )
    assert [name for name in rest if rest[name] != whole[name]] == [
        "PrometheusRule/holdfast-monitoring"
    ]


def test_every_rendered_configuration_is_valid(template, tmp_path):
    extra = {"config": {"rendering": {"maxOutput": 50_000_000}}, "shards": [{"name": "a"}]}
    objects = template(
        EVERYTHING | WITH_BIN | {"componentReconciler": extra, "multitenancy": {"enabled": True}}
    )
    for component in (*KEYS.values(), "recycle-bin", "component-reconciler-a"):
        file = tmp_path / "config.yaml"
        file.write_text(objects[f"ConfigMap/holdfast-{component}"]["data"]["config.yaml"])
        assert main(["config", component.removesuffix("-a"), f"--config={file}"]) == 0


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"componentGC": {}}, "componentGC"),
        ({"crdwatch": {"replicas": 2}}, "replicas"),
        ({"crdwatch": {"replicaCount": None}}, "replicaCount"),
        ({"crdwatch": None}, "crdwatch"),
        ({"multitenancy": {"defaultServiceAccount": None}}, "defaultServiceAccount"),
        ({"crdwatch": {"livenessProbe": {"timeoutSecond": 1}}}, "timeoutSecond"),
        ({"crdwatch": {"resources": {"limits": {"memroy": 1}}}}, "memroy"),
        ({"crdwatch": {"extraArgs": ["--leader-elect=false"]}}, "put it in config"),
        ({"componentGc": {"config": {"gracePeriode": "1m"}}}, "gracePeriode"),
        ({"componentGc": {"config": {"gracePeriod": "soon"}}}, "gracePeriod"),
        ({"componentGc": {"config": {"metricsBindAddress": ":1"}}}, "metricsBindAddress"),
        ({"registryProtection": {"config": {"rules": [{"name": "a"}]}}}, "protected"),
        ({"componentReconciler": {"shards": [{"name": "a"}] * 2}}, "a name twice"),
        ({"componentGc": {"config": {"deletionWebhook": {"mode": "deny"}}}}, "webhook.enabled"),
        (
            {"crdwatch": {"replicaCount": 2, "config": {"leaderElection": {"leaderElect": False}}}},
            "needs leader election",
        ),
    ],
)
def test_mistakes_are_refused(template, values, complaint):
    with pytest.raises(HelmFailed, match=complaint):
        template(values)


def test_crds_follow_their_switches_and_are_kept(template):
    def groups(values):
        found = [each for each in template(values).values() if "Definition" in each["kind"]]
        assert {e["metadata"]["annotations"]["helm.sh/resource-policy"] for e in found} <= {"keep"}
        return {each["spec"]["group"] for each in found}

    assert groups({}) == {"core.cs.sap.com", "holdfast.dev"}
    off = {key: {"enabled": False} for key in KEYS}
    assert groups(off) == groups({"crds": {"componentOperator": False, "holdfast": False}}) == set()
    assert groups(off | {"crds": {"solar": True, "holdfast": True}}) == {
        "solar.opendefense.cloud",
        "holdfast.dev",
    }


def test_broad_rights_follow_their_switches(template):
    def verbs(values, component):
        return {
            (r, v)
            for e in rules_of(template(values), component)
            for r in e.get("resources", ())
            for v in e["verbs"]
        }

    admin, tenants = ("*", "*"), {"multitenancy": {"enabled": True}}
    assert admin in verbs({}, "component-reconciler")
    assert admin not in verbs(
        {"componentReconciler": {"clusterAdmin": False}}, "component-reconciler"
    )
    granted = verbs(tenants, "component-reconciler")
    assert admin not in granted and ("serviceaccounts", "impersonate") in granted
    on_secrets = {verb for resource, verb in granted if resource == "secrets"}
    assert on_secrets == {"get", "list", "watch", "create", "patch", "delete"}
    own = {"clusterAdmin": False, "config": {"defaultServiceAccount": "a"}}
    assert verbs({"componentReconciler": own}, "component-reconciler") == granted
    assert ("deployments", "patch") not in verbs({}, "crdwatch")


def test_the_usual_values_reach_the_pod(template):
    same = {
        "nodeSelector": {"disk": "fast"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "high",
    }
    own = {
        "replicaCount": 3,
        "podDisruptionBudget": {"minAvailable": "50%"},
        "podLabels": {"team": "a: b"},
        "securityContext": {"readOnlyRootFilesystem": False},
        "extraArgs": ["--log-level=debug"],
        "extraEnv": [{"name": "A", "value": "{{ b }}"}],
        "serviceAccount": {"create": False, "name": "mine"},
    }
    image = {"repository": "example/holdfast", "tag": "1.0", "digest": "sha256:" + "0" * 64}
    objects = template({"crdwatch": same | own, "image": image})
    pod = objects["Deployment/holdfast-crdwatch"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert same.items() <= pod["spec"].items() and pod["metadata"]["labels"]["team"] == "a: b"
    assert pod["spec"]["serviceAccountName"] == "mine" and "ServiceAccount/mine" not in objects
    assert len(pod["spec"]["topologySpreadConstraints"]) == 2
    assert (container["args"][1:], container["env"]) == (own["extraArgs"], own["extraEnv"])
    assert container["securityContext"]["readOnlyRootFilesystem"] is False
    assert re.fullmatch(r"example/holdfast:[\d.]+@sha256:0{64}", container["image"])
    assert [name for name in objects if "Budget" in name] == [
        "PodDisruptionBudget/holdfast-crdwatch"
    ]
    assert objects["PodDisruptionBudget/holdfast-crdwatch"]["spec"]["minAvailable"] == "50%"


def test_long_release_names_give_valid_and_distinct_names(template):
    objects = template({"componentReconciler": {"shards": [{"name": "a"}]}}, release="r" * 53)
    names = [each["metadata"]["name"] for each in objects.values() if each["kind"] == "Service"]
    assert len(names) == 7 and max(map(len, names)) <= 63


def test_cert_manager_takes_the_place_of_the_generated_certificate(template):
    off = {"config": {"deletionWebhook": {"mode": "off"}}}
    webhook = {"enabled": True, "certManager": {"enabled": True}}
    objects = template({"webhook": webhook, "componentGc": off})
    name = "holdfast-registry-protection"
    assert [e["metadata"]["annotations"] for e in objects.values() if "Webhook" in e["kind"]] == [
        {"cert-manager.io/inject-ca-from": f"holdfast/{name}"}
    ] * 2
    assert objects[f"Certificate/{name}"]["spec"]["dnsNames"] == [f"{name}.holdfast.svc"]
    assert f"Issuer/{name}" in objects and f"Secret/{name}" not in objects
    assert config_of(objects, "registry-protection")["deletionWebhook"]["exemptUsers"] == [
        "system:serviceaccount:holdfast:holdfast-component-gc"
    ]


def test_null_for_an_empty_default_changes_nothing(template):
    def nulls(values):
        found = {
            k: nulls(v) if v else None
            for k, v in values.items()
            if v in ("", []) or isinstance(v, dict)
        }
        return {key: each for key, each in found.items() if each != {}}

    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    values = nulls(defaults)
    values["image"]["repository"] = REPOSITORY
    assert template(values) == template({"enabled": True})


def test_each_render_is_the_same_and_names_the_service_for_its_certificate(template):
    objects = template(EVERYTHING | WITH_BIN)
    assert objects == template(EVERYTHING | WITH_BIN)
    name = config_of(objects, "recycle-bin")["selfSigned"]["dnsName"]
    assert name == "holdfast-recycle-bin.holdfast.svc"


def test_the_bin_can_be_switched_on_with_the_values_of_a_release_without_it(template, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    values = yaml.safe_load((older / "values.yaml").read_text())
    del values["recycleBin"], values["registryProtection"]["guardRights"]
    (older / "values.yaml").write_text(yaml.safe_dump(values))
    for given in ({}, WITH_BIN):
        assert template(given, chart=older) == template(given)


def test_a_shard_keeps_what_it_does_not_change(template):
    shard = {"name": "a", "replicaCount": 0, "resources": {"requests": {"cpu": 2}}}
    values = {
        "componentReconciler": {"shards": [shard]},
        "image": {"repository": "holdfast", "tag": 12345678},
    }
    spec = template(values)["Deployment/holdfast-component-reconciler-a"]["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["image"]) == (0, "holdfast:12345678")
    assert container["resources"]["requests"]["cpu"] == 2 and container["resources"]["limits"]


def test_the_reconcilers_memory_limit_has_room_for_all_its_workers_at_their_limit():
    values = yaml.safe_load((CHART / "values.yaml").read_text())["componentReconciler"]
    limit = Rendering(maxMemory=values["resources"]["limits"]["memory"]).max_memory
    defaults = Rendering(**values["config"].get("rendering", {}))
    assert limit - defaults.max_processes * defaults.max_memory == 512 << 20


def test_the_reconciler_may_renew_timestamps_without_being_an_administrator(template):
    rules = template({})["ClusterRole/holdfast-component-reconciler:holdfast"]["rules"]
    (verbs,) = (e["verbs"] for e in rules if "components/status" in e.get("resources", ()))
    assert sorted(verbs) == ["patch", "update"]
