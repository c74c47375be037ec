"""`holdfast doctor` on a release whose services do not run."""

import json

import pytest

from holdfast_component_reconciler.facade import OPERATOR
from tests.support.api import DEPLOYMENT, LEASE
from tests.support.chart import WITH_BIN
from tests.support.data import CLAIM, SIZE
from tests.support.deployed import Deployer, config_map
from tests.support.recycle_bin import KEEP_VOLUME
from tests.support.rules import RuleObject
from tests.support.solar import Solar


@pytest.fixture
def doctor(holdfast):
    """Gives the messages of one severity, by their subjects."""

    def run(severity="fault"):
        status, out, _ = holdfast("doctor", "-ojson", limited=False)
        report = json.loads(out)
        assert status == bool(report["faults"])
        rows = report["findings"]
        return {row["subject"]: row["message"] for row in rows if row["severity"] == severity}

    return run


def test_pods_that_never_start_are_a_fault(api, helm, run_pods, doctor):
    helm.with_values(
        "install", {"crdwatch": {"config": {"leaderElection": {"leaderElect": False}}}}
    )
    faults = doctor()
    assert faults.keys() == {
        "Deployment holdfast/holdfast-crdwatch",
        *(f"Lease holdfast/{name}" for name in api.names(LEASE)),
    }
    assert len(faults) == 5
    assert all("kubectl get deployments,pods -n holdfast" in text for text in faults.values())

    run_pods("notifier")
    counts = {"replicas": 1, "readyReplicas": 1}
    api.patch(DEPLOYMENT, "holdfast-crdwatch", {"status": counts}, "status")
    assert faults.keys() - doctor().keys() == {
        "Deployment holdfast/holdfast-crdwatch",
        "Lease holdfast/holdfast-notifier",
    }


def test_finalizers_that_an_uninstall_has_left_are_a_fault(api, helm, run_pods, doctor, holdfast):
    helm.with_values("install", WITH_BIN | {"crds": {"solar": True}})
    names = "component-reconciler", "registry-protection", "recycle-bin", "component-gc"
    services, app = run_pods(*names), Deployer(api)
    app.deploy(config_map("kept"))
    app.wait("Ready")
    Solar(api).add_protected("shop")
    RuleObject(api, "claims").create(preset="claims").wait()
    for service in services.values():
        service.stop()
    api.create(CLAIM, "data", SIZE, {"finalizers": [KEEP_VOLUME]})
    helm("uninstall", "holdfast")

    faults = doctor()
    assert "is left on Component holdfast/app and 1 more" in faults[OPERATOR]
    assert {text.rpartition("holdfast release ")[2] for text in faults.values()} == set(names[:3])
    assert any("unless SolAr's own controller runs" in text for text in doctor("note").values())
    for name in names:
        assert holdfast("release", name, "--yes", limited=False)[0] == 0
    assert doctor() == {}


def test_a_disabled_services_finalizer_is_a_fault_unless_upstream_has_it(api, helm, doctor):
    values = {"componentReconciler": {"enabled": False}, "crds": {"componentOperator": True}}
    helm.with_values("install", values)
    Deployer(api).create(metadata={"finalizers": [OPERATOR]})
    assert "holdfast release component-reconciler" in doctor()[OPERATOR]
    held = {"renewTime": "2100-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15}
    api.create(LEASE, OPERATOR, {"holderIdentity": "upstream", **held})
    assert OPERATOR not in doctor()
