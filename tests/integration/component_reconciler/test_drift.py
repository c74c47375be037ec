"""No Component here is due for a pass within a test's lifetime, so only a watch can cause one."""

from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.deployed import COMPONENT, config_map, deployment, manifest
from tests.support.waiting import eventually


def test_edits_and_deletions_are_undone(api, app, start):
    start()
    app.deploy(config_map("a"), deployment("web"))
    app.report_ready()
    app.wait("Ready")
    api.patch(CONFIG_MAP, "a", {"data": {"v": "edited"}}, manager="intruder")
    api.wait_event("app", "DriftCorrected", "intruder changed data.v")
    assert app.value("a") == "1"
    api.patch(CONFIG_MAP, "a", {"data": {"v": None}})
    app.wait_value("a", "1")
    api.patch(CONFIG_MAP, "a", {"metadata": {"labels": None}})
    eventually(lambda: api.get(CONFIG_MAP, "a")["metadata"].get("labels"), "the label is back")
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "1")
    subscription = {"holdfast.dev/restart-on": "router"}
    api.patch(DEPLOYMENT, "web", {"metadata": {"annotations": subscription}}, manager="kubectl")
    app.set_image("other")
    app.wait_image("1")
    assert subscription.items() <= api.get(DEPLOYMENT, "web")["metadata"]["annotations"].items()
    assert app.status()["revision"] == 1


def test_a_replacement_keeps_what_a_person_told_the_other_services(api, app, start):
    start()
    first = config_map("a")
    first["metadata"]["annotations"] = {"holdfast.dev/unprotected": "true"}
    app.deploy(first, updatePolicy="Replace")
    app.wait("Ready")
    api.annotate(CONFIG_MAP, "a", {"holdfast.dev/keep": "true"})
    for value in "23":
        app.update(config_map("a", value))
        annotations = api.get(CONFIG_MAP, "a")["metadata"]["annotations"]
        assert [e for e in annotations if e.startswith("holdfast.dev/")] == ["holdfast.dev/keep"]


def test_a_dependent_that_degrades_is_noticed(api, app, start):
    start()
    app.deploy(deployment("web"))
    app.report_ready()
    app.wait("Ready")
    api.patch(DEPLOYMENT, "web", {"status": {"readyReplicas": 0, "availableReplicas": 0}}, "status")
    assert "processingSince" in app.wait("Processing", "replicas are available")
    app.report_ready()
    app.wait("Ready")


def test_a_changed_secret_is_applied(app, start):
    start()
    app.secret("values", values="v: first")
    app.deploy(config_map("a", "{{ .v }}"), valuesFrom=[{"name": "values"}])
    app.wait_value("a", "first")
    app.secret("values", values="v: second")
    app.wait_value("a", "second")


def test_the_controls_of_a_nested_component_outlive_its_parents_writes(api, app, start):
    names = "approve", "rollback-to", "confirm-prune"
    controls = {f"holdfast.dev/{each}": "1" for each in names}
    controls["reconcile.fluxcd.io/requestedAt"] = "now"
    policies = "ssa-override", "replace"

    def children(timeout):
        spec = {"sourceRef": {"blueprint": {"name": "none"}}, "timeout": timeout}
        return [manifest(COMPONENT, e, {"update-policy": e}, spec=spec) for e in policies]

    start()
    app.deploy(*children("1h"))
    for name in policies:
        eventually(lambda name=name: api.get(COMPONENT, name))
        added = {"metadata": {"annotations": controls | {"other": "1"}}}
        api.patch(COMPONENT, name, added, manager="kubectl-annotate")
    app.publish(*children("2h"))
    for name in policies:
        eventually(lambda name=name: api.get(COMPONENT, name)["spec"]["timeout"] == "2h")
        left = api.get(COMPONENT, name)["metadata"]["annotations"]
        assert controls.items() <= left.items() and "other" not in left


def test_edits_stay_under_the_other_policies(api, app, start):
    options = {
        "once": {"reconcile-policy": "once"},
        "replace": {"update-policy": "replace"},
        "recreate": {"update-policy": "recreate"},
    }
    start()
    app.deploy(*(config_map(name, options=each) for name, each in options.items()))
    app.wait("Ready")
    for name in options:
        api.patch(CONFIG_MAP, name, {"data": {"v": "edited"}})
    app.pass_once()
    assert [app.value(name) for name in options] == ["edited"] * 3


def test_a_paused_dependent_is_neither_repaired_nor_updated_nor_pruned(api, app, start):
    start()
    app.deploy(config_map("a"))
    app.wait("Ready")
    api.annotate(CONFIG_MAP, "a", {"holdfast.dev/paused": "true"})
    api.patch(CONFIG_MAP, "a", {"data": {"v": "edited"}})
    app.wait("Ready", "is left alone")
    app.update(config_map("a", "2"))
    app.publish(config_map("b"))
    app.wait("Processing", "it is not deleted while it has holdfast.dev/paused")
    app.update(config_map("a", "3"))
    assert app.value("a") == "edited"
    api.annotate(CONFIG_MAP, "a", {"holdfast.dev/paused": None})
    app.wait_value("a", "3")


def test_an_autoscaler_keeps_its_replicas(api, app, start):
    ignoring = {"holdfast.dev/ignore-fields": "spec.replicas"}
    start()
    app.deploy(deployment("web", "1", ignoring))
    app.wait_image("1")
    api.patch(DEPLOYMENT, "web", {"spec": {"replicas": 7}}, "scale", manager="autoscaler")
    app.set_image("other")
    app.wait_image("1")
    app.publish(deployment("web", "2", ignoring))
    app.wait_image("2")
    assert api.get(DEPLOYMENT, "web")["spec"]["replicas"] == 7


def test_a_fight_is_reported_and_slowed_down(api, app, start):
    start()
    app.deploy(config_map("a"))
    for _ in range(6):
        app.wait_value("a", "1")
        api.patch(CONFIG_MAP, "a", {"data": {"v": "theirs"}}, manager="rival")
    app.wait("Ready", "keeps being changed back (rival changed data.v)")
    api.wait_event("app", "DriftFight")


def test_what_may_not_be_watched_is_polled(api, app, start, proxy):
    proxy.inject(r"GET .*/(configmaps|secrets)\?", status=403)
    start(via=proxy, config={"pollInterval": "200ms"})
    app.secret("values", values="v: first")
    app.deploy(config_map("a", "{{ .v }}"), valuesFrom=[{"name": "values"}])
    app.wait("Ready", "configmaps, secrets may not be watched, and are polled")
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "first")
    app.secret("values", values="v: second")
    app.wait_value("a", "second")


def deploy_a_reader(api, app, start, proxy):
    """Deploy a Component that takes a value from the ConfigMap `given`."""
    start(via=proxy, config={"pollInterval": "200ms"})
    api.create(CONFIG_MAP, "given", data={"k": "1"})
    reference = {"kind": "ConfigMap", "name": "given", "key": "k", "targetPath": "v"}
    app.deploy(manifest(SECRET, "a", stringData={"v": "{{ .v }}"}), valuesFrom=[reference])
    app.wait("Ready")


def test_polling_begins_each_time_that_a_watch_is_refused(api, app, start, proxy):
    deploy_a_reader(api, app, start, proxy)

    def change(revision):
        api.patch(CONFIG_MAP, "given", {"data": {"k": str(revision)}})
        app.wait("Ready", revision=revision)

    for revision in (2, 4):
        eventually(lambda: proxy.open_watches("configmaps"), "they are watched")
        change(revision)
        refusal = proxy.inject(r"GET .*/configmaps\?", status=403)
        proxy.cut_watches("configmaps")
        eventually(lambda refusal=refusal: refusal.hits > 2, "the watch is refused")
        change(revision + 1)
        refusal.lift()


def test_polling_begins_when_the_watch_of_secrets_is_refused(api, app, start, proxy):
    start(via=proxy, config={"pollInterval": "200ms"})
    app.secret("values", values="v: first")
    app.deploy(config_map("a", "{{ .v }}"), valuesFrom=[{"name": "values"}])
    app.wait("Ready")
    eventually(lambda: proxy.open_watches("secrets"), "they are watched")
    proxy.inject(r"GET .*/secrets\?.*watch", status=403)
    proxy.cut_watches("secrets")
    app.wait("Ready", "secrets may not be watched, and are polled")
    app.secret("values", values="v: second")
    app.wait_value("a", "second")


def test_polling_goes_on_after_another_failure_between_two_refusals(api, app, start, proxy):
    listing = r"GET .*/configmaps\?"
    deploy_a_reader(api, app, start, proxy)
    eventually(lambda: proxy.open_watches(f"{api.namespace}/configmaps"), "they are watched")
    refusal = proxy.inject(listing, status=403)
    proxy.cut_watches("configmaps")
    app.wait("Ready", "are polled")
    outage = proxy.inject(listing, status=500)
    refusal.lift()
    eventually(lambda: "polled" not in app.wait("Ready")["conditions"][0]["message"], "it stops")
    proxy.inject(listing, status=403)
    outage.lift()
    api.patch(CONFIG_MAP, "given", {"data": {"k": "2"}})
    app.wait("Ready", revision=2)


def test_placeholders_that_others_fill_in_are_not_defended(api, app, start):
    def objects(value):
        web = deployment("web", value)
        web["spec"]["template"]["spec"]["containers"][0] |= {"workingDir": "", "args": []}
        lone = manifest(CONFIG_MAP, "lone", data={"ca": ""})
        lone["metadata"]["labels"] = {"v": value}
        return lone, manifest(CONFIG_MAP, "a", data={"v": value, "ca": ""}), web

    start()
    app.deploy(*objects("1"))
    app.wait_image("1")
    for name in ("a", "lone"):
        api.patch(CONFIG_MAP, name, {"data": {"ca": "filled"}}, manager="injector")
    filled = {"name": "web", "workingDir": "/a", "args": ["b"]}
    patch = {"spec": {"template": {"spec": {"containers": [filled]}}}}
    api.request(
        "PATCH", api.path(DEPLOYMENT, "web"), patch, "application/strategic-merge-patch+json"
    )
    app.pass_once()
    app.publish(*objects("2"))
    app.wait_image("2")
    app.pass_once()
    assert api.get(CONFIG_MAP, "a")["data"] == {"v": "2", "ca": "filled"}
    assert api.get(CONFIG_MAP, "lone")["data"] == {"ca": "filled"}
    (container,) = api.get(DEPLOYMENT, "web")["spec"]["template"]["spec"]["containers"]
    assert filled.items() <= container.items()


def test_two_components_that_both_take_an_object_say_so(api, app, start):
    start()
    app.deploy(config_map("a"), adoptionPolicy="Always")
    app.wait("Ready")
    app.deploy(config_map("a", "2"), name="rival", adoptionPolicy="Always")
    eventually(lambda: api.events("app", "DriftFight") or api.events("rival", "DriftFight"))
