"""The right revision runs, and a hook runs only when something that is deployed changes."""

import contextlib
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, JOB, chart, config_map, deployment, files_of
from tests.support.hooks import chart_of, hook
from tests.support.waiting import eventually
from tests.support.workloads import complete_job, wait_all_ready


def deploy_sound_revision(app, **spec):
    app.deploy(deployment("web"), rollbackPolicy="OnFailure", **spec)
    app.report_ready()
    app.wait("Ready")


def test_a_broken_rollout_is_rolled_back_behind_a_bad_render(api, app, start):
    start()
    deploy_sound_revision(app, timeout="1h")
    app.publish(deployment("web", "broken"))
    app.wait("Processing", "waiting for", revision=2)
    app.publish(files={"all.yaml": "{{ broken"})
    status = app.wait("Error", revision=3)
    long_ago = "2020-01-01T00:00:00Z"
    status["history"][0]["appliedAt"] = status["inventory"][0]["lastAppliedAt"] = long_ago
    backdated = {name: status[name] for name in ("history", "inventory")}
    api.patch(COMPONENT, "app", {"status": backdated}, "status")
    app.edit(reapplyInterval="1000000h")
    eventually(lambda: app.status().get("rollback", {}).get("revision") == 1, "it is rolled back")
    app.wait_image("1")
    assert app.status()["history"][0]["result"] == "Failed"


def test_an_outage_rolls_back_no_sound_revision(api, app, start):
    service = start()
    deploy_sound_revision(app)
    migration = hook("migrate", "pre-upgrade")
    app.publish(files=chart_of(migration, deployment("web", "2")))
    app.wait("Processing", "Job", revision=2)
    service.kill()
    complete_job(api, "migrate")
    api.patch(COMPONENT, "app", {"status": {"processingSince": "2020-01-01T00:00:00Z"}}, "status")
    start()
    app.wait("Processing/Processing", "Deployment")
    app.report_ready()
    assert "rollback" not in app.wait("Ready", revision=2)


def test_a_dependency_that_is_rolled_back_promotes_nothing(api, app, start):
    start()
    app.publish(files=files_of(config_map("{{ name }}", "{{ .v }}")))
    source = {"sourceRef": {"blueprint": {"name": "app"}}, "values": {"v": "good"}}
    app.create("dev", **source)
    app.create("prod", dependencies=[{"name": "dev"}], **source)
    app.wait("Ready", name="prod")
    app.edit("dev", values={"v": "bad"})
    app.wait("Ready", name="dev")
    api.annotate(COMPONENT, "dev", {"holdfast.dev/rollback-to": "1"})
    app.wait("Ready/RolledBack", name="dev")
    app.edit("prod", values={"v": "bad"})
    app.wait("Pending", "is rolled back", name="prod")
    api.patch(CONFIG_MAP, "prod", {"data": {"v": "drift"}})
    app.wait_value("prod", "good")


def test_a_shared_secret_reaches_the_dependency_first(api, app, start):
    start()
    app.secret("shared", values="{v: good}")
    app.publish(files=files_of(config_map("{{ name }}", "{{ .v }}")))
    source = {"sourceRef": {"blueprint": {"name": "app"}}, "valuesFrom": [{"name": "shared"}]}
    app.create("dev", **source)
    app.create("prod", dependencies=[{"name": "dev"}], **source)
    app.wait("Ready", name="prod")
    api.annotate(CONFIG_MAP, "dev", {"holdfast.dev/paused": "true"})
    app.secret("shared", values="{v: untried}")
    app.wait("Pending", "has a paused object", name="prod")
    assert app.value("prod") == "good"
    api.annotate(CONFIG_MAP, "dev", {"holdfast.dev/paused": None})
    app.wait_value("prod", "untried")


def test_an_annotation_retries_no_rejected_revision(api, app, start):
    start()
    deploy_sound_revision(app)
    app.publish(deployment("web", "broken"))
    app.time_out(2)
    app.wait_image("1")
    app.report_ready()
    app.wait("Error/RolledBack")
    api.annotate(COMPONENT, "app", {"example.com/owner": "team-a"})
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    app.edit(suspend=False)
    assert app.wait("Error/RolledBack")["revision"] == 2


def test_an_unrelated_commit_puts_off_no_timeout(api, app, start):
    files = files_of(deployment("web"))
    start()
    app.deploy(files=files, timeout="1h", reapplyInterval="1000000h")
    status = app.wait("Processing", "waiting for")
    earlier = f"{datetime.now(UTC) - timedelta(minutes=30):%Y-%m-%dT%H:%M:%SZ}"
    status["history"][0]["appliedAt"] = status["inventory"][0]["lastAppliedAt"] = earlier
    backdated = {name: status[name] for name in ("history", "inventory")}
    api.patch(COMPONENT, "app", {"status": backdated}, "status")
    revision = app.publish(files=files | {"README.md": "news"})
    status = app.wait("Processing", "waiting for", lastAttemptedRevision=revision)
    since = datetime.fromisoformat(status["processingSince"])
    assert since - datetime.fromisoformat(earlier) == timedelta(seconds=1)


def test_an_unrelated_commit_voids_no_plan(api, app, start, holdfast):
    files = chart_of(value="2")
    start()
    app.deploy(files=files, approvalPolicy="Manual")
    app.wait("Pending/AwaitingApproval")
    revision = app.publish(files=files | {"README.md": "news"})
    status = app.wait("Pending/AwaitingApproval", lastAttemptedRevision=revision)
    assert status["plan"]["revision"] == 1
    assert holdfast("approve", "app", "--revision", "1", "--yes")[0] == 0
    assert app.value("main") == "2"


def test_a_forgotten_pause_shows(api, app, start, holdfast):
    service = start()
    app.deploy(config_map("a"))
    app.wait("Ready")
    api.annotate(CONFIG_MAP, "a", {"holdfast.dev/paused": "true"})
    app.update(config_map("a", "2"))
    status, out, _ = holdfast("diff", "app")
    assert status == 1 and "only once holdfast.dev/paused is removed" in out
    assert "a: Paused" in holdfast("tree", "app")[1]
    assert "may differ from the source" in holdfast("doctor")[1]
    eventually(lambda: service.metric("holdfast_components_with_paused_objects") == 1, "counted")


@pytest.mark.parametrize("finished", [False, True])
def test_an_edit_that_deploys_nothing_new_runs_no_hook(api, app, start, finished):
    start()
    app.deploy(files=chart_of(hook("migrate", "pre-install,pre-upgrade")))
    uid = eventually(lambda: api.uid(JOB, "migrate"), "it runs")
    if finished:
        wait_all_ready(app)
    api.annotate(COMPONENT, "app", {"example.com/owner": "team-a"})
    app.edit(timeout="1h")
    app.pass_once()
    assert api.uid(JOB, "migrate") == uid and not api.terminating(JOB, "migrate")


def test_a_finished_hook_that_is_cleaned_up_does_not_run_again(api, app, start):
    start()
    app.deploy(files=chart_of(hook("install", "pre-install")))
    wait_all_ready(app)
    api.request("DELETE", api.path(JOB, "install"), {"propagationPolicy": "Background"})
    assert app.pass_once()["state"] == "Ready" and api.names(JOB) == []


def test_a_mistyped_prune_limit_blocks_no_rollback(api, app, start):
    start()
    app.deploy(config_map("a"))
    app.wait("Ready")
    app.update(config_map("a", "2"))
    typo = {"holdfast.dev/prune-limit": "30", "holdfast.dev/rollback-to": "1"}
    api.annotate(COMPONENT, "app", typo)
    app.wait("Error", "not a percentage")
    app.wait_value("a", "1")


def test_the_conditions_of_other_controllers_stay(api, app, start):
    start()
    app.deploy(config_map("a"))
    theirs = {"type": "Audited", "status": "True", "reason": "Passed", "message": "by a scanner"}
    conditions = [*app.wait("Ready")["conditions"], theirs]
    api.patch(COMPONENT, "app", {"status": {"conditions": conditions}}, "status")
    assert app.update(config_map("a", "2"))["conditions"][-1] == theirs


def test_helm_ends_with_a_service_that_is_killed(app, start):
    service = start()
    endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    app.deploy(files=chart({"a.yaml": endless}))

    def running():
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(service.pid).children(recursive=True)
            return [child for child in children if "template" in child.cmdline()]
        return []

    helm, *_ = eventually(running, "helm renders")
    psutil.Process(service.pid).kill()

    def has_ended():
        with contextlib.suppress(psutil.NoSuchProcess):
            return helm.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(has_ended, "helm has ended")
    service.kill()
