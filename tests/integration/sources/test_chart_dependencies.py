"""A chart from git whose dependencies are not in its charts/."""

import json
import subprocess

import pytest
import yaml

from holdfast_sandbox.programs import find_program
from tests.support.deployed import COMPONENT, config_map, files_of, manifest


def chart_of(name, version, *dependencies, folder=""):
    about = {"apiVersion": "v2", "name": name, "version": version, "dependencies": dependencies}
    shown = config_map("{{ .Chart.Name }}", "{{ .Chart.Version }}")
    files = {"Chart.yaml": json.dumps(about), "templates/a.yaml": files_of(shown)["all.yaml"]}
    return {f"{folder or name}/{path}": text for path, text in files.items()}


@pytest.fixture
def helm(tmp_path):
    def run(*arguments):
        command = [find_program("helm"), *arguments]
        subprocess.run(
            command, cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True, capture_output=True
        )

    return run


@pytest.fixture
def publish(helm, web, tmp_path):
    def run(version):
        for name, text in chart_of("db", version).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        helm("package", "db", "--destination=published")
        helm("repo", "index", "published")
        for each in (tmp_path / "published").iterdir():
            url = web.serve(f"/{each.name}", each.read_bytes())
        return url.rpartition("/")[0]

    return run


@pytest.fixture
def versions(holdfast, tmp_path):
    """Of the charts that were rendered, by name; or else the error."""

    def run(repository):
        spec = {"sourceRef": {"git": {"url": repository.url}}, "path": "app"}
        (tmp_path / "app.json").write_text(json.dumps(manifest(COMPONENT, "app", spec=spec)))
        status, out, errors = holdfast("render", f"--filename={tmp_path / 'app.json'}")
        objects = yaml.safe_load_all(out)
        return errors if status else {e["metadata"]["name"]: e["data"]["v"] for e in objects}

    return run


def test_ranges_are_resolved_unless_helms_lock_has_pinned_them(forge, publish, helm, versions):
    repository = forge.repository()
    db = {"name": "db", "version": "1.x", "repository": publish("1.0.0")}
    local = {"name": "common", "version": "*", "repository": "file://../common"}
    repository.commit(
        chart_of("app", "0.1.0", db, db | {"alias": "second"}, local) | chart_of("common", "3.0.0")
    )
    helm("dependency", "update", repository.folder / "app")
    publish("1.1.0")
    others = {"app": "0.1.0", "common": "3.0.0"}
    assert versions(repository) == others | {"db": "1.1.0", "second": "1.1.0"}
    repository.git("add", "app/Chart.lock")
    repository.commit({})
    assert versions(repository) == others | {"db": "1.0.0", "second": "1.0.0"}
    repository.commit(chart_of("app", "0.1.0", db | {"version": "^1.1"}))
    assert "the dependency db of app: the lock file is out of date" in versions(repository)
    repository.commit(
        chart_of("db", "1.2.0", folder="app/charts/any") | chart_of("app", "0.1.0", db)
    )
    assert versions(repository) == {"app": "0.1.0", "db": "1.0.0"}
    repository.git("rm", "app/Chart.lock")
    repository.commit({})
    assert versions(repository) == {"app": "0.1.0", "db": "1.2.0"}


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("file://../../..", "is no chart in the artifact"),
        ("file:///etc", "is no chart in the artifact"),
        ("file://.", "form a cycle"),
        ("@stable", "its repository is no URL"),
    ],
)
def test_a_dependency_that_cannot_be_had_is_named(forge, versions, url, complaint):
    repository = forge.repository()
    repository.commit(chart_of("app", "0.1.0", {"name": "db", "version": "*", "repository": url}))
    errors = versions(repository)
    assert "the dependency db of app: " in errors and complaint in errors


def test_a_copy_in_charts_counts_only_at_the_version_that_is_asked_for(forge, publish, versions):
    repository = forge.repository()
    db = {"name": "db", "version": "2.0.0", "repository": publish("2.0.0")}
    outdated = chart_of("db", "1.0.0", folder="app/charts/db")
    repository.commit(chart_of("app", "0.1.0", db) | outdated)
    assert versions(repository) == {"app": "0.1.0", "db": "2.0.0"}
    repository.commit(chart_of("app", "0.1.0", db | {"repository": ""}))
    assert "it has 1.0.0 in charts/, not 2.0.0" in versions(repository)
    lock = json.dumps({"dependencies": [db | {"version": "1.0.0"}]})
    repository.commit(chart_of("app", "0.1.0", db) | {"app/Chart.lock": lock})
    assert "the lock file is out of date" in versions(repository)


@pytest.mark.parametrize("copy", ["db/Chart.yaml", "db-1.0.0.tgz"])
def test_a_sourceignore_that_leaves_out_the_copy_in_charts_is_named(forge, versions, copy):
    repository = forge.repository()
    files = {".sourceignore": "charts/", f"app/charts/{copy}": "{name: db, version: 1.0.0}"}
    repository.commit(chart_of("app", "0.1.0", {"name": "db", "version": "1.0.0"}) | files)
    assert f"db of app: app/charts/{copy} is left out by a .sourceignore" in versions(repository)
    repository.commit(chart_of("app", "0.1.0", {"name": "d", "version": "1.0.0"}))
    assert "d of app: it is not in charts/" in versions(repository)
