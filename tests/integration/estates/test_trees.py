"""Components that deploy Components, on the real service."""

import json
import subprocess

from holdfast_sandbox.services import installed
from tests.support.api import CONFIG_MAP, DEPLOYMENT
from tests.support.deployed import COMPONENT, chart, config_map, deployment, files_of, manifest
from tests.support.waiting import eventually


def results(app, name="root"):
    return [entry.get("result") for entry in app.status(name)["history"]]


def test_a_root_that_lists_itself_follows_prunes_and_is_deleted(api, app, start, estate, holdfast):
    root = estate.child("root", historyLimit=7)
    estate.commit(root=[root, estate.child("a"), config_map("old")], a=[config_map("a")])
    start()
    status, out, errors = holdfast("create", "root", f"--git={estate.url}", "--path=root")
    assert status == 0, (out, errors)
    assert api.get(COMPONENT, "root")["spec"]["historyLimit"] == 7 and app.value("a") == "1"
    tree = holdfast("tree", "root")[1]
    assert "shown above" in tree and f"── ConfigMap {api.namespace}/a: Current" in tree

    app.wait(
        "Ready", name="root", lastAppliedRevision=estate.commit(root=[root, estate.child("a")])
    )
    assert not app.value("old")
    assert holdfast("suspend", "root")[0] == 0 and holdfast("resume", "root")[0] == 0
    app.wait("Ready", name="root", lastAppliedRevision=estate.commit(root=[estate.child("a")]))
    assert not api.terminating(COMPONENT, "root")
    app.wait(
        "Ready", name="root", lastAppliedRevision=estate.commit(root=[root, estate.child("a")])
    )
    app.remove("root")
    assert api.names(COMPONENT) == [] and not app.value("a")


def test_a_childs_trouble_neither_blocks_nor_rolls_back_its_parent(
    api, app, start, estate, holdfast
):
    children = [estate.child("a"), estate.child("b")]
    estate.commit(root=[*children, config_map("old")], a=[config_map("a")], b=[config_map("b")])
    start()
    app.create("root", **estate.spec("root", rollbackPolicy="OnFailure", timeout="1h"))
    app.wait("Ready", name="root")
    api.patch(
        COMPONENT,
        "a",
        {"spec": {"suspend": True, "deletePolicy": "Orphan"}},
        manager="kubectl-patch",
    )
    app.wait("Ready", "it is suspended", name="root")

    broken, new = estate.child("broken", path="missing"), estate.child("new")
    revision = estate.commit(root=[*children, broken, new], new=[config_map("new")])
    app.wait("Error/Failed", "is not a folder", name="root", lastAppliedRevision=revision)
    app.wait_value("new", "1")
    assert app.value("old") and set(results(app)) == {"Ready"}  # it may have moved to that child
    assert (
        api.get(COMPONENT, "a")["spec"].items()
        >= {"suspend": True, "deletePolicy": "Orphan"}.items()
    )
    why = holdfast("why", "component/root")[1]
    assert f"Component {api.namespace}/broken: Error" in why and "holdfast resume a" in why
    assert "its spec comes from the source of" in holdfast("why", "component/broken")[1]
    app.wait("Error", "holdfast.dev/prune-in-use=2 prunes now", name="root")
    api.annotate(COMPONENT, "root", {"holdfast.dev/prune-in-use": "2"})
    api.wait_gone(CONFIG_MAP, "old")


def test_a_later_wave_waits_for_a_child_and_no_timeout_rolls_that_back(api, app, start, estate):
    estate.commit(root=[config_map("first")], slow=[deployment("web")])
    start()
    app.create(**estate.spec("root", rollbackPolicy="OnFailure"))
    app.wait("Ready")
    later = config_map("later", options={"apply-order": 1})
    estate.commit(root=[config_map("first"), estate.child("slow"), later])
    app.time_out(2)
    app.wait("Error/Timeout", "Component")
    assert not app.value("later") and "rollback" not in app.status()
    app.report_ready()
    app.wait("Ready")
    assert app.value("later") == "1"


def test_a_renamed_child_is_kept_until_its_successor_has_rendered(api, app, start, estate):
    estate.commit(root=[estate.child("old", path="a"), config_map("other")], a=[config_map("a")])
    start()
    app.create("root", **estate.spec("root"))
    app.wait("Ready", name="root")
    uid = api.uid(CONFIG_MAP, "a")
    estate.commit(root=[estate.child("new", path="typo")])
    app.wait("Error", "it may have been renamed to", name="root")
    app.wait(
        "Ready",
        name="root",
        lastAppliedRevision=estate.commit(root=[estate.child("new", path="a")]),
    )
    assert api.names(COMPONENT) == ["new", "root"] and api.uid(CONFIG_MAP, "a") == uid
    api.wait_gone(CONFIG_MAP, "other")


def test_without_waiting_only_earlier_waves_are_awaited(api, app, start):
    start()
    app.deploy(deployment("db"), deployment("web", options={"apply-order": 1}), wait=False)
    app.wait("Processing", "Deployment")
    assert api.names(DEPLOYMENT) == ["db"]
    app.report_ready("db")
    app.wait("Ready", f"Note: Deployment {api.namespace}/web")


def test_a_values_file_of_another_repository_is_polled_pinned_and_stored(
    api, app, start, forge, estate
):
    values = forge.repository("values")
    first = values.commit({"prod.yaml": "{v: one, image: '1'}"})
    objects = (
        config_map("a", "{{ .Values.v }}-{{ .Values.w }}"),
        config_map("r", "{{ randAlpha 9 }}"),
    )
    files = chart(files_of(*objects, deployment("web", "{{ .Values.image }}")))
    estate.repository.commit(files | {"local.yaml": "{v: local, w: local}"})
    remote = {"path": "prod.yaml", "git": {"url": values.url, "interval": "1s"}}
    wanted = [{"path": "local.yaml"}, {"path": "none.yaml", "optional": True}, remote]
    start()
    app.create(**estate.spec("", valuesFiles=wanted, sticky=True, rollbackPolicy="OnFailure"))
    app.wait_value("a", "one-local")

    def pinned():
        return app.status()["sourceRef"]["artifact"]["valuesRevisions"]

    second = values.commit({"prod.yaml": "{v: two, image: '1'}"})
    app.pass_once()
    assert pinned() == [f"main@sha1:{first}"]
    app.report_ready()
    app.wait_value("a", "two-local")
    app.wait("Ready")
    assert pinned() == [f"main@sha1:{second}"]
    random, third = app.value("r"), values.commit({"README": "nothing"})
    eventually(lambda: pinned() == [f"main@sha1:{third}"])
    number = app.wait("Ready")["revision"]
    assert app.value("r") == random

    values.commit({"prod.yaml": "{v: bad, image: '2'}"})
    app.time_out(number + 1)
    app.wait_value("a", "two-local")
    app.wait_image("1")
    app.report_ready()
    app.wait("Error/RolledBack")
    values.commit({"prod.yaml": "{v: mended, image: '1'}"})
    app.wait_value("a", "mended-local")
    forge.refusals["/values"] = 500, {}
    app.wait("Error", values.url)
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "mended-local")


def test_status_selects_shows_the_cluster_and_watches(plane, api, app, holdfast):
    app.create("here", {"labels": {"team": "a"}})
    app.create("there", kubeConfig={"secretRef": {"name": "prod"}})
    everything, chosen = holdfast("status")[1], holdfast("status", "-l", "team=a")[1]
    assert "CLUSTER" in everything and " prod " in everything
    assert "there" not in chosen and "here" in chosen
    assert holdfast("status", "-l", "a in (")[0] == 2
    command = [installed("holdfast"), "status", "-wojson", "-lteam=a", f"-n{api.namespace}"]
    with subprocess.Popen(
        [*command, f"--kubeconfig={plane.kubeconfig}"], stdout=subprocess.PIPE
    ) as watch:
        try:
            assert json.loads(watch.stdout.readline())["name"] == "here"
            api.delete(COMPONENT, "here")
            assert json.loads(watch.stdout.readline())["state"] == "Gone"
        finally:
            watch.kill()


def test_a_misspelt_field_of_a_nested_component_is_an_error(refusal):
    nested = manifest(COMPONENT, "a", spec={"sourceRef": {"blueprint": {"name": "a"}}, "pth": "a"})
    assert "Component a: spec.pth is not a field" in refusal(files_of(nested))
