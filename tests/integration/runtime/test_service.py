"""A service as a process: iterations, probes, metrics, shutdown and exit statuses."""

import signal
import socket
import sys

from holdfast_sandbox.processes import free_ports
from tests.support.api import CRD
from tests.support.launcher import wait_exit, wait_healthy, wait_logged, wait_unhealthy
from tests.support.waiting import eventually


def test_it_waits_for_its_crds_names_them_and_then_starts_work(api, own_solar, launch):
    config = own_solar.watched(own_solar.component, own_solar.version)
    gc = launch("component-gc", config=config, ready=False)
    assert own_solar.group in wait_unhealthy(gc, "required resource componentversions")
    assert gc.probe("/healthz") == (
        500,
        "[-]iteration failed: reason withheld\n[+]ping ok\nhealthz check failed\n",
    )
    assert gc.probe("/healthz?exclude=iteration") == (200, "ok")
    assert gc.probe("/readyz")[0] == 500
    assert gc.metric("holdfast_iteration_failing") == 1

    own_solar.install(own_solar.component, own_solar.version)
    own_solar.catch_up()
    wait_healthy(gc)
    assert gc.probe("/readyz") == (200, "ok")


def test_it_moves_to_the_next_served_version_without_a_restart(api, own_solar, launch):
    own_solar.install(own_solar.component, own_solar.version)
    config = own_solar.watched(own_solar.component)
    candidates = [f"{own_solar.group}/{version}" for version in ("v1", "v1alpha1")]
    config["watchedResources"]["componentversions"] = {"apiVersions": candidates}
    gc = launch("component-gc", config=config)
    own_solar.add_protected("shop")

    name = own_solar.crd_name(own_solar.version)
    (old,) = api.get(CRD, name)["spec"]["versions"]

    def serve_only(version):
        versions = [{**old, "served": False}, {**old, "name": version, "storage": False}]
        api.patch(CRD, name, {"spec": {"versions": versions}})

    serve_only("v9")
    wait_unhealthy(gc, "is not served, but")
    api.wait_event("shop", "ReferrersUnknown")
    serve_only("v1")
    wait_healthy(gc)
    assert gc.logged("starting iteration")[-1]["resolved"]["componentversions"] == candidates[0]
    assert own_solar.protected("shop") and not api.terminating(own_solar.component, "shop")


REPORTING_FREED_CACHES = """
import gc, json, sys, weakref
from holdfast_common.kube.cache import Cache
from holdfast_component_gc.service import main

def put(self, key, new, put=Cache.put):
    if key.name == "shop-1":
        weakref.finalize(self, print, json.dumps({"msg": "cache freed"}), flush=True)
    return put(self, key, new)

Cache.put = put
gc.disable()
sys.exit(main(sys.argv[1:]))
"""


def test_a_reload_frees_the_old_caches(api, own_solar, launch):
    own_solar.install(own_solar.component, own_solar.version)
    config = own_solar.watched(own_solar.component, own_solar.version)
    gc = launch(
        "component-gc", config=config, program=[sys.executable, "-c", REPORTING_FREED_CACHES]
    )
    own_solar.add_protected("shop")
    name = own_solar.crd_name(own_solar.version)
    (old,) = api.get(CRD, name)["spec"]["versions"]
    api.patch(CRD, name, {"spec": {"versions": [{**old, "served": False}]}})
    wait_logged(gc, "cache freed")
    assert len(gc.logged("starting iteration")) == 2


def test_it_stays_up_while_discovery_fails(solar, launch, proxy):
    outage = proxy.inject(f"GET /apis/{solar.group}/v1alpha1$", status=503)
    gc = launch("component-gc", via=proxy, ready=False)
    wait_unhealthy(gc, "discovery of components")
    outage.lift()
    solar.catch_up()


def test_a_slow_first_list_fails_the_check_after_cache_sync_timeout(launch, proxy):
    proxy.inject(r"/componentversions\?limit", hang=True)
    config = {"controller": {"cacheSyncTimeout": "200ms"}}
    gc = launch("component-gc", via=proxy, config=config, ready=False)
    wait_unhealthy(gc, "has not synced within cacheSyncTimeout")
    assert "componentversions" in gc.probe("/readyz/informers")[1]


def test_probes_and_metrics_follow_controller_runtime(solar, launch):
    config = {
        "health": {"livenessEndpointName": "alive", "readinessEndpointName": "/is/ready"},
        "concurrency": 2,
        "controller": {"groupKindConcurrency": {f"Component.{solar.group}": 7}},
    }
    gc = launch("component-gc", config=config, ready=False)
    solar.catch_up()
    assert gc.probe("/alive") == gc.probe("/is/ready") == gc.probe("/alive/ping") == (200, "ok")
    assert gc.probe("/healthz")[0] == gc.probe("/alive/unknown")[0] == 404
    assert gc.probe("/alive?verbose&exclude=ping&exclude=typo")[1].splitlines() == [
        "[+]iteration ok",
        "[+]ping excluded: ok",
        'warn: some health checks cannot be excluded: no matches for "typo"',
        "healthz check passed",
    ]
    own = {"controller": "component"}
    assert gc.metric("controller_runtime_max_concurrent_reconciles", **own) == 7
    assert gc.metric("controller_runtime_reconcile_total", result="success", **own) > 0
    assert gc.metric("controller_runtime_reconcile_total", result="error", **own) == 0
    assert gc.metric("controller_runtime_reconcile_time_seconds_bucket", le="60.0", **own) > 0
    assert gc.metric("workqueue_adds_total", name="component", **own) > 0
    assert gc.metric("workqueue_depth", priority="0", **own) >= 0
    assert gc.metric("rest_client_requests_total", code="200", method="DELETE") == 1
    assert [each["purpose"] for each in gc.logged("listening")] == ["metrics", "probes"]


def test_graceful_shut_down_bounds_the_wait_for_a_hung_write(solar, launch, proxy):
    config = {"gracefulShutDown": "200ms", "client": {"requestTimeout": "1h"}}
    gc = launch("component-gc", via=proxy, config=config)
    hung = proxy.inject("^PATCH", hang=True)
    solar.add_component("shop")
    solar.add_version("shop-1", "shop")
    eventually(lambda: hung.hits)
    gc.send(signal.SIGTERM)
    assert wait_exit(gc) == 0
    wait_logged(gc, "gracefulShutDown is over")


def test_an_unreachable_server_is_reported_and_sigterm_still_exits_0(plane, launch, tmp_path):
    url = f"https://127.0.0.1:{free_ports(1)[0]}"
    gc = launch(
        "component-gc", via=plane.write_kubeconfig(tmp_path / "k", url=url), ready=False, elect=True
    )
    wait_unhealthy(gc, f"cannot reach {url}")
    assert gc.stop() == 0


def test_bad_configuration_exits_2_and_a_taken_port_1_without_tracebacks(launch, tmp_path):
    typo = launch("component-gc", config={"gracePeriodd": "1m"}, ready=False)
    no_file = launch("component-gc", via=tmp_path / "missing", ready=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        clash = launch("component-gc", f"--metrics-bind-address={address}", ready=False)
        assert [wait_exit(each) for each in (typo, no_file, clash)] == [2, 2, 1]
    assert (
        ".yaml:2: gracePeriodd: unknown field; the nearest valid name is gracePeriod"
        in typo.output()
    )
    assert "no kubeconfig at" in no_file.output()
    assert f"cannot serve metrics on {address}" in clash.output()
    assert not any("Traceback" in each.output() for each in (typo, no_file, clash))


def test_listeners_can_be_off_and_logs_plain(solar, launch):
    flags = "--metrics-bind-address=0", "--health-probe-bind-address=0", "--log-format=text"
    gc = launch("component-gc", *flags, ready=False)
    solar.catch_up()
    assert "collected" in gc.output() and "listening" not in gc.output()
    assert not gc.logged()
