"""APIWatch statuses."""

import pytest

from tests.support.api import API_SERVICE, API_WATCH, CRD, Kind, Refused, managers_of_label
from tests.support.apiwatch import Routes
from tests.support.crds import crd_spec, install_kind
from tests.support.launcher import wait_metric
from tests.support.waiting import eventually

CHECKS = "holdfast_crdwatch_checks_total"
STATUS_WRITE = "PUT .*/apiwatches/w/status"


def schema(**filters):
    def mapping(**properties):
        return {"type": "object", "properties": properties}

    def many(item):
        return {"type": "array", "items": item}

    return mapping(spec=mapping(rules=many(mapping(filters=many(mapping(**filters))))))


def wait_for_checks(service, count, result="equal"):
    before = service.metric(CHECKS, result=result)
    eventually(lambda: service.metric(CHECKS, result=result) >= before + count)


def test_install_upgrade_and_removal_each_ask_for_one_reload(api, routes, start, plane):
    service = start()
    routes.watch(features={"routing": {"requires": ["routes"]}})
    first = routes.wait(
        revision=0, resolved={}, unavailable=["routes"], activeFeatures=[], observedGeneration=1
    )
    assert routes.condition("Ready")["status"] == "True"

    routes.install()
    assert routes.wait_version("v1beta1")["activeFeatures"] == ["routing"]
    routes.serve("v1")
    assert routes.wait_version("v1")["revision"] == 2
    api.wait_event("w", "ReloadRequested", f"{routes.group}/v1beta1 -> {routes.group}/v1")
    routes.uninstall()
    routes.wait(revision=3, digest=first["digest"], activeFeatures=[])
    wait_metric(service, "holdfast_crdwatch_reloads_total", 3, cause="changed")
    table = plane.kubectl("get", "apiwatch/w", "-n", api.namespace).split()
    assert table[1:6] == ["READY", "REASON", "REVISION", "UNAVAILABLE", "FEATURES"]
    assert (table[8], table[10]) == ("True", "3")


def test_an_edit_is_resolved_without_waiting_for_the_debounce(api, routes, start):
    routes.install()
    start({"debounce": "1h"})
    routes.watch()
    routes.wait_version("v1beta1")
    fields = {
        "known": {"requiresFields": ["apps.spec.template.spec.containers.ports.containerPort"]},
        "unknown": {"requiresFields": ["apps.spec.template.spec.containers.nothing"]},
    }
    apps = {"apps": {"resources": "deployments", "apiVersion": "apps/v1"}, "routes": None}
    api.patch(API_WATCH, "w", {"spec": {"watchedResources": apps, "features": fields}})
    routes.wait(
        observedGeneration=2, revision=1, resolved={"apps": "apps/v1"}, activeFeatures=["known"]
    )


def test_a_schema_only_upgrade_switches_a_feature(routes, start):
    routes.install(schema=schema(other={"type": "string"}))
    start()
    routes.watch(features={"cors": {"requiresFields": ["routes.spec.rules.filters.cors"]}})
    routes.wait_reason("Resolved")
    assert routes.status()["activeFeatures"] == []
    routes.serve("v1beta1", schema=schema(cors={"type": "object"}))
    routes.wait(activeFeatures=["cors"])


def test_changes_that_leave_the_resolution_equal_write_nothing_nor_does_a_restart(
    api, routes, start, proxy
):
    routes.install()
    routes.watch()
    service = start(via=proxy)
    routes.wait_version("v1beta1")
    api.wait_event("w", "Resolved")

    install_kind(api, Kind(f"{routes.group}/v1", "others", "Other"))
    routes.serve("v1beta1", "v1alpha1")
    wait_for_checks(service, 2)
    service.kill()
    successor = start(via=proxy)
    eventually(lambda: successor.metric(CHECKS, result="equal") >= 4)
    assert len(proxy.seen(STATUS_WRITE)) == 1 and not api.events("w", "ReloadRequested")
    assert all(
        "PartialObjectMetadata" in each.headers["Accept"]
        for each in proxy.seen("customresourcedef")
    )


def test_other_groups_and_metadata_changes_trigger_nothing(api, routes, start):
    routes.install()
    routes.watch()
    service = start()
    routes.wait_version("v1beta1")
    triggers = "holdfast_crdwatch_triggers_total"
    api.annotate(CRD, routes.crd, {"a": "b"})
    Routes(api, f"other.{routes.group}").install()
    routes.serve("v1")
    routes.wait_version("v1")
    assert service.metric(triggers, kind="CustomResourceDefinition") == 1


def test_a_crd_that_is_established_late_is_picked_up(api, routes, start):
    routes.watch()
    service = start()
    routes.wait_version(None)
    for plural, kind in (("rates", "Rate"), ("routes", "Route")):
        spec = crd_spec(Kind(f"{routes.group}/v1", plural, kind))
        spec["names"]["shortNames"] = ["rt"]  # the conflict holds the second one back
        crd = api.create(CRD, f"{plural}.{routes.group}", spec)
        eventually(lambda name=crd["metadata"]["name"]: api.get(CRD, name)["status"]["conditions"])
    wait_for_checks(service, 3)
    # This one is checked later and for as long, so the first has gone quiet by its end.
    Routes(api, f"other.{routes.group}").watch("later")
    wait_for_checks(service, 3)
    assert routes.status()["unavailable"] == ["routes"]

    conditions = [{"type": each, "status": "True"} for each in ("NamesAccepted", "Established")]
    status = {"acceptedNames": crd["spec"]["names"], "conditions": conditions}
    api.patch(CRD, routes.crd, {"status": status}, "status")
    assert routes.wait_version("v1")["revision"] == 1


def test_lagging_discovery_is_caught_without_another_event(routes, start, proxy):
    routes.watch()
    start({"stableChecks": 1000}, via=proxy)
    routes.wait_version(None)
    lag = proxy.inject(f"GET /apis/{routes.group}/v1beta1$", status=404)
    routes.install()
    hits = lag.hits
    eventually(lambda: lag.hits >= hits + 2)
    lag.lift()
    routes.wait_version("v1beta1")


def test_an_outage_drops_nothing_asks_for_one_reload_and_is_retried(
    api, routes, start, proxy, holdfast
):
    routes.install()
    routes.watch(features={"routing": {"requires": ["routes"]}})
    service = start(via=proxy)
    before = routes.wait_version("v1beta1")
    outage = proxy.inject(f"GET /apis/{routes.group}/", status=503)
    routes.serve("v1beta1")
    assert "503" in routes.wait_reason("DiscoveryFailed")["message"]
    assert service.metric(CHECKS, result="error") >= 6
    wait_for_checks(service, 7, "error")
    routes.wait(revision=1, digest=before["digest"], activeFeatures=["routing"])
    status, out, _ = holdfast("doctor", "--service=crdwatch")
    assert status == 1 and f"FAULT  APIWatch {api.namespace}/w: DiscoveryFailed" in out

    outage.lift()
    routes.wait_reason("Resolved")
    assert routes.status()["revision"] == 1
    assert f"APIWatch {api.namespace}/w: revision 1" in holdfast("doctor", "--service=crdwatch")[1]


def test_a_required_resource_that_is_missing_is_named_until_it_comes(routes, start):
    start()
    routes.watch(optional=False)
    assert "required resource routes" in routes.wait_reason("RequiredResourceMissing")["message"]
    routes.install()
    routes.wait_reason("Resolved")
    routes.uninstall()
    routes.wait_reason("RequiredResourceMissing")
    routes.wait(revision=2, resolved={}, unavailable=["routes"])


def test_a_hanging_group_holds_up_no_other_and_discovery_is_shared(api, routes, start, proxy):
    broken = Routes(api, f"broken.{routes.group}")
    proxy.inject(f"GET /apis/{broken.group}/", hang=True)
    names = [f"w{number}" for number in range(20)]
    for name in names:
        broken.watch(f"a-{name}")
        routes.watch(name)
    start({"concurrency": 2, "stableChecks": 1, "recheckInterval": "1h"}, via=proxy)
    for name in names:
        routes.wait_version(None, name)
    assert len(proxy.seen(f"GET /apis/{routes.group}/v1$")) <= 2


def test_an_api_service_without_a_backend_is_an_error_not_an_absence(api, routes, start):
    routes.watch()
    start()
    routes.wait_version(None)
    spec = {
        "group": routes.group,
        "version": "v1",
        "service": {"namespace": api.namespace, "name": "none"},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    api.create(API_SERVICE, f"v1.{routes.group}", spec)
    try:
        routes.wait_reason("DiscoveryFailed")
    finally:
        api.delete(API_SERVICE, f"v1.{routes.group}")
    routes.wait_reason("Resolved")


def test_a_lost_reply_counts_a_revision_once(routes, start, proxy):
    routes.watch()
    service = start(via=proxy)
    routes.wait_version(None)
    proxy.inject(STATUS_WRITE, times=1, lose_reply=True)
    routes.install()
    routes.wait_version("v1beta1")
    wait_for_checks(service, 1)
    assert routes.status()["revision"] == 1


MAPS = {"resources": "configmaps", "apiVersion": "v1"}


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"watchedResources": {"a": {"resources": "maps"}}},
        {"watchedResources": {"a": {**MAPS, "apiVersions": ["v1"]}}},
        {"watchedResources": {"a": {**MAPS, "apiVersion": "../v1"}}},
        {"watchedResources": {"a": MAPS}, "features": {"f": {"requires": ["b"]}}},
        {"watchedResources": {"a": MAPS}, "features": {"f": {"requiresFields": ["a"]}}},
    ],
)
def test_the_schema_refuses_a_malformed_spec(api, spec):
    with pytest.raises(Refused, match="422"):
        api.create(API_WATCH, "w", spec)


def test_what_the_schema_cannot_refuse_gets_a_condition(routes, start):
    start()
    routes.watch(features={"f": {"requiresFields": ["ruotes.spec"]}})
    assert "nearest valid name is routes" in routes.wait_reason("InvalidSpec")["message"]


def test_a_status_write_leaves_the_metadata_its_managers(api, routes, start):
    routes.watch()
    api.patch(API_WATCH, "w", {"metadata": {"labels": {"team": "a"}}}, manager="theirs")
    start()
    routes.wait(observedGeneration=1)
    assert managers_of_label(api.get(API_WATCH, "w"), "team") == ["theirs"]
