"""holdfast create keeps what is secret in a Secret, and leaves out what git ignores."""

import base64
import json
import os
import subprocess

import pytest
import yaml

from holdfast_cli.main import main
from holdfast_cli.secret_files import secret_files
from holdfast_sandbox.programs import find_program
from tests.integration.sources.conftest import app, start
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.deployed import BLUEPRINT, BLUEPRINT_VERSION, COMPONENT, config_map, manifest
from tests.support.waiting import eventually

__all__ = ["app", "start"]

MAP = yaml.safe_dump(config_map("plain"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def secret(name, password):
    return yaml.safe_dump(manifest(SECRET, name, stringData={"password": password}))


def password(api, name):
    return base64.b64decode(api.get(SECRET, name)["data"]["password"]).decode()


def input_secrets(api):
    return api.list(SECRET, "fieldSelector=type%3Dholdfast.dev/inputs")


def in_clear(api):
    kinds = COMPONENT, BLUEPRINT, BLUEPRINT_VERSION, CONFIG_MAP
    return json.dumps([api.list(kind) for kind in kinds])


def create_again(api, kind, obj):
    """As a restore does: with a new UID, and without a status."""
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    metadata = {field: obj["metadata"][field] for field in kept if field in obj["metadata"]}
    fields = {k: v for k, v in obj.items() if k in ("spec", "data", "type", "immutable")}
    api.create(kind, obj["metadata"]["name"], metadata=metadata, **fields)


@pytest.fixture
def create(holdfast, tmp_path):
    """Deploys a folder with a Secret's manifest, and a template that gets one from the values."""

    def run(version, *flags):
        files = {
            "app/map.yaml": MAP,
            "app/literal.yaml": secret("literal", f"hunter2-file-{version}"),
            "app/templated.yaml": secret("templated", "{{ .password }}"),
            "values.yaml": f"password: hunter2-value-{version}",
        }
        write(tmp_path, files)
        source = f"--dir={tmp_path / 'app'}", f"--values={tmp_path / 'values.yaml'}"
        status, out, errors = holdfast("create", "app", *source, *flags)
        assert status == 0, errors
        return out + errors

    return run


def test_secrets_are_in_one_secret_through_updates_and_go_with_the_component(
    api, app, start, create, holdfast, tmp_path, monkeypatch
):
    def passwords():
        return password(api, "literal"), password(api, "templated")

    monkeypatch.setenv("PATH", str(find_program("helm").parent), prepend=os.pathsep)
    start()
    assert "kept in a Secret: literal.yaml, templated.yaml" in create(1)
    assert passwords() == ("hunter2-file-1", "hunter2-value-1")
    assert api.get(BLUEPRINT, "app")["spec"]["files"]["map.yaml"] == MAP
    create(2)
    create(2)
    assert passwords() == ("hunter2-file-2", "hunter2-value-2")
    assert app.status()["revision"] == 2 and "suspend" not in api.get(COMPONENT, "app")["spec"]
    assert len(input_secrets(api)) == 1 and "hunter2" not in in_clear(api)
    assert holdfast("diff", "app")[:2] == (0, "")
    (tmp_path / "export.yaml").write_text(create(3, "--export").partition("\nholdfast:")[0])
    rendered = holdfast("render", f"--filename={tmp_path / 'export.yaml'}")[1]
    assert "hunter2-file-3" in rendered and "hunter2-value-3" in rendered
    status, out, _ = holdfast("diff", f"--filename={tmp_path / 'export.yaml'}")
    assert status == 1 and "literal" in out and "hunter2" not in out
    assert holdfast("rollback", "app")[0] == 0
    assert passwords() == ("hunter2-file-1", "hunter2-value-1")

    app.create("thief", sourceRef={"blueprint": {"name": "app"}})
    app.wait("Pending", "by naming it in spec.valuesFrom", name="thief")
    app.remove()
    assert api.names(SECRET) == []
    assert (
        holdfast(
            "create",
            "app",
            "--git=http://127.0.0.1:1/a",
            "--timeout=0",
            f"--values={tmp_path / 'values.yaml'}",
        )[0]
        == 0
    )
    eventually(lambda: app.status().get("state"), "it has been seen, though it has no source")
    app.remove()
    assert api.names(SECRET) == []


def test_the_secret_outlives_a_restore_and_an_orphaning_and_cannot_be_swapped(
    api, app, start, create
):
    create(1, "--timeout=0")
    (stored,), component = input_secrets(api), api.get(COMPONENT, "app")
    assert "ownerReferences" not in stored["metadata"]
    api.delete(COMPONENT, "app")
    start()
    create_again(api, COMPONENT, component)
    app.edit(deletePolicy="Orphan")
    app.wait("Ready")
    app.remove()
    create_again(api, COMPONENT, component)
    app.wait("Ready")
    assert password(api, "templated") == "hunter2-value-1"

    api.delete(SECRET, stored["metadata"]["name"])
    stored["data"]["values.yaml"] = base64.b64encode(b"password: swapped").decode()
    create_again(api, SECRET, stored)
    app.wait("Error", "was changed")
    assert password(api, "templated") == "hunter2-value-1"


def test_values_replace_those_in_the_spec_and_others_entries_stay(api, app, holdfast, tmp_path):
    def create(*flags):
        assert (
            holdfast("create", "app", "--git=http://127.0.0.1:1/a", "--timeout=0", *flags)[0] == 0
        )
        return api.get(COMPONENT, "app")["spec"]

    theirs = [{"name": "theirs"}]
    app.create(values={"db": {"password": "old", "port": 1}}, valuesFrom=theirs)
    (tmp_path / "values.yaml").write_text("db: {password: new}")
    spec = create(f"--values={tmp_path / 'values.yaml'}")
    assert spec["values"] == {"db": {"port": 1}} and "suspend" not in spec
    assert spec["valuesFrom"] == [*theirs, {"name": input_secrets(api)[0]["metadata"]["name"]}]
    assert create()["valuesFrom"] == create()["valuesFrom"] == theirs
    assert input_secrets(api) == []
    (tmp_path / "values.yaml").write_text(f"a: {'x' * (1 << 20)}")
    status, _, errors = holdfast("create", "app", "--git=a:b", f"--values={tmp_path}/values.yaml")
    assert status == 2 and "1 MiB that a Secret holds" in errors


def test_running_it_again_moves_an_earlier_releases_values_out_of_the_spec(api, holdfast, tmp_path):
    spec = {
        "sourceRef": {"git": {"url": "http://127.0.0.1:1/a"}},
        "values": {"a": {"b": "hunter2"}},
    }
    path = f"{api.path(COMPONENT, 'app')}?fieldManager=holdfast-create"
    api.request(
        "PATCH", path, manifest(COMPONENT, "app", spec=spec), "application/apply-patch+yaml"
    )
    (tmp_path / "values.yaml").write_text("a: {b: hunter2}")
    flags = "--git=http://127.0.0.1:1/a", f"--values={tmp_path / 'values.yaml'}", "--timeout=0"
    assert holdfast("create", "app", *flags)[0] == 0
    assert "hunter2" not in in_clear(api)
    assert api.get(COMPONENT, "app")["metadata"]["generation"] == 2


def test_a_generators_inputs_are_deployed_but_not_in_clear(api, start, holdfast, tmp_path):
    generator = {"name": "made", "envs": ["db.conf"], "files": ["key"], "literals": ["a=hunter2"]}
    options = {"disableNameSuffixHash": True}
    kustomization = {"secretGenerator": [generator], "generatorOptions": options}
    files = {"db.conf": "password=hunter2-env\n", "key": "hunter2-ü\r\n"}
    write(tmp_path / "app", files | {"kustomization.yaml": yaml.safe_dump(kustomization)})
    start()
    assert holdfast("create", "app", f"--dir={tmp_path / 'app'}")[0] == 0
    assert password(api, "made") == "hunter2-env" and "hunter2" not in in_clear(api)
    assert base64.b64decode(api.get(SECRET, "made")["data"]["key"]).decode() == files["key"]


@pytest.mark.parametrize(
    "withheld",
    [
        {},
        {"a.json": '{"kind":"Secret"}'},
        {"a.yaml": "kind: List\nitems:\n- {kind: 'Secret'}"},
        {"a.yaml": "kind: {{ .kind }}\nstringData: {}"},
        {"templates/s.yaml": "kind: Secret", "values.yaml": "kind: a", "files/key": "a"},
        {"kustomization.yaml": "secretGenerator: [{files: [c.yaml]}]", "c.yaml": "kind: Config"},
        {"kustomization.yaml": "patches: [{target: {kind: Secret}}]", "patch.yaml": "- op: add"},
        {".env": "A=b", "d/prod.env": "A=b", "id": "-----BEGIN OPENSSH PRIVATE KEY-----"},
    ],
)
def test_which_files_count_as_secret(withheld):
    assert secret_files(withheld | {"map.yaml": MAP, "b.yml": "kind: SecretStore"}) == {*withheld}


def test_what_git_ignores_is_left_out_and_named(capsys, tmp_path, monkeypatch):
    def git(*arguments):
        subprocess.run(["git", *arguments], check=True, capture_output=True)

    def export(*flags, folder="app"):
        status = main(["create", "app", f"--dir={folder}", "--export", *flags])
        out, errors = capsys.readouterr()
        return status or set(next(yaml.safe_load_all(out))["spec"]["files"]), errors

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(find_program("git").parent), prepend=os.pathsep)
    names = "a", "x.parent", "tracked.parent", "excluded", "d/nested", "d/b", "sub/own", "sub/c"
    rules = {".gitignore": "*.parent\nbuild/", "app/d/.gitignore": "nested"}
    write(tmp_path, rules | {f"app/{name}": "a" for name in names} | {"build/a": "a"})
    (tmp_path / "app/link").symlink_to("d/nested")
    assert export()[0] == {*names, "d/.gitignore"} - {"d/nested"}  # its own rules count anywhere
    git("init")
    git("init", "app/sub")
    git("add", "--force", "app/tracked.parent")
    write(tmp_path, {".git/info/exclude": "excluded", "app/sub/.git/info/exclude": "own"})
    files, errors = export()
    assert files == {"a", "tracked.parent", "d/.gitignore", "d/b", "sub/c"}
    assert "left out what git ignores: excluded, link, x.parent, d/nested, sub/own" in errors
    assert export("--include-ignored") == ({*names, "d/.gitignore", "link"}, "")
    status, errors = export(folder="build")
    assert status == 2 and "--include-ignored" in errors
    monkeypatch.setenv("PATH", str(tmp_path))
    status, errors = export()
    assert status == 2 and "cannot ask git what it ignores" in errors
