"""What runs is kept up while no other revision can be deployed, and at little cost."""

import pytest

from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.artifacts import sha256, tarball
from tests.support.deployed import COMPONENT, config_map, deployment, files_of
from tests.support.waiting import eventually


def serve(web, *objects):
    packed = tarball(files_of(*objects))
    return {"httpRepository": {"url": web.serve("/app", packed, headers={"ETag": sha256(packed)})}}


def assert_repaired(api, app):
    api.patch(CONFIG_MAP, "a", {"data": {"v": "edited"}})
    api.delete(CONFIG_MAP, "b")
    for name in "ab":
        app.wait_value(name, "1")


def test_drift_is_repaired_while_the_source_is_down(api, app, start, web):
    service = start()
    app.create(sourceRef=serve(web, config_map("a"), config_map("b")))
    app.wait("Ready")
    web.serve("/app", status=404)
    assert_repaired(api, app)
    app.pass_once()
    app.wait("Error", "HTTP 404")
    assert_repaired(api, app)
    service.kill()
    start()
    assert_repaired(api, app)
    app.wait("Error", "HTTP 404", revision=1)


OBSTACLES = {
    "a broken render": (lambda app: app.publish(files={"all.yaml": "a: b: c"}), "all.yaml:1"),
    "an empty render": (lambda app: app.publish(files={"all.yaml": ""}), "renders no object"),
    "a missing Secret": (lambda app: app.api.delete(SECRET, "values"), "does not exist"),
    "a dependency": (lambda app: app.edit(dependencies=[{"name": "no"}]), "the dependency"),
    "a wanted revision": (lambda app: app.edit(revision="other"), "spec.revision is other"),
    "another namespace": (lambda app: app.edit(namespace="elsewhere", path="no"), "spec.path"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_drift_is_repaired_while_the_next_revision_is_held_up(api, app, start, obstacle):
    cause, message = OBSTACLES[obstacle]
    rerun = {"reconcile-policy": "on-object-or-component-change"}
    start()
    app.secret("values", values="{}")
    app.deploy(config_map("a"), config_map("b", options=rerun), valuesFrom=[{"name": "values"}])
    inventory = app.wait("Ready")["inventory"]
    cause(app)
    eventually(lambda: message in app.status()["conditions"][0]["message"], message)
    assert_repaired(api, app)
    status = app.pass_once()
    assert message in status["conditions"][0]["message"]
    assert [each["digest"] for each in status["inventory"]] == [e["digest"] for e in inventory]


def test_a_later_wave_is_repaired_but_not_updated_while_an_earlier_one_is_unready(api, app, start):
    def late(name, value="1"):
        return config_map(name, value, {"apply-order": 1})

    start()
    app.deploy(deployment("web"), late("a"), late("b"), late("c"))
    app.report_ready()
    app.wait("Ready")
    app.publish(deployment("web", "2"), late("a"), late("b"), late("c", "2"))
    app.wait("Processing", "waiting for", revision=2)
    assert_repaired(api, app)
    assert app.value("c") == "1"


@pytest.mark.parametrize("sticky", [False, True])
def test_a_status_event_costs_no_render_and_no_request_for_inputs(
    api, app, start, web, proxy, sticky
):
    service = start(via=proxy, config={"artifacts": {"pollInterval": "1h"}})
    app.secret("values", values="{}")
    source = serve(web, deployment("web"))
    app.create(sourceRef=source, valuesFrom=[{"name": "values"}], sticky=sticky)
    app.report_ready()
    app.wait("Ready")
    app.pass_once()

    def costs():
        secrets = len(proxy.seen("GET .*/secrets/"))
        return len(web.requests), service.metric("holdfast_renders_total"), secrets

    before = costs()
    for _ in range(10):
        api.patch(DEPLOYMENT, "web", {"status": {"availableReplicas": 0}}, "status")
        app.wait("Processing")
        app.report_ready()
        app.wait("Ready")
    assert costs() == before
    assert api.get(COMPONENT, "app")["status"]["revision"] == 1
