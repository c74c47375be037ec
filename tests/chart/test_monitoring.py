import json
import re

import yaml

from holdfast_sandbox.prometheus import Prometheus
from tests.support.chart import CHART, KEYS, ROOT, WITH_BIN
from tests.support.deployed import Deployer, config_map
from tests.support.sets import COMPONENT_SET, spec_of
from tests.support.waiting import eventually


def test_prometheus_scrapes_each_service_and_alerts_without_a_leader(
    api, helm, run_pods, launch, tmp_path
):
    def query(expression):
        return prometheus.ask("query", query=expression)["result"]

    def firing():
        alerts = prometheus.ask("alerts")["alerts"]
        return {
            (e["labels"]["alertname"], e["labels"].get("name") or e["labels"]["job"])
            for e in alerts
            if e["state"] == "firing" and e["labels"]["alertname"] != "HoldfastErrorRateHigh"
        }

    helm.with_values("install", {"crds": {"solar": True}} | WITH_BIN)
    services = run_pods(*KEYS.values(), "recycle-bin")
    Deployer(api).deploy(config_map("a") | {"immutable": "perhaps"})
    api.create(COMPONENT_SET, "shop", spec_of("not a URL"))
    # The shard is in the rules but never scraped, like a Deployment that has no Pod.
    values = {
        "prometheusRule": {"enabled": True},
        "componentReconciler": {"shards": [{"name": "a"}]},
    }
    spec = helm.template(values)["PrometheusRule/holdfast-monitoring"]["spec"]
    rules = spec["groups"][0]["rules"]
    for rule in rules:
        rule["for"] = "1s"
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    jobs = {f"holdfast-{name}": each.port("metrics") for name, each in services.items()}
    prometheus = Prometheus(tmp_path / "prometheus", jobs, [tmp_path / "rules.yaml"], "500ms")
    launch.started.append(prometheus)
    prometheus.wait_until_ready()
    eventually(lambda: len(query("count_over_time(up[1m]) > 2 and up == 1")) == 6, "all are up")

    dashboard = json.loads((CHART / "files" / "dashboard.json").read_text())
    panels = [
        target["expr"].replace("$job", "holdfast-.+").replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    assert [each for each in panels if not query(each)] == []
    eventually(lambda: query("holdfast_component_state") and query("holdfast_component_set_state"))
    named = set(re.findall(r"(\w+)\{", " ".join([*panels, *(each["expr"] for each in rules)])))
    assert [each for each in named if not query(each)] == []
    (group,) = prometheus.ask("rules")["groups"]
    assert [each["health"] for each in group["rules"]] == ["ok"] * len(rules)

    missing = {("HoldfastNoLeader", "holdfast-component-reconciler-a")}
    missing |= {("HoldfastComponentFailed", "app"), ("HoldfastSetHalted", "shop")}
    eventually(lambda: firing() == missing, "only the missing shard and the failures are reported")
    summaries = {each["annotations"]["summary"] for each in prometheus.ask("alerts")["alerts"]}
    assert (
        "Component holdfast/app cannot be deployed, or has an object that has failed." in summaries
    )
    services["component-gc"].stop()
    stopped = {("HoldfastNoLeader", "holdfast-component-gc")}
    eventually(lambda: firing() == missing | stopped, "the alert fires")


def test_each_alert_has_a_runbook_entry():
    (group,) = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"]
    runbook = (ROOT / "docs" / "guides" / "alerts.md").read_text()
    entries = re.findall(r"^## (Holdfast\w+)$", runbook, re.M)
    assert entries == [each["alert"] for each in group["rules"]]
