"""However a reconcile ends, the status is true."""

import json
import shutil
import sys
import threading

import pytest

from tests.support.api import CONFIG_MAP, managers_of_label
from tests.support.artifacts import sha256, tarball
from tests.support.deployed import COMPONENT, DEPLOYMENT, config_map, deployment
from tests.support.launcher import wait_logged
from tests.support.waiting import eventually

APPROVE, STATUS_WRITE = "holdfast.dev/approve", "PUT .*/components/app/status"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
CRASHING = """
import sys
from holdfast_component_reconciler import service
from holdfast_component_reconciler.reconcile.steps import Steps

def plan(*_):
    raise KeyError("a value that may be secret")

Steps.plan = plan
sys.exit(service.main())
"""


def test_a_bug_ends_in_an_error_and_backs_off(app, start, launch):
    service = start(program=[sys.executable, "-c", CRASHING])
    app.deploy(config_map("a"))
    status = app.wait("Error/Error", "an internal error (KeyError)")
    assert "secret" not in status["conditions"][0]["message"]
    eventually(lambda: len(service.logged("reconcile crashed")) >= 8, "it is retried")
    assert service.logged("reconcile crashed")[7]["retryIn"] == 0.64
    service.kill()
    launch.started.remove(service)  # its tracebacks are expected


def test_without_its_work_folder_it_says_so_backs_off_and_still_repairs(api, app, start, tmp_path):
    shown = "{{ (lookup `v1` `ConfigMap` namespace `theirs`).data.v }}"
    api.create(CONFIG_MAP, "theirs", data={"v": "1"})
    service = start()
    app.deploy(config_map("a", shown), deployment("web"), timeout="1h")
    app.wait("Processing", "waiting for")
    shutil.rmtree(tmp_path / "work")
    (tmp_path / "work").touch()  # or it would be made anew
    api.patch(CONFIG_MAP, "theirs", {"data": {"v": "2"}})
    app.turn_clock_forward(hours=2)
    app.wait("Error/Timeout", "workDir")
    eventually(lambda: any(e["retryIn"] > 1 for e in service.logged("reconcile failed")), "backoff")
    assert len(service.logged("reconcile failed")) < 20
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "1")
    app.deploy(config_map("new"), name="new")
    app.wait("Error", "workDir", name="new")
    (tmp_path / "work").unlink()
    app.wait("Ready", name="new")


def test_a_status_that_the_api_server_refuses_is_replaced_by_the_refusal(app, start, proxy):
    start(via=proxy)
    app.deploy(deployment("web"))
    app.wait("Processing", "waiting for")
    proxy.inject(STATUS_WRITE, status=413, times=1)
    app.report_ready()
    app.api.wait_event("app", "Error", "the status cannot be stored")
    app.wait("Ready")


def test_a_failure_to_learn_the_clusters_identity_is_reported(app, start, proxy):
    proxy.inject("GET /api/v1/namespaces/kube-system$", status=403)
    start(via=proxy)
    app.deploy(config_map("a"))
    app.wait("Error", "HTTP 403")


def test_a_file_name_that_is_not_utf_8_can_be_reported(app, start, web):
    packed = tarball({"caf\udce9.yaml": "a: b: c"})
    start()
    url = web.serve("/app", packed, headers={"ETag": sha256(packed)})
    app.create(sourceRef={"httpRepository": {"url": url}})
    app.wait("Error", "caf\ufffd.yaml:1")


def source_reads_until_ready(proxy):
    """Later reads do not count, since the Blueprint's own event may still wake the Component."""
    stored = (each for each in proxy.seen(STATUS_WRITE) if each.status != 409)
    ready = next(each.at for each in stored if each.body["status"].get("state") == "Ready")
    return sum(e.at < ready for e in proxy.seen("GET .*/blueprints/app"))


def test_a_conflict_loses_no_phase_and_repeats_no_work(api, app, start, proxy):
    def relabel():
        api.patch(COMPONENT, "app", {"metadata": {"labels": {"touched": "yes"}}})

    proxy.inject("PATCH .*/configmaps/a", times=1, after=relabel)
    start(via=proxy)
    app.deploy(config_map("a"))
    (item,) = app.wait("Ready")["inventory"]
    assert (item["phase"], item["status"]) == ("Ready", "Current") and item["lastAppliedAt"]
    assert 409 in [each.status for each in proxy.seen("PUT .*/components/")]
    assert source_reads_until_ready(proxy) == 1


def test_phases_catch_up_after_a_status_write_was_superseded(app, start, proxy):
    proxy.inject("PATCH .*/configmaps/a", times=1, after=lambda: app.edit(timeout="1h"))
    start(via=proxy)
    app.deploy(config_map("a"))
    (item,) = app.wait("Ready", revision=2)["inventory"]
    assert item["phase"] == "Ready" and item["lastAppliedAt"]


def test_a_lost_reply_to_a_status_write_is_no_conflict(app, start, proxy):
    proxy.inject(STATUS_WRITE, lose_reply=True, times=1)
    service = start(via=proxy)
    app.deploy(config_map("a"), sticky=True)
    app.wait("Ready", revision=1)
    wait_logged(service, "state changed", reason="FirstSeen")
    assert source_reads_until_ready(proxy) == 1


def leave_unanswered(proxy, decision, then):
    """Returns a function that tells, for each status stored since, whether it has the decision."""
    earlier = len(proxy.seen(STATUS_WRITE))

    def writes():
        return proxy.seen(STATUS_WRITE)[earlier:]

    def stored():
        return [decision in json.dumps(e.body) for e in writes() if e.status == 200]

    def lose_replies_until_the_service_gives_up():
        sent = [decision in json.dumps(e.body) for e in writes()]
        fault.lose_reply = stored().count(True) == 1 and sent == sorted(sent)

    def lose_one_reply_and_fail_the_write_after_the_conflict():
        sent = [e for e in writes() if decision in json.dumps(e.body)]
        fault.lose_reply = len(sent) == 1
        if len(sent) == 2:
            fault.lift()
            proxy.inject(STATUS_WRITE, status=403, times=1)

    fault = proxy.inject(
        STATUS_WRITE,
        after=lose_replies_until_the_service_gives_up
        if then == "more replies are lost"
        else lose_one_reply_and_fail_the_write_after_the_conflict,
    )
    return stored


AFTER_A_LOST_REPLY = ["more replies are lost", "the next try fails"]


@pytest.mark.parametrize("then", AFTER_A_LOST_REPLY)
def test_a_rejection_that_was_stored_unanswered_is_not_taken_back(app, start, proxy, then):
    stored = leave_unanswered(proxy, '"rejected": {"revision": 2', then)
    start(via=proxy)
    app.deploy(config_map("a"), rollbackPolicy="OnFailure", timeout="1h")
    app.wait("Ready", revision=1)
    app.publish(config_map("a", "2"), deployment("web"))
    app.time_out(revision=2)
    app.wait("Error/RolledBack", revision=2, rollbacks=1)
    assert app.value("a") == "1"
    assert stored() == sorted(stored()) and True in stored()


@pytest.mark.parametrize("then", AFTER_A_LOST_REPLY)
@pytest.mark.parametrize(
    ("policy", "decision", "outcome"),
    [
        ("Deletions", "revision 2 has the digest", "Ready"),
        ("Manual", '"plan": {"revision": 2', "Pending/AwaitingApproval"),
        ("Automatic", '"rollback": {"revision": 1', "Ready/RolledBack"),
    ],
)
def test_a_decision_that_was_stored_unanswered_is_not_taken_back(
    api, app, start, proxy, policy, decision, outcome, then
):
    stored = leave_unanswered(proxy, decision, then)
    start(via=proxy)
    app.deploy(config_map("a"), approvalPolicy=policy, metadata={"annotations": {APPROVE: "1"}})
    app.wait("Ready", revision=1)
    app.publish(config_map("a"), config_map("b"))
    if policy == "Automatic":
        app.wait("Ready", revision=2)
        api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": "1"})
    app.wait(outcome, revision=2)
    api.wait_event("app", outcome.rpartition("/")[2], "2" if policy != "Automatic" else "1")
    assert stored() == sorted(stored()) and True in stored()


@pytest.mark.parametrize("then", AFTER_A_LOST_REPLY)
def test_a_countdown_that_was_stored_unanswered_is_not_taken_back(api, app, start, proxy, then):
    """A sticky Component's pin would go with it."""
    start(via=proxy)
    app.deploy(deployment("web"), sticky=True, timeout="1h")
    app.report_ready()
    app.wait("Ready", revision=1)
    stored = leave_unanswered(proxy, '"processingSince"', then)
    api.patch(DEPLOYMENT, "web", {"status": {"readyReplicas": 0, "availableReplicas": 0}}, "status")
    api.wait_event("app", "Processing", "replicas are available")
    api.annotate(COMPONENT, "app", {REQUESTED_AT: "now"})
    app.wait("Processing", "replicas are available", lastHandledReconcileAt="now")
    assert set(stored()) == {True}


def test_a_requested_reconcile_whose_status_is_refused_counts_as_handled(api, app, start, proxy):
    start(via=proxy)
    app.deploy(config_map("a"))
    app.wait("Ready")
    refusal = proxy.inject(STATUS_WRITE, status=403, times=1)
    api.annotate(COMPONENT, "app", {REQUESTED_AT: "now"})
    app.wait("Ready", lastHandledReconcileAt="now")
    assert refusal.hits == 1


def test_a_deleted_component_is_not_ready_even_while_it_waits_for_a_worker(api, app, start, proxy):
    start(via=proxy, config={"concurrency": 1, "client": {"requestTimeout": "10m"}})
    for name in "ab":
        app.deploy(config_map(name), name=name)
        app.wait("Ready", name=name)
    proxy.inject("DELETE .*/configmaps/", hang=True)
    for name in "ab":
        api.delete(COMPONENT, name)
        assert app.wait("Deleting", name=name)["conditions"][0]["status"] == "Unknown"
        eventually(lambda: proxy.seen("DELETE .*/configmaps/a"), "the only worker hangs")


def test_a_status_write_leaves_the_metadata_its_managers(api, app, start):
    app.deploy(config_map("a"))
    api.patch(COMPONENT, "app", {"metadata": {"labels": {"team": "a"}}}, manager="theirs")
    start()
    app.wait("Ready")
    assert managers_of_label(api.get(COMPONENT, "app"), "team") == ["theirs"]


def test_a_new_component_is_not_read_and_shows_a_state_if_its_first_steps_are_slow(
    app, start, proxy
):
    start(via=proxy)
    is_shown = threading.Event()
    proxy.inject("POST .*/secrets", before=lambda: is_shown.wait(60))
    app.deploy(config_map("a"))
    app.wait("Pending")
    # A later reconcile may read it, if the watch lags behind the first one's writes.
    reads = proxy.seen("GET .*/components/app")
    is_shown.set()
    app.wait("Ready", revision=1)
    assert not reads
