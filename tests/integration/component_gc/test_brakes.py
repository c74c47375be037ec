"""What keeps component-gc from deleting a whole catalog."""

import pytest

from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import API_SERVICE, CRD, NAMESPACE, SERVICE, Api
from tests.support.crds import wait_served
from tests.support.launcher import wait_healthy, wait_logged, wait_metric, wait_unhealthy
from tests.support.proxy import Proxy
from tests.support.solar import COMPONENT_REF, SWEEP_AT_ONCE, Solar
from tests.support.waiting import eventually


@pytest.fixture
def catalog(own_solar):
    own_solar.install(own_solar.component, own_solar.version)
    return own_solar


@pytest.fixture
def config(own_solar):
    return own_solar.watched(own_solar.component, own_solar.version)


def test_nothing_is_collected_while_the_version_crd_is_deleted(api, catalog, config, start):
    gc = start(config=config)
    catalog.add_protected("shop")
    catalog.add_version("slow", "other", finalizers=["example.com/slow"])
    api.delete(CRD, catalog.crd_name(catalog.version))
    api.wait_event("shop", "CollectionDeferred", "CRD is being deleted")

    api.set_finalizers(catalog.version, "slow", [])
    api.wait_gone(CRD, catalog.crd_name(catalog.version))
    wait_unhealthy(gc, "componentversions")
    assert not api.terminating(catalog.component, "shop")
    assert gc.metric("holdfast_collected_total") == 0

    api.delete(CRD, catalog.crd_name(catalog.component))  # an uninstall must still complete
    api.wait_gone(CRD, catalog.crd_name(catalog.component))


def test_a_version_crd_that_vanishes_during_the_count_collects_nothing(
    api, catalog, config, start, proxy
):
    name = catalog.crd_name(catalog.version)
    start(config=config, via=proxy)
    catalog.add_protected("shop")

    def remove_crd():
        api.delete(CRD, name)
        api.wait_gone(CRD, name)

    proxy.inject(r"GET .*/componentversions\?limit", times=1, after=remove_crd)
    api.delete(catalog.version, "shop-1")
    api.wait_event("shop", "CollectionDeferred")
    assert not proxy.seen("^DELETE")


def test_without_the_right_to_read_crds_it_protects_but_says_why_it_does_not_collect(
    api, solar, start, plane, tmp_path
):
    rights = [{"apiGroups": ["", solar.group], "resources": ["*"], "verbs": ["*"]}]
    start(via=plane.write_kubeconfig(tmp_path / "limited", token=api.token_with("gc", rights)))
    solar.add_protected("shop")
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "CollectionDeferred", "forbidden")
    assert solar.protected("shop")


@pytest.mark.parametrize("value", ["true", "ture"])
def test_the_keep_annotation_exempts_until_it_is_removed(api, solar, start, value):
    start()
    for name in ("shop", "deleted"):
        solar.add_protected(name, annotations={"holdfast.dev/keep": value})
        api.delete(solar.version, f"{name}-1")
        api.wait_event(name, "CollectionSkipped", "holdfast.dev/keep")
        assert not api.terminating(solar.component, name)
    api.delete(solar.component, "deleted")
    api.wait_gone(solar.component, "deleted")
    api.annotate(solar.component, "shop", {"holdfast.dev/keep": None})
    api.wait_gone(solar.component, "shop")


def test_a_keep_annotation_that_the_cache_has_not_seen_counts(api, solar, start, proxy):
    start(via=proxy)
    solar.add_protected("shop")
    solar.catch_up()
    proxy.freeze_watches(r"components\?")
    api.annotate(solar.component, "shop", {"holdfast.dev/keep": "true"})
    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "CollectionSkipped")
    assert {each.status for each in proxy.seen("DELETE .*/shop")} == {409}


def test_a_grace_period_lets_a_backup_bring_components_back_before_their_versions(
    api, solar, start
):
    gc = start(config={"gracePeriod": "1h"})
    uids = [
        solar.add_component(f"c{number}", finalizers=[COMPONENT_REF])["metadata"]["uid"]
        for number in range(5)
    ]
    wait_metric(gc, "holdfast_deferred_objects", 5)
    api.wait_event("c0", "CollectionDeferred", "grace period of 1h")
    for number in range(5):
        solar.add_version(f"c{number}-1", f"c{number}")
    wait_metric(gc, "holdfast_deferred_objects", 0)
    assert [api.uid(solar.component, f"c{number}") for number in range(5)] == uids

    api.delete(solar.version, "c0-1")  # a user's own delete does not wait
    api.delete(solar.component, "c0")
    api.wait_gone(solar.component, "c0")


def test_collection_follows_once_the_grace_period_is_over(api, solar, start):
    gc = start(config={"gracePeriod": "500ms"})
    solar.catch_up("shop")
    wait_logged(gc, "Unused, but not collected yet: the grace period of 0.5s")


def test_the_budget_stops_a_mass_collection(api, solar, start):
    for number in range(20):
        solar.add_component(f"c{number}", finalizers=[COMPONENT_REF])
    gc = start(config={"maxCollectionsPerMinute": 3, **SWEEP_AT_ONCE})
    wait_metric(gc, "holdfast_deferred_objects", 17)
    left = eventually(lambda: len(names := api.names(solar.component)) == 17 and names)
    api.wait_event(left[0], "CollectionDeferred", "budget of 3 a minute")
    assert gc.metric("holdfast_collected_total") == 3


def test_it_works_on_an_aggregated_api_and_takes_its_outage_for_no_answer(
    api, own_solar, config, start, tmp_path
):
    """A second kube-apiserver plays SolAr's server, so this cluster has no CRD for the kinds."""
    with ControlPlane() as backend:
        behind = Api(backend, api.namespace)
        behind.create(NAMESPACE, api.namespace)
        Solar(behind, own_solar.group).install(own_solar.component, own_solar.version)
        door = Proxy(backend, tmp_path / "door", {"Authorization": f"Bearer {backend.token}"})
        api.create(SERVICE, "solar", {"type": "ExternalName", "externalName": "localhost"})
        registration = {
            "group": own_solar.group,
            "version": "v1alpha1",
            "service": {"namespace": api.namespace, "name": "solar", "port": door.port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        api.create(API_SERVICE, f"v1alpha1.{own_solar.group}", registration)
        try:
            wait_served(api, own_solar.version)
            gc = start(config=config)
            own_solar.add_protected("shop")
            outage = door.inject("GET .*/componentversions", status=503)
            behind.delete(own_solar.version, "shop-1")
            api.wait_event("shop", "ReferrersUnknown")
            assert own_solar.protected("shop")
            outage.lift()
            api.wait_gone(own_solar.component, "shop")
            wait_healthy(gc)
        finally:
            api.delete(API_SERVICE, f"v1alpha1.{own_solar.group}")
            door.close()


def test_a_misspelt_referrer_is_not_taken_for_a_kind_without_objects(api, solar, start):
    solar.add_component("shop", finalizers=[COMPONENT_REF])
    solar.add_version("shop-1", "shop")
    api.delete(solar.component, "shop")
    typo = {"watchedResources": {"componentversions": {"resources": "componentversion"}}}
    start(config=typo, ready=False)
    api.wait_event("shop", "ReferrersUnknown", "componentversion")
    assert solar.protected("shop")


def test_one_poll_serves_all_that_wait_for_the_crd_brake(api, solar, start, proxy):
    for number in range(5):
        solar.add_component(f"c{number}", finalizers=[COMPONENT_REF])
    refusal = proxy.inject("customresourcedefinitions", status=403)
    gc = start(via=proxy, config=SWEEP_AT_ONCE)
    wait_metric(gc, "holdfast_deferred_objects", 5)
    counts, looks = gc.metric("holdfast_live_counts_total"), refusal.hits
    eventually(lambda: refusal.hits > looks)
    assert gc.metric("holdfast_live_counts_total") == counts
    refusal.lift()
    wait_metric(gc, "holdfast_collected_total", 5)
