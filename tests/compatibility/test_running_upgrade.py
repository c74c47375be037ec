"""Replacing each running service of an earlier release, as a rolling update does."""

import pytest
import yaml

from holdfast_cli.catalog import crd_manifests
from holdfast_cli.local import renderer_variables
from holdfast_inspect.services import SERVICES
from tests.compatibility.deployed import bind, claim, deployed
from tests.compatibility.release import HERE
from tests.fixtures.upgrade import record
from tests.support.api import CONFIG_MAP
from tests.support.apiwatch import QUICK, Routes
from tests.support.deployed import COMPONENT, Deployer, config_map
from tests.support.launcher import QUICK_LEASE, wait_healthy, wait_logged
from tests.support.waiting import eventually
from tests.support.workloads import wait_all_ready


@pytest.mark.parametrize("commit", sorted(each.stem for each in (HERE / "surfaces").iterdir()))
def test_the_new_services_take_over_and_finish_the_work(plane, api, solar, launch, earlier):
    def start_all(names, variables):
        return [
            launch(
                name,
                config={"leaderElection": QUICK_LEASE, **(QUICK if name == "crdwatch" else {})},
                via=plane.kubeconfig,
                elect=True,
                env=renderer_variables() | variables,
            )
            for name in names
        ]

    released = [name for name in SERVICES if f"services/{name}" in earlier["PYTHONPATH"]]
    old, app, routes = start_all(released, earlier), Deployer(api), Routes(api)
    app.deploy(config_map("first"))
    app.deploy(claim("data"), name="data")
    bind(api, "data")
    record.deploy(app, yaml.safe_load((record.HERE / "sources.yaml").read_text()))
    record.settle(app)
    solar.add_protected("shop")
    solar.add_bound("main")
    api.delete(solar.registry, "main")
    routes.watch()
    routes.install()
    routes.wait_version("v1beta1")
    before = deployed(api)

    plane.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=crd_manifests())
    new = start_all(SERVICES, {})
    assert [each.stop() for each in old] == [0] * len(old)
    for each in new:
        wait_logged(each, "starting workers")
        wait_healthy(each)
    for name in api.names(COMPONENT):
        app.pass_once(name)
    wait_all_ready(app)
    assert deployed(api) == before
    assert solar.protected("shop") and solar.registry_protected("main")

    api.delete(solar.version, "shop-1")
    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.component, "shop")
    api.wait_gone(solar.registry, "main")
    routes.serve("v1beta1", "v1")
    routes.wait_version("v1")
    app.update(config_map("renamed"))
    assert api.get(CONFIG_MAP, "first") is None and app.store()
    api.delete(COMPONENT, "app")
    eventually(lambda: not (api.get(CONFIG_MAP, "renamed") or app.store()), "all of it is gone")
