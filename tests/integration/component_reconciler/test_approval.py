"""Revisions that wait for someone's approval."""

import json

import pytest

from tests.support.api import CONFIG_MAP, SECRET
from tests.support.deployed import (
    BLUEPRINT,
    COMPONENT,
    POD,
    chart,
    config_map,
    deployment,
    files_of,
    job,
    manifest,
)
from tests.support.hooks import chart_of, hook, story
from tests.support.waiting import eventually

AWAITING = "Pending/AwaitingApproval"


def approve(app, number):
    app.api.annotate(COMPONENT, "app", {"holdfast.dev/approve": str(number)})


def planned(status):
    return [(each["action"], each["name"]) for each in status["plan"]["objects"]]


def test_exactly_the_stored_revision_is_approved_while_the_running_one_is_kept_up(
    api, app, start, proxy
):
    def files(value, *more):
        secret = manifest(SECRET, "key", stringData={"k": f"hunter2-{value}"})
        return chart(files_of(config_map("a", value + "{{ randAlphaNum 9 }}"), secret, *more))

    service = start(via=proxy)
    app.deploy(files=files("1", config_map("old")), approvalPolicy="Manual", timeout="1ms")
    assert app.wait(AWAITING)["plan"]["create"] == 3 and story(proxy) == []
    app.edit(timeout="1h")
    app.wait(AWAITING, "holdfast.dev/approve=1", observedGeneration=2)
    approve(app, 1)
    assert "plan" not in app.wait("Ready", revision=1)
    running = app.value("a")
    app.publish(files=files("2", config_map("new")))
    status = app.wait(AWAITING, f"It removes ConfigMap {api.namespace}/old", revision=2)
    assert planned(status) == [
        *(("Delete", "old"), ("Change", "a"), ("Change", "key"), ("Create", "new"))
    ]
    assert "processingSince" not in status and "hunter2" not in json.dumps(status)
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", running)
    app.publish(files=files("3"))
    shown = app.wait(AWAITING, revision=3)["plan"]
    approve(app, 2)
    assert app.pass_once()["plan"] == shown and app.value("a") == running
    service.kill()
    api.set_finalizers(BLUEPRINT, "app", [])
    api.delete(BLUEPRINT, "app")
    approve(app, 3)
    service = start(via=proxy)
    status = app.wait("Pending/Retrying", "Blueprint", lastReadyRevision=3)
    assert status["history"][0]["digest"] == shown["digest"] and app.value("a").startswith("3")
    assert service.metric("holdfast_renders_total", result="rendered") == 0


def test_a_plan_that_is_lost_needs_an_approval_of_its_own(app, start):
    service = start()
    app.deploy(config_map("a"), approvalPolicy="Manual")
    app.wait(AWAITING, revision=1)
    service.kill()
    app.lose_store()
    approve(app, 1)
    start()
    app.wait(AWAITING, revision=2)
    assert app.value("a") is None
    app.remove()
    assert app.store() == []


def test_deletions_holds_what_deletes_or_recreates_and_no_rerun_of_a_hook(
    api, app, start, workloads
):
    migrate, recreate = hook("migrate", "pre-install,pre-upgrade"), {"update-policy": "recreate"}
    start()
    app.deploy(files=chart_of(migrate, config_map("spare")), approvalPolicy="Deletions")
    app.wait("Ready")
    app.update(files=chart_of(migrate, config_map("spare"), value="2"))
    uid = api.uid(CONFIG_MAP, "spare")
    app.publish(files=chart_of(migrate, value="3"))
    assert planned(app.wait(AWAITING)) == [
        ("Delete", "spare"),
        ("Change", "main"),
        ("Run", "migrate"),
    ]
    assert app.value("main") == "2"
    assert "plan" not in app.update(files=chart_of(config_map("spare"), value="4"))
    assert api.uid(CONFIG_MAP, "spare") == uid
    api.create(CONFIG_MAP, "theirs")
    app.publish(config_map("main"), config_map("spare"), config_map("theirs", options=recreate))
    assert planned(app.wait(AWAITING))[0] == ("Recreate", "theirs")


def test_an_approved_rollout_finishes_or_is_rolled_back_while_the_next_one_waits(
    api, app, start, workloads
):
    def objects(value, image):
        return job(f"gate-{value}", image), config_map("a", value, {"apply-order": 1})

    def end(job_name, phase):
        (pod,) = eventually(
            lambda: [
                each["metadata"]["name"]
                for each in api.list(POD, f"labelSelector=job-name%3D{job_name}")
                if each["status"]["phase"] == "Running"
            ]
        )
        api.patch(POD, pod, {"status": {"phase": phase}}, "status")

    start()
    app.deploy(*objects("1", "never-ready"), approvalPolicy="Manual", rollbackPolicy="OnFailure")
    approve(app, 1)
    app.wait("Processing/Processing", "waiting for")
    app.publish(*objects("1", "never-ready")[:1], *objects("2", "never-ready"))
    app.wait(AWAITING, revision=2)
    end("gate-1", "Succeeded")
    app.wait(AWAITING, lastReadyRevision=1)
    assert app.value("a") == "1"
    approve(app, 2)
    app.wait("Processing/Processing", "waiting for", revision=2)
    app.publish(*objects("3", "1"))
    app.wait(AWAITING, revision=3)
    end("gate-2", "Failed")
    status = app.wait(AWAITING, "rolled back to revision 1 (generation:1) after revision 2")
    assert status["conditions"][0]["message"].startswith("revision 3 (generation:3) would")
    approve(app, 3)
    app.wait("Ready/Ready")
    assert app.value("a") == "3"


def test_a_return_to_what_has_failed_replaces_the_plan(app, start):
    start()
    app.deploy(config_map("a"), rollbackPolicy="OnFailure", timeout="1h")
    app.wait("Ready")
    app.publish(config_map("a"), deployment("web"))
    app.time_out(2)
    app.wait("Error/RolledBack")
    app.edit(approvalPolicy="Manual")
    app.wait(AWAITING, revision=3)
    app.edit(approvalPolicy=None)
    assert "plan" not in app.wait("Processing/Processing", "waiting for", revision=4)


def test_a_pinned_revision_is_finished_before_the_next_is_planned(app, start):
    start()
    app.deploy(deployment("web"), approvalPolicy="Manual", sticky=True)
    approve(app, 1)
    app.wait("Processing/Processing", "waiting for")
    app.publish(deployment("web", "2"))
    assert "plan" not in app.pass_once()
    app.report_ready()
    assert planned(app.wait(AWAITING, revision=2)) == [("Change", "web")]


def forced(*keys, **labels):
    force, data = {"kustomize.toolkit.fluxcd.io/force": "enabled"}, dict.fromkeys(keys, "1")
    return manifest(CONFIG_MAP, "a", force, data=data, immutable=True, metadata={"labels": labels})


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace"])
def test_a_forced_recreation_waits_under_deletions_and_a_change_does_not(api, app, start, policy):
    start()
    app.deploy(forced("v", "w"), approvalPolicy="Deletions", updatePolicy=policy)
    app.wait("Ready")
    uid = api.uid(CONFIG_MAP, "a")
    app.update(forced("v", "w", team="shop"))
    app.publish(forced("w"))
    assert planned(app.wait(AWAITING, revision=3)) == [("Recreate", "a")]
    assert api.uid(CONFIG_MAP, "a") == uid
    approve(app, 3)
    app.wait("Ready", revision=3)
    assert api.get(CONFIG_MAP, "a")["data"] == {"w": "1"}


def test_a_forced_recreation_that_no_dry_run_foresaw_waits_too(api, app, start, proxy):
    proxy.inject("dryRun", status=403)
    start(via=proxy)
    app.deploy(forced("v"), approvalPolicy="Deletions")
    app.wait("Ready")
    app.publish(forced("w"))
    app.wait("Error", "holdfast.dev/approve=2 allows it")
    assert app.value("a") == "1"
    approve(app, 2)
    app.wait("Ready", revision=2)
