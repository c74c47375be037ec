"""A render fails if it uses what its artifact lacks, and is untouched if it does not."""

import json

import pytest
import yaml

from tests.support.artifacts import tarball
from tests.support.deployed import COMPONENT, chart, config_map, manifest
from tests.support.registry import Registry

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
A, B = (yaml.dump(config_map(name)) for name in "ab")


@pytest.fixture
def rendered(holdfast, tmp_path):
    """The data of the rendered objects by their names, or else the error."""

    def run(source, *flags, **spec):
        source = {"git": {"url": source.url}} if hasattr(source, "url") else source
        component = manifest(COMPONENT, "app", spec={"sourceRef": source, **spec})
        (tmp_path / "app.json").write_text(json.dumps(component))
        status, out, errors = holdfast("render", f"--filename={tmp_path / 'app.json'}", *flags)
        objects = yaml.safe_load_all(out)
        return errors if status else {obj["metadata"]["name"]: obj["data"] for obj in objects}

    return run


def reading(expression):
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: %s}}"
    return chart({"a.yaml": template % f"{{{{ {expression} | quote }}}}"})


def generating(file):
    generator = {"name": "a", "files": [file], "options": {"disableNameSuffixHash": True}}
    return {"kustomization.yaml": json.dumps({"configMapGenerator": [generator]})}


@pytest.mark.parametrize(
    "files",
    [
        reading('.Files.Get "seed.sql" | sha256sum'),
        reading('printf "%s.sql" "seed" | $.Files.Get | fromYaml'),
        reading('(.Files.Glob "*.sql").AsSecrets'),
        reading('.Files.Lines "seed.sql"'),
        generating("seed.sql"),
        {".component-config.yaml": "{}", "a.yaml": '{{ readFile "seed.sql" }}'},
    ],
)
@pytest.mark.parametrize(
    ("lacking", "told"),
    [
        ({"seed.sql": POINTER}, "seed.sql is in Git LFS"),
        ({"seed.sql": "text", ".sourceignore": "*.sql"}, "seed.sql is left out by a .sourceignore"),
    ],
)
def test_each_reader_of_a_lacking_file_names_it(forge, rendered, files, lacking, told):
    (repository := forge.repository()).commit(files | lacking)
    assert told in rendered(repository)


@pytest.mark.parametrize("files", [reading('.Files.Get "logo.png"'), generating("v=logo.png")])
def test_a_picture_is_deployed_and_what_is_unused_does_no_harm(forge, rendered, files):
    repository = forge.repository()
    (repository.folder / "README.md").symlink_to("gone.md")
    repository.commit(files | {"logo.png": "picture", "seed.sql": POINTER})
    assert rendered(repository) == {"a": {"v": "picture"}}


def test_a_folder_has_its_json_its_kustomizations_and_none_of_the_tools_files(forge, rendered):
    (repository := forge.repository()).commit(
        {
            "a.YAML": A,
            "c.json": json.dumps(config_map("c")),
            "dashboard.json": '{"panels": [{"apiVersion": "v1", "kind": "Panel"}]}',
            "web/kustomization.yaml": "{namePrefix: web-, resources: [b.yaml]}",
            "web/b.yaml": B,
            ".github/workflows/ci.yaml": "run: ${{ secrets.TOKEN }}",
        }
    )
    assert rendered(repository, templating="Enabled").keys() == {"a", "c", "web-b"}


@pytest.mark.parametrize("name", ["db.yaml", "shared", "conf.d", "example.com"])
def test_a_link_that_has_lost_its_target_is_named(forge, rendered, name):
    repository = forge.repository()
    (repository.folder / "prod").mkdir()
    (repository.folder / "prod" / name).symlink_to(f"../gone/{name}")
    repository.git("add", ".")
    repository.commit({"prod/a.yaml": A})
    assert f"prod/{name} is a link that leads nowhere" in rendered(repository, path="prod")
    assert f"{name} is a link" in rendered(repository, f"--source={repository.folder / 'prod'}")


@pytest.mark.parametrize(
    ("lacking", "told"),
    [
        ({"blobs/seed.sql": POINTER}, "c/files/more/seed.sql is in Git LFS"),
        ({"blobs/seed.sql": "a", "rules": "*.sql"}, "more/seed.sql is left out by a .sourceignore"),
    ],
)
def test_a_copy_lacks_what_its_original_does_through_any_links(forge, rendered, lacking, told):
    repository = forge.repository()
    links = {"c/files": "../common", "common/more": "../blobs", ".sourceignore": "rules"}
    for name, target in links.items():
        (repository.folder / name).parent.mkdir(exist_ok=True)
        (repository.folder / name).symlink_to(target)
    repository.git("add", ".")
    own = reading('.Files.Get "files/more/seed.sql"')
    others = {"rules": "", "blobs/other": ""}
    repository.commit({f"c/{name}": text for name, text in own.items()} | others | lacking)
    assert told in rendered(repository, path="c")


def test_an_array_of_manifests_is_not_passed_over(forge, rendered):
    (repository := forge.repository()).commit(
        {"a.yaml": A, "b.json": json.dumps([config_map("b")])}
    )
    assert "b.json" in rendered(repository)


def test_a_submodule_that_is_not_fetched_is_named_where_it_counts(forge, rendered):
    repository = forge.repository()
    commit = repository.commit({"app/a.yaml": A})
    settings = '[submodule "paid"]\npath = paid\nurl = ../private\nupdate = none\n'
    (repository.folder / ".gitmodules").write_text(settings)
    repository.git("add", ".gitmodules")
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},paid")
    repository.git("commit", "--message=submodule")
    fetching = {"git": {"url": repository.url, "submodules": True}}
    assert rendered(fetching, path="app").keys() == rendered(repository, path="app").keys() == {"a"}
    for path in ("", "paid/deploy"):
        assert "paid is a submodule; spec.sourceRef" in rendered(repository, path=path)
    assert "paid is a submodule with update = none" in rendered(fetching)


@pytest.mark.parametrize("rules", ["*.yaml\n!/deploy/", "*\n!/deploy/", "/**\n!/deploy/"])
def test_the_last_rule_of_a_sourceignore_wins(forge, rendered, rules):
    files = {".sourceignore": rules, "deploy/a.yaml": A, "other/b.yaml": B}
    (repository := forge.repository()).commit(files)
    assert rendered(repository).keys() == {"a"}


def test_a_layer_that_is_not_used_is_named(rendered, closing, tmp_path):
    registry, kind = closing(Registry(tmp_path)), "application/vnd.oci.image.layer.v1.tar+gzip"
    layers = (kind, tarball({"first/a.yaml": A})), (kind, tarball({"second/b.yaml": B}))
    registry.push_layers("app", "latest", *layers)
    source = {"oci": {"url": f"oci://{registry.host}/app", "insecure": True}}
    assert "second/b.yaml is in a further layer" in rendered(source)
    assert rendered(source, path="first").keys() == {"a"}
