"""History and rollback, with the real workload controllers where Pods matter."""

import threading

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from tests.support.crds import wait_served
from tests.support.deployed import (
    COMPONENT,
    JOB,
    POD,
    chart,
    config_map,
    crd_of,
    deployment,
    files_of,
    job,
    manifest,
)
from tests.support.hooks import chart_of, hook, story
from tests.support.waiting import eventually
from tests.support.workloads import STATEFUL_SET

CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
ROLLBACK_TO = "holdfast.dev/rollback-to"
ON_FAILURE = {"rollbackPolicy": "OnFailure", "timeout": "1h"}


def results(status):
    return [(each["revision"], each.get("result")) for each in status["history"]]


def hold(app, number):
    app.api.annotate(COMPONENT, "app", {ROLLBACK_TO: number and str(number)})


def test_a_failed_revision_gives_way_without_its_source_until_there_is_a_reason_to_try_again(
    api, app, start, workloads, proxy
):
    service = start(via=proxy)
    app.deploy(deployment("web"), config_map("a"), **ON_FAILURE)
    app.wait("Ready")
    bad = app.publish(deployment("web", "2"), config_map("a", "2"), job("check", "failing"))
    status = app.wait("Error/RolledBack", f"after revision 2 ({bad}) failed (Job {api.namespace}/")
    assert results(status) == [(2, "Failed"), (1, "Ready")] and status["revision"] == 2
    assert (status["lastAppliedRevision"], status["lastAttemptedRevision"]) == ("generation:1", bad)
    assert (app.image(), app.value("a"), api.names(JOB)) == ("1", "1", [])
    service.kill()
    proxy.requests.clear()
    api.delete(CONFIG_MAP, "a")
    down = proxy.inject("GET .*/blueprints/app", status=403)
    start(via=proxy)
    app.wait_value("a", "1")
    app.wait("Error/RolledBack", "Note: ")
    down.lift()
    assert story(proxy) == ["a"]
    api.annotate(COMPONENT, "app", {"reconcile.fluxcd.io/requestedAt": "again"})
    assert results(app.wait("Error/RolledBack", rollbacks=2)) == results(status)
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    app.edit(suspend=None)
    app.wait("Error/RolledBack", revision=2, rollbacks=2)
    assert story(proxy).count("check") == 1
    status = app.update(deployment("web", "3"))
    assert results(status) == [(3, "Ready"), (2, "Failed"), (1, "Ready")]
    assert "rollback" not in status and "rejected" not in status and app.value("a") is None


def test_a_kill_after_every_write_of_a_rollback_runs_each_hook_once(
    api, app, start, workloads, proxy
):
    def hooks(image):
        return (
            hook("migrate", "pre-install,pre-upgrade"),
            hook("verify", "post-upgrade", image),
            hook(f"undo-{image}", "pre-rollback", policy="hook-succeeded"),
            hook("tell", "post-rollback"),
        )

    services, killed = [start(via=proxy)], threading.Event()

    def kill():
        if app.status().get("rejected"):
            services[-1].kill()
            killed.set()

    app.deploy(files=chart_of(*hooks("1")), **ON_FAILURE)
    app.wait("Ready")
    proxy.requests.clear()
    proxy.inject("^(?!GET).*/(components|jobs|configmaps|secrets)", after=kill)
    app.publish(files=chart_of(*hooks("failing"), config_map("added"), value="2"))

    def done():
        return app.status()["conditions"][0]["reason"] == "RolledBack"

    while eventually(lambda: killed.is_set() or done(), "the next write") and not done():
        assert len(services) < 40, "the rollback does not end"
        killed.clear()
        services.append(start(via=proxy, ready=False))
    upgrade, rollback = story(proxy)[:5], story(proxy)[5:]
    assert sorted(upgrade) == ["-migrate", "added", "main", "migrate", "verify"]
    assert rollback[:4] == ["undo-1", "-undo-1", "main", "tell"]
    assert sorted(rollback[4:]) == ["-added", "-verify"]
    assert app.value("main") == "1" and len(services) > 8


def test_a_timeout_ends_the_pin_and_frees_a_stateful_set_from_its_stuck_pod(
    api, app, start, workloads
):
    def database(tag):
        spec = {**deployment("db", tag)["spec"], "replicas": 2, "serviceName": "db"}
        return manifest(STATEFUL_SET, "db", spec=spec)

    start()
    app.deploy(database("1"), sticky=True, **ON_FAILURE)
    app.deploy(config_map("a"), name="user", dependencies=[{"name": "app"}])
    app.wait("Ready", name="user")
    healthy, replaced = api.uid(POD, "db-0"), api.uid(POD, "db-1")
    app.publish(database("db:never-ready"))
    eventually(lambda: api.uid(POD, "db-1") not in (replaced, None), "the rollout has begun")
    app.time_out(2)
    app.wait("Error/RolledBack", "failed (timed out: StatefulSet")
    assert api.uid(POD, "db-0") == healthy
    app.publish(config_map("a", "2"), name="user")
    app.wait("Pending", "is rolled back", name="user")
    app.update(database("3"))
    app.wait_value("a", "2")
    app.edit(sticky=False)
    app.publish(database("db:failing"))
    app.wait("Processing", "CrashLoopBackOff")
    assert app.update(database("4"))["rollbacks"] == 1


def test_no_rollback_from_a_first_revision_or_from_one_that_was_ready(api, app, start):
    start()
    app.deploy(deployment("web"), **ON_FAILURE)
    app.time_out(1)
    assert results(app.wait("Error/Timeout")) == [(1, "Failed")] and app.image()
    app.report_ready()
    assert results(app.wait("Ready")) == [(1, "Ready")]
    app.publish(deployment("web", "2"))
    app.wait_image("2")
    app.report_ready()
    app.wait("Ready", revision=2)
    api.patch(DEPLOYMENT, "web", {"status": {"readyReplicas": 0, "availableReplicas": 0}}, "status")
    app.time_out(2)
    api.annotate(COMPONENT, "app", {"counts": "a revision with the same content"})
    app.time_out(3)
    assert "rejected" not in app.wait("Error/Timeout") and app.image() == "2"


def test_a_rollback_that_fails_or_has_lost_its_target_says_so_and_stays(api, app, start):
    service = start()
    app.deploy(deployment("web"), **ON_FAILURE)
    app.report_ready()
    app.wait("Ready")
    app.publish(deployment("web", "2"))
    app.time_out(2)
    app.wait("Processing", "its controller has not seen generation 3")
    since = {"status": {"processingSince": "2020-01-01T00:00:00Z"}}
    api.patch(COMPONENT, "app", since, "status")
    api.annotate(COMPONENT, "app", {"holdfast.dev/confirm-prune": "0"})
    status = app.wait("Error/Timeout", "failed to roll back to revision 1")
    assert status["rollback"]["result"] == "Failed" and app.image() == "1"
    app.report_ready()
    app.wait("Error/RolledBack", rollbacks=1)
    service.kill()
    app.lose_store()
    app.publish(deployment("web", "3"))
    start()
    app.time_out(3)
    app.wait("Error", "cannot be rolled back: the Secrets of revision 1 are gone")
    assert app.image() == "3"
    app.report_ready()
    assert results(app.wait("Ready"))[0] == (3, "Ready")


def test_a_hold_ends_with_its_annotation_even_if_nothing_can_replace_it(api, app, start):
    service = start()
    app.deploy(deployment("web"), config_map("a"), **ON_FAILURE)
    app.report_ready()
    app.wait("Ready")
    service.kill()
    app.lose_store()
    app.publish(deployment("web", "2"), config_map("a", "2"))
    start()
    app.time_out(2)
    why = "cannot be rolled back: the Secrets of revision 1 are gone"
    app.wait("Error", why)
    hold(app, 2)
    eventually(lambda: app.status().get("rollback", {}).get("held"), "it is held")
    hold(app, None)
    status = app.wait("Error", why)
    assert "rollback" not in status
    assert ROLLBACK_TO not in status["conditions"][0]["message"]
    api.patch(CONFIG_MAP, "a", {"data": {"v": "drift"}})
    app.wait_value("a", "2")
    app.report_ready()
    assert results(app.wait("Ready"))[0] == (2, "Ready")


def test_the_annotation_holds_a_revision_and_spares_what_holds_data(
    api, app, start, workloads, proxy, holdfast
):
    def claim(name, **labels):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        options = {"update-policy": "recreate" if labels else "ssa-merge"}
        return manifest(CLAIM, name, options, spec=spec, metadata={"labels": labels})

    group, space = f"{api.namespace}.example.com", f"{api.namespace}-new"
    old, new = (Kind(f"{group}/v1", f"{e}s", e.title()) for e in ("old", "new"))
    grown = crd_of(old)
    grown["spec"]["names"]["shortNames"] = ["grown"]
    start(via=proxy)
    app.deploy(config_map("a"), crd_of(old), claim("first", a="b"), approvalPolicy="Deletions")
    app.wait("Ready")
    added = crd_of(new), claim("second"), manifest(NAMESPACE, space), config_map("b")
    app.update(config_map("a", "2"), grown, claim("first"), *added)
    first = api.uid(CLAIM, "first")
    hold(app, 7)
    app.wait("Error", f"{ROLLBACK_TO} is '7', but the history has only 2, 1")
    hold(app, 1)
    status = app.wait("Ready/RolledBack", lastAppliedRevision="generation:1", revision=2)
    message, listed = status["conditions"][0]["message"], [e["name"] for e in status["inventory"]]
    for name in (old.crd_name, new.crd_name, "first", "second", space):
        assert name in message and name in listed
    assert "/second: Retained" in holdfast("tree", "app")[1]
    explained = holdfast("why", "components.core.cs.sap.com/app")[1]
    assert (
        "(a rollback prunes no claim" in explained
        and "revision 1 is the one that runs" in explained
    )
    assert api.get(CRD, old.crd_name)["spec"]["names"]["shortNames"] == ["grown"]
    assert api.uid(CLAIM, "first") == first and not api.terminating(CLAIM, "first")
    assert (app.value("a"), app.value("b")) == ("1", None)
    app.publish(config_map("a", "3"), grown, claim("first"))
    api.patch(CONFIG_MAP, "a", {"data": {"v": "drift"}})
    app.wait_value("a", "1")
    proxy.requests.clear()
    assert app.pass_once()["revision"] == 2 and story(proxy) == []
    hold(app, None)
    plan = app.wait("Pending/AwaitingApproval", revision=3)["plan"]
    assert (plan["delete"], app.value("a")) == (2, "1")  # the claim is data, and stays retained
    hold(app, 2)
    app.wait("Ready/RolledBack", "rolled back to revision 2")
    assert (app.value("a"), app.value("b")) == ("2", "1")


def test_the_store_keeps_the_history_and_the_last_ready_revision(api, app, start):
    start()
    app.deploy(config_map("a"), historyLimit=2, timeout="1h")
    app.wait("Ready")
    for number in (2, 3, 4):
        app.publish(config_map("a"), deployment("web", str(number)))
        status = app.wait("Processing/Processing", "waiting for", revision=number)
    assert results(status) == [(4, None), (3, "Superseded"), (1, "Ready")]
    eventually(lambda: len(app.store()) == 3, "the second revision is deleted")
    before = app.store()
    app.lose_store()
    eventually(lambda: len(app.store()) == 2, "the running and the last Ready one are restored")
    assert set(app.store()) < set(before)
    hold(app, 3)
    app.wait("Error", "is '3', but that cannot be followed: the Secrets of revision 3 are gone")
    hold(app, 1)
    app.wait("Ready/RolledBack")
    app.remove()
    assert api.names(SECRET) == []


def test_a_rollback_brings_back_generated_values_and_respects_the_prune_limit(api, app, start):
    password = config_map("password", "{{ randAlphaNum 16 }}")
    start()
    app.publish(files=chart(files_of(password)))
    app.create(metadata={"annotations": {"holdfast.dev/prune-limit": "10%"}}, **ON_FAILURE)
    app.wait("Ready")
    first = app.value("password")
    app.publish(files=chart(files_of(password, deployment("web"))))
    app.time_out(2)
    app.wait("Pending/PruneHeld", "rolling back to revision 1")
    assert app.value("password") == first and app.image()
    api.annotate(COMPONENT, "app", {"holdfast.dev/confirm-prune": "2"})
    app.wait("Error/RolledBack")
    assert app.image() is None


def test_a_revision_from_before_there_was_a_history_is_gone_back_to(api, app, start):
    service = start()
    app.deploy(config_map("a"), **ON_FAILURE)
    app.wait("Ready")
    service.kill()
    api.patch(COMPONENT, "app", {"status": {"history": None, "lastReadyRevision": None}}, "status")
    app.publish(config_map("a", "2"), deployment("web"))
    start()
    app.time_out(2)
    app.wait("Error/RolledBack", "rolled back to revision 1 (generation:1)")
    assert app.value("a") == "1"


def test_under_a_crd_without_history_the_annotation_is_refused_and_nothing_is_rewritten(
    api, app, start, proxy
):
    older = Kind(f"{api.namespace}.example.com/v1alpha1", "components", "Component")
    spec = api.get(CRD, COMPONENT.crd_name)["spec"] | {"group": older.api_version.partition("/")[0]}
    del spec["names"]["shortNames"]
    fields = spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
    for name in ("history", "lastReadyRevision", "plan", "rejected", "rollback", "rollbacks"):
        del fields[name]

    def message():
        return api.get(older, "app").get("status", {}).get("conditions", [{}])[0].get("message", "")

    api.create(CRD, older.crd_name, spec)
    wait_served(api, older)
    start(via=proxy, config={"watchedResources": {"components": {"apiVersion": older.api_version}}})
    app.publish(config_map("a"))
    api.create(older, "app", {"sourceRef": {"blueprint": {"name": "app"}}})
    eventually(lambda: "generation:1 is applied" in message())
    app.publish(config_map("a", "2"))
    eventually(lambda: "generation:2 is applied" in message() and len(app.store()) == 1)
    proxy.requests.clear()
    api.annotate(older, "app", {"holdfast.dev/confirm-prune": "0"})
    eventually(lambda: proxy.seen("GET .*/blueprints/app"), "a reconcile")
    api.annotate(older, "app", {ROLLBACK_TO: "1"})
    eventually(lambda: f"{ROLLBACK_TO} is '1', but that needs status.history" in message())
    assert len(proxy.seen("PUT .*/components/app/status")) == 1 and app.value("a") == "2"
