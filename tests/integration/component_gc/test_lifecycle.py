"""Protection and collection when nothing goes wrong."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.api import CRD, NAMESPACE, Kind
from tests.support.crds import wait_served
from tests.support.launcher import wait_logged, wait_metric
from tests.support.solar import COMPONENT_REF, SWEEP_AT_ONCE, Solar
from tests.support.waiting import eventually


def test_a_version_protects_its_component_and_the_last_one_going_collects_it(api, solar, start):
    gc = start()
    solar.add_protected("shop")
    solar.add_version("shop-2", "shop")
    wait_metric(gc, "holdfast_protected_objects", 1)

    api.delete(solar.version, "shop-1")
    solar.catch_up()
    assert solar.protected("shop") and not api.terminating(solar.component, "shop")

    api.delete(solar.version, "shop-2")
    api.wait_gone(solar.component, "shop")
    api.wait_event("shop", "Collected")
    wait_metric(gc, "holdfast_collected_total", 2)
    wait_metric(gc, "holdfast_protected_objects", 0)
    entry = wait_logged(gc, "collected", key=f"{api.namespace}/shop")
    assert entry["reconcileID"] and entry["controller"] == "component"


def test_deleting_a_component_in_use_waits_and_names_the_versions(api, solar, start):
    gc = start()
    solar.add_protected("shop")
    solar.add_version("shop-2", "shop")
    api.delete(solar.component, "shop")

    event = api.wait_event("shop", "DeletionBlocked", "shop-1, ComponentVersion shop-2")
    assert event["type"] == "Warning"
    assert event["involvedObject"]["uid"] == api.uid(solar.component, "shop")
    wait_metric(gc, "holdfast_blocked_objects", 1)

    api.delete(solar.version, "shop-1")
    api.wait_event("shop", "DeletionBlocked", "used by ComponentVersion shop-2")
    assert len(api.events("shop", "DeletionBlocked")) == 1

    api.delete(solar.version, "shop-2")
    api.wait_gone(solar.component, "shop")
    wait_metric(gc, "holdfast_released_total", 1)
    assert gc.metric("holdfast_blocked_objects") == gc.metric("holdfast_collected_total") == 0


def test_a_replacement_made_at_once_keeps_the_component(api, solar, start):
    start()
    solar.add_protected("shop")
    api.delete(solar.version, "shop-1")
    solar.add_version("shop-2", "shop")
    solar.catch_up()
    solar.wait_protected("shop")
    assert not api.terminating(solar.component, "shop")


def test_only_the_finalizer_makes_a_component_collectable(api, solar, start):
    start(config=SWEEP_AT_ONCE)
    solar.add_component("draft")
    solar.add_component("marked")
    api.set_finalizers(solar.component, "marked", [COMPONENT_REF])
    api.wait_gone(solar.component, "marked")
    solar.catch_up()
    assert api.finalizers(solar.component, "draft") == []


def test_terminating_versions_do_not_count(api, solar, start):
    start()
    solar.add_protected("shop")
    api.set_finalizers(solar.version, "shop-1", ["example.com/release"])
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")

    solar.add_component("shop")
    solar.catch_up()
    assert api.finalizers(solar.component, "shop") == []
    assert api.finalizers(solar.version, "shop-1") == ["example.com/release"]


def test_the_start_sweeps_orphans_and_protects_what_was_waiting(api, solar, start):
    solar.add_component("orphan", finalizers=[COMPONENT_REF])
    solar.add_component("used")
    solar.add_version("used-1", "used")
    solar.add_version("early-1", "early")
    start(config={"sweepDelay": "200ms"})
    api.wait_gone(solar.component, "orphan")
    solar.wait_protected("used")
    solar.add_component("early")
    solar.wait_protected("early")


def test_repointing_a_version_reconciles_both_parents(api, solar, start):
    start()
    solar.add_protected("old")
    solar.add_component("new")
    api.patch(solar.version, "old-1", {"spec": {"componentRef": {"name": "new"}}})
    solar.wait_protected("new")
    api.wait_gone(solar.component, "old")


def test_an_erased_finalizer_comes_back_beside_the_others(api, solar, start):
    start()
    solar.add_protected("shop")
    api.set_finalizers(solar.component, "shop", ["example.com/other"])
    api.wait_finalizers(solar.component, "shop", ["example.com/other", COMPONENT_REF])


def test_a_component_deleted_before_it_was_protected_is_reported_not_retried(
    api, solar, start, proxy
):
    start(via=proxy)
    solar.add_component("late", finalizers=["example.com/other"])
    api.delete(solar.component, "late")
    solar.catch_up()
    solar.add_version("late-1", "late")
    api.wait_event("late", "ProtectionTooLate", "late-1")
    assert not proxy.seen("PATCH .*/components/late")


def test_odd_versions_harm_nobody(api, solar, start):
    gc = start()
    for number, spec in enumerate(
        [None, {}, {"componentRef": None}, {"componentRef": {"name": ""}}]
    ):
        api.create(solar.version, f"empty-{number}", spec)
    solar.add_version("escaping", "../../../secrets")
    header = {"apiVersion": solar.version.api_version, "kind": "ComponentVersion"}
    deep = json.dumps(
        {
            **header,
            "metadata": {"name": "deep-1"},
            "spec": {"componentRef": {"name": "deep"}, "x": 0},
        }
    ).replace('"x": 0', '"x": ' + "[" * 3000 + "]" * 3000)
    api.request("POST", api.path(solar.version), deep)
    solar.add_component("deep")
    solar.wait_protected("deep")
    solar.catch_up()
    assert gc.metric("controller_runtime_reconcile_errors_total") == 0
    api.delete(solar.version, "deep-1")


def test_namespaces_are_separate_and_one_instance_can_serve_all(own_solar, new_namespace, start):
    own_solar.install(own_solar.component, own_solar.version)
    start("--namespace=", config=own_solar.watched(own_solar.component, own_solar.version))
    other = Solar(new_namespace(), own_solar.group)
    own_solar.add_protected("shop")
    other.add_protected("shop")
    other.api.delete(other.version, "shop-1")
    other.api.wait_gone(other.component, "shop")
    assert own_solar.protected("shop")


def test_a_limited_instance_leaves_other_namespaces_alone(solar, new_namespace, start):
    other = Solar(new_namespace())
    other.add_component("orphan", finalizers=[COMPONENT_REF])
    start(config=SWEEP_AT_ONCE)
    solar.catch_up()
    assert other.protected("orphan")


def test_a_terminating_namespace_refuses_the_event_which_is_logged_once(api, solar, start, proxy):
    gc = start(via=proxy)
    solar.add_protected("shop")
    api.delete(NAMESPACE, api.namespace)
    api.delete(solar.component, "shop")
    assert "shop-1" in wait_logged(gc, "Event not written")["message"]
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    assert gc.stop() == 0
    assert len(proxy.seen("POST .*/events")) == 1


def test_mass_deletion_shares_its_live_counts_and_its_writes_to_the_journal(
    api, solar, start, proxy
):
    def orphan(number):
        solar.add_component(f"c{number}", finalizers=[COMPONENT_REF])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(orphan, range(200)))
    gc = start(via=proxy, config=SWEEP_AT_ONCE)
    wait_metric(gc, "holdfast_collected_total", 200)
    eventually(lambda: not api.list(solar.component))
    lists = proxy.seen(r"GET .*/componentversions\?limit")
    assert len(lists) < 200 / 3
    assert len(proxy.seen("PATCH .*/configmaps/")) < 200 / 10
    assert not proxy.seen("fieldSelector=spec")


def test_a_settled_cluster_costs_no_writes_even_when_resynced(api, solar, start, proxy):
    gc = start(via=proxy, config={"syncPeriod": "100ms"})
    solar.add_protected("shop")
    solar.add_component("draft")
    solar.add_protected("blocked")
    api.delete(solar.component, "blocked")
    api.wait_event("blocked", "DeletionBlocked")
    writes = len(proxy.writes())
    reconciles = gc.metric("controller_runtime_reconcile_total")
    eventually(lambda: gc.metric("controller_runtime_reconcile_total") > reconciles + 30)
    assert len(proxy.writes()) == writes


def test_a_dry_run_counts_each_step_once_and_writes_nothing(api, solar, start, proxy):
    solar.add_component("orphan", finalizers=[COMPONENT_REF])
    solar.add_component("deleted", finalizers=[COMPONENT_REF])
    api.delete(solar.component, "deleted")
    solar.add_component("shop")
    solar.add_version("shop-1", "shop")
    dry = start("--dry-run", via=proxy, elect=True, config={"syncPeriod": "100ms", **SWEEP_AT_ONCE})
    wait_logged(dry, "dry run", would="protect", object=f"Component {api.namespace}/shop")
    api.delete(solar.version, "shop-1")
    wait_logged(dry, "dry run", would="collect", object=f"Component {api.namespace}/shop")
    reconciles = dry.metric("controller_runtime_reconcile_total")
    eventually(lambda: dry.metric("controller_runtime_reconcile_total") > reconciles + 15)

    counts = {
        action: dry.metric("holdfast_dry_run_actions_total", action=action)
        for action in ("protect", "release", "collect")
    }
    assert counts == {"protect": 1, "release": 1, "collect": 2}
    assert dry.metric("holdfast_collected_total") == 0

    start(elect=True, config=SWEEP_AT_ONCE)
    api.wait_gone(solar.component, "orphan")
    assert dry.stop() == 0
    assert not proxy.seen("^(?!GET)") and not proxy.seen("leases")


def test_a_low_rate_limit_slows_a_mass_collection_but_does_not_starve_it(api, solar, start):
    for number in range(20):
        solar.add_component(f"c{number}", finalizers=[COMPONENT_REF])
    gc = start(config={"client": {"qps": 7, "burst": 1}, **SWEEP_AT_ONCE})
    wait_metric(gc, "holdfast_collected_total", 20)
    age = time.time() - gc.metric("process_start_time_seconds")
    assert gc.metric("rest_client_requests_total") <= 7 * (age + 1) + 5  # and the watches


def test_protection_holds_through_every_api_version(api, own_solar, start):
    solar = own_solar
    solar.install(solar.component, solar.version)
    (usual,) = api.get(CRD, solar.component.crd_name)["spec"]["versions"]
    versions = [usual, {**usual, "name": "v2", "storage": False}]
    api.patch(CRD, solar.component.crd_name, {"spec": {"versions": versions}})
    wait_served(api, other := Kind(f"{solar.group}/v2", "components", "Component"))
    start(config=solar.watched(solar.component, solar.version))
    solar.add_protected("shop")
    api.delete(other, "shop")
    api.wait_event("shop", "DeletionBlocked")
    assert api.finalizers(other, "shop") == [COMPONENT_REF]
