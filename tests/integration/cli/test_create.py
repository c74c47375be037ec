"""holdfast create."""

import base64

import pytest
import yaml

from holdfast_cli.main import main
from tests.integration.sources.conftest import app, forge, start
from tests.support.api import Kind
from tests.support.crds import install_kind
from tests.support.deployed import BLUEPRINT, COMPONENT, config_map, deployment, files_of
from tests.support.waiting import eventually

__all__ = ["app", "forge", "start"]


@pytest.fixture
def export(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-cluster"))
    monkeypatch.chdir(tmp_path)

    def run(flags, name="app"):
        status = main(["create", name, *flags.split(), "--export"])
        out, errors = capsys.readouterr()
        return (status, errors) if status else list(yaml.safe_load_all(out))

    return run


def test_export_gives_a_component_that_the_cluster_takes(export, api, tmp_path):
    (tmp_path / "a").write_text("\ufeffa: {b: 1, c: on}\r\nd: 2001-01-01\r\n")
    (tmp_path / "b.json").write_text('{"a": {"b": 2}}', "utf-16")
    login, keys = {"secretRef": {"name": "s"}}, {"verify": {"secretRef": {"name": "k"}}}
    for at, (flags, spec) in enumerate(
        {
            "--helm https://example.com/c --chart p --version 6.x --values a --values b.json": {
                "sourceRef": {
                    "helm": {"repository": "https://example.com/c", "chart": "p", "version": "6.x"}
                },
                "values": {"a": {"b": 2, "c": True}, "d": "2001-01-01"},
            },
            "--git git@host:a --tag 1.10 --submodules --secret s --path p --service-account x": {
                "sourceRef": {
                    "git": {"url": "git@host:a", "tag": "1.10", "submodules": True, **login}
                },
                "path": "p",
                "serviceAccountName": "x",
            },
            "--git git@host:a --rollback-policy OnFailure --approval-policy Deletions "
            "--history-limit 3 --rollout-timeout 2m": {
                "sourceRef": {"git": {"url": "git@host:a"}},
                "rollbackPolicy": "OnFailure",
                "approvalPolicy": "Deletions",
                "historyLimit": 3,
                "timeout": "2m",
            },
            "--oci oci://host/a --insecure --verify k --interval 1m --target-namespace t": {
                "sourceRef": {
                    "oci": {"url": "oci://host/a", "insecure": True, "interval": "1m", **keys}
                },
                "namespace": "t",
            },
        }.items()
    ):
        *secrets, component = export(flags)
        if values := spec.pop("values", None):
            (secret,) = secrets
            assert yaml.safe_load(base64.b64decode(secret["data"]["values.yaml"])) == values
            spec["valuesFrom"] = [{"name": secret["metadata"]["name"]}]
        assert component["spec"] == spec == api.create(COMPONENT, f"app{at}", spec)["spec"]


def test_a_folder_becomes_a_blueprint_without_what_git_would_leave_out(export, tmp_path):
    for name in ("a.yaml", "d/b.yaml", ".git/config", ".DS_Store", ".a.yaml.swp", "logo.png"):
        (path := tmp_path / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"a: 1" if name.endswith("yaml") else b"\xff")
    blueprint, component = export("--dir app -n shop")
    lacking = {".git/holdfast-gaps.json": '{"logo.png":"binary"}'}
    assert blueprint["spec"]["files"] == {"a.yaml": "a: 1", "d/b.yaml": "a: 1"} | lacking
    assert blueprint["metadata"] == component["metadata"] == {"name": "app", "namespace": "shop"}
    assert component["spec"]["templating"] == "Disabled"
    (tmp_path / "app/d/.component-config.yaml").touch()
    assert export("--dir app --path d")[1]["spec"]["templating"] == "Enabled"
    (tmp_path / "app/binary").write_bytes(b"\xff")
    assert "binary:1: not UTF-8" in export("--dir app")[1]
    (tmp_path / "app/binary").write_bytes(bytes(1 << 20))
    assert "passes the 1 MiB of a Blueprint" in export("--dir app")[1]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--helm https://host", "--helm needs --chart"),
        ("--git https://host/a --chart c", "--chart does not go with --git"),
        ("--git https://host/a --tag a --branch b", "give only one"),
        ("--git https://host/a --interval soon", "is not a duration"),
        ("--git https://me:pw@host/a", "may hold no password"),
        ("--oci oci://host/a --semver newest", "range"),
        ("--helm https://me:pw@host --chart c", "cannot have a user"),
        ("--helm oci://me:pw@host --chart c", "cannot have a user"),
        ("--helm https://host --chart c --verify k", "verify needs an oci:// repository"),
        ("--oci oci://host/a:1", "belongs in its own field"),
        ("--oci oci://host/a --digest 1", "is not a digest"),
        ("--git https://host/a --commit abc", "whole hash"),
        ("--oci oci://host/a --verify=", "--verify is empty"),
        ("--git https://host/a --service-account=", "--service-account is empty"),
        ("--git https://host/a --history-limit 0", "from 1 to 100"),
        ("--git https://host/a --rollout-timeout soon", "spec.timeout"),
        ("--git https://host/a --timeout=-1s", "must not be negative"),
        ("--git https://host/a --include-ignored", "goes only with --dir"),
        ("--dir=", "--dir is empty"),
        ("--dir none", "is not a folder"),
        ("--dir . --values none", "--values none: No such file"),
    ],
)
def test_a_mistake_is_named_before_anything_is_made(export, flags, complaint):
    status, errors = export(flags)
    assert status == 2 and complaint in errors


def test_a_folders_lost_links_and_packed_charts_are_named(capsys, export, tmp_path):
    (folder := tmp_path / "app" / "charts").mkdir(parents=True)
    for name in ("a.yaml", "app/a.yaml"):
        (tmp_path / name).write_text("a: 1")
    for name, target in {"in": "../a.yaml", "out": "../../a.yaml", "broken": "broken"}.items():
        (folder / name).symlink_to(target)
    assert main(["create", "app", "--dir=app", "--export"]) == 0
    out, errors = capsys.readouterr()
    assert list(next(yaml.safe_load_all(out))["spec"]["files"])[1:] == ["a.yaml", "charts/in"]
    assert "left out: charts/out is a link" in errors and "charts/broken is a link" in errors
    (folder / "db-1.0.0.tgz").write_bytes(b"\x1f\x8b")
    assert "db-1.0.0.tgz is packed" in export("--dir app")[1]


def test_it_follows_to_the_end_and_updates_when_run_again(
    api, app, start, holdfast, forge, tmp_path
):
    def create(*flags):
        status, out, errors = holdfast("create", "app", *flags)
        return status, out + errors

    repository = forge.repository()
    commit = repository.commit(files_of(config_map("a")))
    git = f"--git={repository.url}", "--interval=1h"
    status, told = create(*git, "--timeout=300ms")
    assert status == 1 and "waiting for component-reconciler" in told
    start()
    app.edit(retryInterval="1h")
    status, told = create(*git)
    assert status == 0 and "updated" in told and f"Ready: main@sha1:{commit}" in told
    repository.commit({"all.yaml": "a: b: c"})
    status, told = create(*git)
    assert status == 1 and "has failed: all.yaml:1" in told and "Ready" not in told
    (folder := tmp_path / "app").mkdir()
    for name in "bc":
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config_map(name)))
    app.edit(sourceRef={"git": {"branch": "by-hand"}})
    assert create(f"--dir={folder}")[0] == 0
    assert [app.value(each) for each in "abc"] == [None, "1", "1"]
    (folder / "c.yaml").unlink()
    (folder / "web.yaml").write_text(yaml.safe_dump(deployment("web")))
    assert create(f"--dir={folder}", "--timeout=0")[0] == 0
    assert list(api.get(BLUEPRINT, "app")["spec"]["files"]) == ["b.yaml", "web.yaml"]
    assert api.get(COMPONENT, "app")["spec"]["retryInterval"] == "1h"


def test_an_update_is_one_write_or_none_and_an_old_verdict_does_not_count(
    api, app, holdfast, tmp_path, monkeypatch
):
    def create(*flags):
        return holdfast("create", "app", "--timeout=0", *flags)[0]

    (folder := tmp_path / "app").mkdir()
    (folder / "a.yaml").write_text("a: 1")
    assert create("--git=http://127.0.0.1:1/a", "--path=old") == create(f"--dir={folder}") == 0
    assert api.get(COMPONENT, "app")["metadata"]["generation"] == 2
    api.patch(COMPONENT, "app", {"status": {"observedGeneration": 2, "state": "Ready"}}, "status")
    monkeypatch.setattr("holdfast_cli.following._ECHO_GRACE", 0)
    assert create(f"--dir={folder}", "--timeout=100ms") == 1
    api.set_finalizers(COMPONENT, "app", ["example.com/hold"])
    api.delete(COMPONENT, "app")
    (folder / "a.yaml").write_text("a: 2")
    assert create(f"--dir={folder}") == 1
    assert api.get(BLUEPRINT, "app")["spec"]["files"] == {"a.yaml": "a: 1"}
    api.set_finalizers(COMPONENT, "app", [])


def test_doctor_and_create_say_when_the_crd_lacks_these_sources(api, holdfast, tmp_path):
    kind = "ComponentReconcilerConfiguration"

    def create(*flags):
        return holdfast("create", "app", *flags, "--timeout=0", kind=kind, config=config)

    def report(**options):
        return holdfast("doctor", "--service=component-reconciler", kind=kind, **options)[1]

    older = Kind(f"{api.namespace}.example.com/v1alpha1", "components", "Component")
    install_kind(api, older)
    config = {"watchedResources": {"components": {"apiVersion": older.api_version}}}
    eventually(lambda: "lacks the sources git, helm and oci" in report(config=config))
    assert "lacks the" not in report()
    status, _, errors = create("--git=http://127.0.0.1:1/a")
    assert status == 1 and "lacks the sources" in errors and not api.get(older, "app")
    (folder := tmp_path / "app").mkdir()
    (folder / "a.yaml").write_text("a: 1")
    status, _, errors = create(f"--dir={folder}")
    assert status == 0 and "is a template" in errors
    assert "templating" not in api.get(older, "app")["spec"]
    refused = [holdfast(e, "app", kind=kind, config=config) for e in ("history", "rollback")]
    for status, _, errors in (*refused, create(f"--dir={folder}", "--approval-policy=Manual")):
        assert status == 1 and "the fields for history" in errors
