"""Components that come from git, on the real service."""

import json

from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, chart, config_map, deployment, files_of
from tests.support.waiting import eventually

RERUN = {"reconcile-policy": "on-object-or-component-change"}


def in_folder(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def source(repository, **fields):
    return {"git": {"url": repository.url, "interval": "1h", **fields}}


def wait_commit(app, commit, name="app"):
    return app.wait("Ready", name=name, lastAppliedRevision=f"main@sha1:{commit}")


def test_commits_are_followed_and_an_outage_is_named_while_drift_is_repaired(
    api, app, start, forge
):
    repository = forge.repository()
    first = repository.commit(files_of(config_map("a", "{{ $labels.pod }}")))
    start()
    app.create(sourceRef=source(repository, interval="1s"))
    assert wait_commit(app, first)["lastAppliedDigest"] == f"sha1:{first}"
    assert app.value("a") == "{{ $labels.pod }}"
    wait_commit(app, repository.commit(files_of(config_map("a", "2"))))
    forge.login = "Bearer open-sesame"
    app.wait("Error", f"{repository.url}: it needs credentials")
    api.delete(CONFIG_MAP, "a")
    app.wait_value("a", "2")
    app.edit(sourceRef={"git": {"secretRef": {"name": "login"}}})
    app.wait("Pending", "login does not exist")
    app.secret("login", bearerToken="open-sesame")
    app.wait("Ready")


def test_a_commit_that_changes_none_of_its_objects_writes_none(app, start, forge, proxy):
    def versions():
        return [each["metadata"]["resourceVersion"] for each in app.api.list(CONFIG_MAP)]

    repository = forge.repository()
    random = config_map("random", "{{ randAlphaNum 9 }}")
    repository.commit(
        in_folder("chart", chart(files_of(random)))
        | {"overlay/kustomization.yaml": "resources: [../base]"}
        | {"base/kustomization.yaml": "resources: [all.yaml]"}
        | in_folder("base", files_of(config_map("hook", options=RERUN)))
    )
    service = start()
    for name in ("chart", "overlay"):
        app.create(name, sourceRef=source(repository), path=name)
        app.wait("Ready", name=name)
    before = versions()
    service.kill()
    service = start(via=proxy)
    for files, renders in [
        ({"README": "a", "chart/README.md": "a"}, 0),
        ({"base/notes.txt": "b"}, 1),
    ]:
        commit = repository.commit(files)
        for name in ("chart", "overlay"):
            app.pass_once(name)
            wait_commit(app, commit, name)
        assert service.metric("holdfast_renders_total", result="rendered") == renders
    assert (versions(), forge.count("fetch")) == (before, 3)
    assert not proxy.seen("(PATCH|PUT|POST|DELETE) .*/configmaps")
    repository.commit(in_folder("base", files_of(config_map("hook", "2", RERUN))))
    assert app.pass_once("overlay")["state"] == "Ready"
    assert app.value("hook") == "2"


def test_a_file_that_a_chart_may_read_counts(app, start, forge):
    repository = forge.repository()
    shown = files_of(config_map("a", "{{ .Files.Get `motd` }}"))
    repository.commit(chart(shown, motd="one"))
    start()
    app.create(sourceRef=source(repository))
    app.wait_value("a", "one")
    repository.commit({"motd": "two"})
    app.pass_once()
    app.wait_value("a", "two")


def test_sticky_dependencies_and_a_wanted_revision(api, app, start, forge):
    repository = forge.repository()
    first = repository.commit(
        in_folder("a", files_of(deployment("web"))) | in_folder("b", files_of(config_map("b")))
    )
    start()
    app.create(sourceRef=source(repository), path="a", sticky=True)
    app.wait("Processing", "waiting for")
    second = repository.commit(in_folder("a", files_of(deployment("web", "2"))))
    after = {"path": "b", "dependencies": [{"name": "app"}], "revision": f"main@sha1:{first}"}
    requested = {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}
    app.create("after", requested, sourceRef=source(repository, interval="2h"), **after)
    app.wait("Pending", f"the source is at revision main@sha1:{second}", name="after")
    app.edit("after", revision=None)
    app.wait("Pending", "is not ready", name="after")
    assert app.pass_once()["lastAttemptedRevision"] == f"main@sha1:{first}"
    app.report_ready()
    eventually(lambda: app.image().endswith("2"))
    assert app.value("b") is None
    app.report_ready()
    wait_commit(app, second, "after")
    third = repository.commit(in_folder("b", files_of(config_map("b", "3"))))
    app.pass_once("after")  # its dependency would not poll for another hour
    wait_commit(app, third, "after")


def test_templates_run_with_values_or_a_configuration_and_render_takes_git(
    holdfast, forge, tmp_path
):
    repository, template = forge.repository(), files_of(config_map("a", "{{ name }}"))
    repository.commit(
        in_folder("plain", template) | in_folder("set", template | {".component-config.yaml": ""})
    )
    specs = {
        "text": {"path": "plain"},
        "values": {"path": "plain", "values": {"a": 1}},
        "forced": {"path": "plain", "templating": "Enabled"},
        "configured": {"path": "set"},
    }
    header = {"apiVersion": COMPONENT.api_version, "kind": "Component"}
    documents = (
        header | {"metadata": {"name": name}, "spec": {"sourceRef": source(repository), **spec}}
        for name, spec in specs.items()
    )
    (tmp_path / "all.json").write_text("\n".join(map(json.dumps, documents)))
    status, out, errors = holdfast("render", f"--filename={tmp_path / 'all.json'}")
    assert status == 0, errors
    values = [line.split("v: ")[1] for line in out.splitlines() if " v: " in line]
    assert values == ["'{{ name }}'", "values", "forced", "configured"]


def test_a_render_is_not_reused_for_files_that_it_has_not_seen(app, start, forge):
    lone, outer = forge.repository("lone"), forge.repository("outer")
    lone.commit(in_folder("chart", chart(files_of(config_map("chart")))))
    inner = forge.repository("inner").commit(files_of(config_map("inner")))
    outer.git("update-index", "--add", "--cacheinfo", f"160000,{inner},sub")
    modules = '[submodule "sub"]\npath = sub\nurl = ../inner'
    outer.commit(files_of(config_map("outer")) | {".gitmodules": modules})
    app.create("lone", sourceRef=source(lone))
    app.create(sourceRef=source(outer))
    start()
    app.wait("Error", "sub is a submodule")
    app.edit(sourceRef={"git": {"submodules": True}})
    app.wait("Ready")
    app.edit(sourceRef={"git": {"submodules": False}})
    app.wait("Error", "sub is a submodule")
    assert app.value("inner") == "1"
    app.wait("Ready", name="lone")
    lone.commit(files_of(config_map("beside")) | {"kustomization.yaml": "resources: [all.yaml]"})
    app.pass_once("lone")
    app.wait_value("beside", "1")


def test_a_commit_to_other_files_does_not_retry_what_was_rolled_back(app, start, forge):
    repository = forge.repository()
    good = in_folder("app", files_of(config_map("a")))
    bad = in_folder("app", files_of(config_map("a", "2"), deployment("web")))
    first = repository.commit(good)
    start()
    app.create(sourceRef=source(repository, interval="1s"), path="app", rollbackPolicy="OnFailure")
    wait_commit(app, first)
    repository.commit(bad)
    app.wait("Processing/Processing", "waiting for", revision=2)
    app.turn_clock_forward(hours=2)
    app.wait("Error/RolledBack", rollbacks=1)
    repository.commit(bad | {"README.md": "news"})
    eventually(lambda: forge.count("fetch") == 3, "the commit is looked at")
    polls = forge.polls
    eventually(lambda: forge.polls > polls + 1, "it has been judged")
    app.wait("Error/RolledBack", revision=2, rollbacks=1)
    assert app.value("a") == "1"
    wait_commit(app, repository.commit(in_folder("app", files_of(config_map("a", "3")))))
