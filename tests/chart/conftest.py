import pytest

from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import NAMESPACE, Api
from tests.support.chart import NO_SERVICE_NETWORK, Helm, run_deployment


@pytest.fixture
def plane():
    """A cluster of the test's own, without CRDs."""
    with ControlPlane(NO_SERVICE_NETWORK) as running:
        yield running


@pytest.fixture
def api(plane):
    api = Api(plane, "holdfast")
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create(NAMESPACE, api.namespace, metadata={"labels": restricted})
    return api


@pytest.fixture
def helm(plane, api, tmp_path):
    return Helm(tmp_path, plane)


@pytest.fixture
def template(tmp_path):
    return Helm(tmp_path).template


@pytest.fixture
def run_pods(api, launch, tmp_path):
    def run(*components):
        started = {n: run_deployment(api, launch, f"holdfast-{n}", tmp_path) for n in components}
        for process in started.values():
            process.wait_until_ready()
        return started

    return run
