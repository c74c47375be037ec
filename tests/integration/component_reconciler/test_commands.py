from pathlib import Path

import yaml

from holdfast_cli.main import main
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.deployed import (
    BLUEPRINT,
    COMPONENT,
    chart,
    config_map,
    deployment,
    files_of,
    manifest,
)


def test_render_needs_no_cluster(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    spec = {"sourceRef": {"blueprint": {"name": "app"}}, "values": {"v": "given"}}
    blueprint = manifest(BLUEPRINT, "app", spec={"files": files_of(config_map("a", "{{ .v }}"))})
    file = tmp_path / "component.yaml"
    file.write_text(yaml.safe_dump_all([manifest(COMPONENT, "app", spec=spec), blueprint]))
    assert main(["render", "-f", str(file)]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["data"] == {"v": "given"}


def test_diff_shows_what_would_change_and_writes_nothing(api, app, start, holdfast):
    def secret(text):
        return manifest(SECRET, "s", stringData={"password": text})

    service = start()
    app.deploy(config_map("same"), config_map("changed"), config_map("old"), secret("first-secret"))
    app.wait("Ready")
    service.kill()
    assert holdfast("diff", "app")[:2] == (0, "")
    app.publish(
        config_map("same"), config_map("changed", "2"), config_map("new"), secret("next-one")
    )
    before = api.list(CONFIG_MAP), api.list(SECRET)
    status, out, _ = holdfast("diff", "app")
    assert sorted(each for each in out.splitlines() if each.startswith("# ")) == [
        f"# {action} {api.namespace}/{name}"
        for action, name in [
            ("change ConfigMap", "changed"),
            ("change Secret", "s"),
            ("create ConfigMap", "new"),
            ("prune ConfigMap", "old"),
        ]
    ]
    assert status == 1 and '+  v: "2"' in out and "***" in out
    assert not any(each in out for each in ("first-secret", "next-one", "Zmlyc3Q", "bmV4dC1vbm"))
    assert (api.list(CONFIG_MAP), api.list(SECRET)) == before
    app.create("broken")
    status, out, errors = holdfast("diff", "-A", limited=False)
    assert status == 2 and f"## Component {api.namespace}/app at generation:2" in out
    assert f"Blueprint {api.namespace}/broken does not exist" in errors


def test_why_shows_the_pin_and_release_leaves_the_objects(api, app, start, holdfast):
    service = start()
    app.deploy(deployment("web"), sticky=True, timeout="1h")
    app.wait("Processing", "waiting for")
    app.publish(deployment("web", "2"))
    status, out, _ = holdfast("why", "components.core.cs.sap.com/app")
    for wanted in (
        "revision 1 is generation:1",
        "pinned to generation:1",
        "waiting at the source: generation:2",
        "times out in ",
        f"not ready: Deployment {api.namespace}/web",
    ):
        assert wanted in " ".join(out.split())
    service.kill()
    api.delete(COMPONENT, "app")
    status, _, errors = holdfast("release", "component-reconciler", "--yes")
    assert status == 0, errors
    assert api.get(COMPONENT, "app") is None and api.finalizers(BLUEPRINT, "app") == []
    assert app.image() == "1"


def test_the_tutorial_renders_and_deploys(plane, api, app, start, holdfast):
    example = str(Path(__file__).parents[3] / "examples" / "tutorial.yaml")
    status, out, _ = holdfast("diff", "-f", example)
    assert status == 1 and f"# create ConfigMap {api.namespace}/hello" in out
    start()
    plane.kubectl("apply", "-n", api.namespace, "-f", example)
    app.wait("Ready", name="hello")
    assert holdfast("diff", "-f", example)[:2] == (0, "")
    app.edit("hello", values={"job": True})
    app.wait("Processing", "it has not completed", name="hello")
    plane.kubectl("delete", "-n", api.namespace, "-f", example)
    assert api.names(CONFIG_MAP) == []


def test_diff_of_files_masks_old_values_and_sees_no_change_in_the_same_source(
    plane, api, app, start, holdfast, tmp_path
):
    def diff(*objects):
        file.write_text(yaml.safe_dump_all(objects))
        return holdfast("diff", "-f", str(file), "--source", str(tmp_path / "source"))

    hook = config_map("hook", options={"helm.sh/hook": "pre-install,pre-upgrade"})
    files = chart(files_of(config_map("postgres", "{{ .Values.pw | urlquery }}"), hook))
    for name, text in files.items():
        (path := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    spec = {"sourceRef": {"blueprint": {"name": "app"}}, "valuesFrom": [{"name": "values"}]}
    component = manifest(COMPONENT, "app", {"holdfast.dev/allow-empty": "true"}, spec=spec)
    file = tmp_path / "component.yaml"
    start()
    app.secret("values", values="{pw: old/secret, db: postgres}")
    app.publish(files=files)
    plane.kubectl("apply", "-n", api.namespace, "-f", "-", stdin=yaml.safe_dump(component))
    app.wait("Ready")
    assert diff(component)[:2] == (0, "")
    status, out, _ = diff(
        component, manifest(SECRET, "values", stringData={"values": "pw: new-secret"})
    )
    assert status == 1 and f"# change ConfigMap {api.namespace}/postgres" in out
    assert "secret" not in out
    (tmp_path / "source" / "templates" / "all.yaml").unlink()
    status, _, errors = diff(manifest(COMPONENT, "app", spec=spec))
    assert status == 2 and "the source renders no object" in errors


def test_a_renders_warning_reaches_the_status_and_the_command(app, start, holdfast, tmp_path):
    first = start()
    app.deploy(config_map("rules", "is {{ range .Alerts }}firing{{ end }}"))
    app.wait("Ready", "spec.templating: Disabled")
    first.kill()
    start()
    assert "spec.templating: Disabled" in str(app.pass_once()["conditions"])
    file = tmp_path / "component.yaml"
    file.write_text(yaml.safe_dump(app.api.get(COMPONENT, "app")))
    status, out, errors = holdfast("render", "-f", str(file))
    assert status == 0 and "v: is" in out and "spec.templating: Disabled" in errors
