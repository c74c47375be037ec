"""Our own services following API changes, with crdwatch and without."""

import pytest

from tests.support.api import API_WATCH, CRD, LEASE, Kind
from tests.support.apiwatch import Routes
from tests.support.crds import crd_version
from tests.support.launcher import wait_healthy, wait_logged, wait_metric, wait_unhealthy
from tests.support.waiting import eventually

FEATURE = "holdfast_feature_active"


@pytest.mark.parametrize("crdwatch", [True, False], ids=["crdwatch", "polling"])
def test_registry_protection_follows_install_upgrade_and_removal_in_place(
    api, own_solar, launch, start, crdwatch
):
    solar = own_solar
    solar.install(solar.registry, solar.binding)
    config = solar.watched(*solar.registry_kinds)
    newer = Kind(f"{solar.group}/v1", "targets", "Target")
    config["watchedResources"]["targets"] = {
        "apiVersions": [solar.target.api_version, newer.api_version]
    }
    config["features"] = {"targets": {"requiresFields": ["targets.spec"]}}
    config["client"] = {"discoveryPeriod": "1h" if crdwatch else "1s"}
    if crdwatch:
        start()
    service = launch("registry-protection", config=config, elect=True)
    identity = wait_logged(service, "became the leader")["identity"]
    name = f"holdfast-registry-protection-{api.namespace}"
    assert eventually(lambda: api.get(API_WATCH, name))["spec"]["features"].keys() == {"targets"}
    solar.add_registry("main")
    assert service.metric(FEATURE) == 0

    solar.install(solar.target)
    solar.add_target("edge", "main")
    solar.wait_registry("main", protected=True)
    wait_metric(service, FEATURE, 1)

    api.delete(solar.registry, "main")
    (old,) = api.get(CRD, solar.crd_name(newer))["spec"]["versions"]
    versions = [
        {**old, "served": False},
        crd_version("v1", old["schema"]["openAPIV3Schema"], storage=False),
    ]
    api.patch(CRD, solar.crd_name(newer), {"spec": {"versions": versions}})
    eventually(
        lambda: (
            service.logged("starting iteration")[-1]["resolved"].get("targets") == newer.api_version
        )
    )
    solar.catch_up_registries()
    assert solar.registry_protected("main")

    api.delete(CRD, solar.crd_name(newer))
    wait_metric(service, FEATURE, 0)
    api.wait_gone(solar.registry, "main")
    wait_healthy(service)

    api.delete(CRD, solar.crd_name(solar.binding))
    wait_unhealthy(service, "required resource registrybindings")
    api.wait_gone(CRD, solar.crd_name(solar.binding))
    solar.install(solar.binding)
    wait_healthy(service)
    solar.catch_up_registries()
    lease = api.get(LEASE, name)["spec"]
    assert (lease["holderIdentity"], lease["leaseTransitions"]) == (identity, 0)
    assert len(service.logged("listening")) == 2


def test_standbys_reload_too_and_a_false_signal_reloads_nobody(api, launch, start, proxy):
    routes = Routes(api)
    config = {
        "watchedResources": {
            "routes": {"resources": "routes", "apiVersion": f"{routes.group}/v1", "optional": True}
        },
        "client": {"discoveryPeriod": "1h"},
    }
    crdwatch = start()
    leader = launch("component-gc", config=config, elect=True)
    wait_logged(leader, "became the leader")
    standby = launch("component-gc", config=config, elect=True, via=proxy)
    name = f"holdfast-component-gc-{api.namespace}"
    routes.wait(name, unavailable=["routes"])
    routes.install("v1")
    for replica in (leader, standby):
        wait_metric(replica, "holdfast_iterations_total", 2)

    crdwatch.kill()
    looks = len(proxy.seen(f"GET /apis/{routes.group}/v1$"))
    api.patch(API_WATCH, name, {"status": {"revision": 99, "resolved": None}}, "status")
    eventually(lambda: len(proxy.seen(f"GET /apis/{routes.group}/v1$")) >= looks + 2)
    assert standby.metric("holdfast_iterations_total") == 2
    assert not proxy.seen("^(?!GET)")

    api.delete(API_WATCH, name)
    eventually(lambda: api.get(API_WATCH, name))


def test_a_service_is_healthy_without_the_apiwatch_crd(solar, launch, proxy):
    proxy.inject("/apiwatches", status=404)
    gc = launch("component-gc", via=proxy)
    wait_logged(gc, "no APIWatch")
    solar.catch_up()
    wait_healthy(gc)
    assert not gc.logged("list or watch failed")
