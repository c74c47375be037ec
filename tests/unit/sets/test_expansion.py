"""From a template and rows to members."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import Key
from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.sets import Folders, Template, TemplateMetadata
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sets.expansion import Content, Expansion, checked_sources
from holdfast_component_reconciler.sets.folders import folders_in
from holdfast_component_reconciler.sets.variables import substituted

KEY, GIT = Key("ns", "shop"), {"git": {"url": "https://example.com/a", "branch": "main"}}


def content_of(*rows, name="shop-${set.env}", folders=(), **spec):
    template = Template(TemplateMetadata(name), {"sourceRef": GIT, **spec})
    return Content(template, tuple(map(tuple, rows)), folders=folders)


def expanded(content, commit="a" * 40):
    pin = Artifact("", f"sha1:{commit}", f"main@sha1:{commit}")
    pins = dict.fromkeys(checked_sources(KEY, content), pin)
    return Expansion.of(KEY, Content(content.template, content.rows, pins, content.folders))


def test_members_are_the_product_and_all_sources_are_pinned():
    files = [{"path": "${set.env}.yaml", "git": {"url": "https://example.com/b", "tag": "v1"}}]
    rows = [{"env": "dev"}, {"env": "prod"}], [{"app": "a"}, {"app": "b"}]
    expansion = expanded(content_of(*rows, name="${set.app}-${set.env}", valuesFiles=files))
    assert list(expansion.members) == ["a-dev", "a-prod", "b-dev", "b-prod"]
    spec = expansion.manifest(expansion.members["b-prod"])["spec"]
    assert spec["sourceRef"]["git"] == {"url": "https://example.com/a", "commit": "a" * 40}
    assert spec["valuesFiles"] == [
        {"path": "prod.yaml", "git": {"url": "https://example.com/b", "commit": "a" * 40}}
    ]


@given(st.text())
def test_a_value_stays_text(value):
    template = {"a": ["<${set.x}>", 1, None], "b": "$${set.x} ${OTHER} $$"}
    made = substituted(template, {"x": value}, "template")
    assert made == {"a": [f"<{value}>", 1, None], "b": "${set.x} ${OTHER} $$"}


@given(st.text("a1 :-#,{}[]'\"\n@./=&*!|>?", max_size=8))
def test_a_value_adds_no_field_to_a_patch(value):
    text = "a: ${set.x}\nb: {c: x${set.x}}\nd: '${set.x}'\n"
    template = {"spec": {"kustomize": {"patches": [{"patch": text}]}}}
    try:
        made = substituted(template, {"x": value}, "template")
    except ComponentError:
        assert not value.isalnum()
        return
    read = yaml.load(made["spec"]["kustomize"]["patches"][0]["patch"], yaml.BaseLoader)
    assert read == {"a": value, "b": {"c": f"x{value}"}, "d": value}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (content_of([{"env": "a"}], [{"env": "b"}]), "two generators give the variable env"),
        (content_of([{"env": "a"}], values={"${set.env}": 1}), "variables go only into values"),
        (content_of([{"env": "a"}], path="${set.env"), "without a name and a closing brace"),
        (content_of([{"env": "a"}], suspend=False), "use spec.suspend"),
        (content_of([{"env": "a"}], serviceAccountName=None), "serviceAccountName"),
        (content_of([{"env": "a", "as": ""}], serviceAccountName="${set.as}"), "is empty"),
        (content_of(*([{f"v{n}": str(at)} for at in range(1000)] for n in range(8))), "limit"),
    ],
)
def test_what_is_refused(content, told):
    with pytest.raises(ComponentError, match=told):
        checked_sources(KEY, content)


def test_an_earlier_revision_makes_a_new_member_only_if_it_can():
    rows = [{"env": "dev"}], [{"folder": "a", "path": "apps/a"}]
    name = "${set.folder}-${set.env}"
    earlier = expanded(content_of(*rows, name=name, folders=(1,), path="${set.path}"))

    def makes(row, folder, name=name, **spec):
        latest = expanded(
            content_of([row], [{"folder": folder, "path": f"apps/{folder}"}], name=name, **spec)
        )
        return earlier.as_member(*latest.members, latest)

    assert makes({"env": "prod"}, "a") and makes({"env": "prod"}, "a", timeout="1m")
    assert not makes({"env": "dev"}, "b")
    assert not makes({"env": "prod"}, "a", "renamed")
    assert not makes({"stage": "prod"}, "a", "a-prod")
    assert not makes({"env": "prod"}, "a", serviceAccountName="a-tenants")


def test_only_a_change_of_who_is_in_it_is_no_revision():
    def of(*rows, commit="a" * 40):
        return expanded(content_of(rows, path="${set.v}"), commit)

    dev, prod = {"env": "dev", "v": "1"}, {"env": "prod", "v": "1"}
    assert of(dev, prod).only_adds_or_removes(of(dev)) and of(dev).only_adds_or_removes(
        of(dev, prod)
    )
    assert not of(dev | {"v": "2"}, prod).only_adds_or_removes(of(dev))
    assert not of(dev, prod, commit="b" * 40).only_adds_or_removes(of(dev))


def test_folders(tmp_path):
    for name in ("apps/a/dev", "apps/b/dev", "apps/.c/dev", ".git/x/dev", "other/x"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "apps/README.md").touch()

    def paths(glob, *exclude):
        return [row["path"] for row in folders_in(tmp_path, Folders(glob, exclude))]

    assert paths("apps/*") == paths("./apps/*/") == paths("/apps/*") == ["apps/a", "apps/b"]
    assert paths("*/*/dev", "apps/b") == ["apps/a/dev"] and paths("none/*") == []
    for glob in ("../*", "apps/**", "/"):
        with pytest.raises(ComponentError, match="not a pattern"):
            paths(glob)
    gaps.record(tmp_path, {"apps/sub": gaps.Cause.SUBMODULE})
    assert paths("apps/*", "apps/sub") == ["apps/a", "apps/b"] and paths("other/*") == ["other/x"]
    with pytest.raises(ComponentError, match="apps/sub is a submodule"):
        paths("apps/*/dev")
