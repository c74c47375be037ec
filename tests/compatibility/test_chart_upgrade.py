"""Upgrading each earlier release's chart, as the manual says."""

from importlib.metadata import version

import pytest

from holdfast_sandbox.control_plane import ControlPlane
from tests.compatibility.release import HERE
from tests.support.api import CRD, DEPLOYMENT, Api
from tests.support.chart import CHART, NO_SERVICE_NETWORK, REPOSITORY, Helm
from tests.support.deployed import COMPONENT, Deployer


@pytest.fixture
def plane():
    with ControlPlane(NO_SERVICE_NETWORK) as running:
        yield running


@pytest.mark.parametrize("commit", sorted(each.stem for each in (HERE / "surfaces").iterdir()))
def test_an_upgrade_keeps_your_values_and_brings_the_new_defaults(plane, earlier, tmp_path):
    helm, api = Helm(tmp_path, plane), Api(plane, "holdfast")
    values = {"crdwatch": {"replicaCount": 2}, "webhook": {"enabled": True}}
    helm.with_values(
        "install", values, "--create-namespace", chart=tmp_path / "earlier/charts/holdfast"
    )
    uid = Deployer(api).create()["metadata"]["uid"]

    helm("upgrade", "holdfast", CHART, "--reset-then-reuse-values")

    specs = {found["metadata"]["name"]: found["spec"] for found in api.list(DEPLOYMENT)}
    assert specs["holdfast-crdwatch"]["replicas"] == 2 and "holdfast-notifier" in specs
    images = {spec["template"]["spec"]["containers"][0]["image"] for spec in specs.values()}
    assert images == {f"{REPOSITORY}:{version('holdfast')}"}
    assert "componentsets.holdfast.dev" in api.names(CRD)
    assert "dataPolicy" in str(api.get(CRD, COMPONENT.crd_name)["spec"])
    assert api.uid(COMPONENT, "app") == uid
