"""What a chart sees and may contain, through the real helm."""

import json

import yaml

from holdfast_sandbox.programs import find_program
from tests.support.api import SECRET
from tests.support.artifacts import tarball
from tests.support.deployed import chart, config_map, manifest


def showing(name, expressions):
    lines = (f"  k{at}: {{{{ {text} | quote }}}}\n" for at, text in enumerate(expressions))
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n{''.join(lines)}"


def shown(obj, expressions):
    return {text: obj["data"][f"k{at}"] for at, text in enumerate(expressions)}


def subchart(templates, **files):
    files = chart(templates, **files) | {
        "Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}"
    }
    return {"charts/sub-1.0.0.tgz": tarball({f"sub/{k}": v for k, v in files.items()})}


def test_capabilities_are_those_that_the_cluster_serves(render):
    wanted = {
        '.Capabilities.APIVersions.Has "policy/v1beta1"': "false",
        '.Capabilities.APIVersions.Has "policy/v1"': "true",
        '$.Capabilities.APIVersions.Has "apps/v1/Deployment"': "true",
        '(list $ | first).Capabilities.APIVersions.Has "batch/v1beta1"': "false",
        'has "extensions/v1beta1" .Capabilities.APIVersions': "false",
        '(dict "APIVersions" .Capabilities.APIVersions).APIVersions.Has "apps/v1"': "true",
        'tpl `{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}` .': "false",
        '.Capabilities.KubeVersion.GitVersion | hasPrefix "v1."': "true",
        ".Values.APIVersions": "mine",
    }
    files = chart({"a.yaml": showing("app", wanted)}) | subchart({"a.yaml": showing("sub", wanted)})
    values = {"APIVersions": "mine"}
    objects = render(files, values=values | {"sub": values})
    assert shown(objects["app"], wanted) == shown(objects["sub"], wanted) == wanted


def test_a_packaged_chart_needs_no_path_and_its_helmignore_spares_packed_subcharts(render):
    own = ['.Files.Get "a.txt"', '.Files.Get "docs/b"', '.Files.Get "in/top"', '.Files.Get "top"']
    files = chart({"a.yaml": showing("app", own)}) | dict.fromkeys(
        ["a.txt", "docs/b", "in/top", "top"], "x"
    )
    files |= subchart({"a.yaml": showing("sub", own[:1])}, **{"a.txt": "kept"})
    files[".helmignore"] = "# no rule\n*.txt\n*.tgz\ndocs/\n/top\n"
    objects = render({f"demo/{name}": content for name, content in files.items()})
    assert list(shown(objects["app"], own).values()) == ["", "", "x", ""]
    assert objects["sub"]["data"] == {"k0": "kept"}


def test_the_schema_names_the_path_and_reads_nothing_else(refusal, render, web, tmp_path):
    (never := tmp_path / "never.json").write_text("false")
    schema = {
        "$schema": web.serve("/draft", b"{}"),
        "$id": (address := web.serve("/own.json", b"false")),
        "$defs": {"count": {"type": "integer"}, "word": {"$id": "word.json", "pattern": "^x"}},
        "properties": {
            "replicaCount": {"$ref": f"{address}#/$defs/count"},
            "password": {"$ref": "word.json"},
            "file": {"$ref": never.as_uri()},
            "url": {"oneOf": [{"$ref": "other.json#/a"}, {"type": "integer"}]},
        },
    }
    text = {"values.schema.json": json.dumps(schema)}
    files = chart({"a.yaml": showing("app", [".Values.file"])}, **text) | subchart({}, **text)
    values = {"replicaCount": 2, "file": 1, "url": 1}
    assert render(files, values=values | {"sub": values})["app"]["data"] == {"k0": "1"}
    errors = refusal(
        files,
        given=[manifest(SECRET, "db", stringData={"values": "sub: {password: it's hunter2}"})],
        valuesFrom=[{"name": "db"}],
        values={"replicaCount": "two"},
    )
    assert "replicaCount" in errors and "password" in errors and "hunter2" not in errors
    assert web.requests == []


def test_a_helm_that_is_too_old_is_named_as_the_cause(refusal, tmp_path):
    old = tmp_path / "helm"
    old.write_text(
        f'#!/bin/sh\n[ "$1" = version ] && echo v3.14.4+g81c902a || {find_program("helm")} "$@"'
    )
    old.chmod(0o755)
    errors = refusal(chart({"a.yaml": "{{ newer }}"}), config={"rendering": {"helm": str(old)}})
    assert "helm v3.14.4 is too old: 3.17 or newer" in errors


async def test_what_is_left_out_or_unchecked_gives_a_warning(warnings_of):
    hooked = yaml.safe_dump(config_map("a", options={"helm.sh/hook": "pre-instal"}))
    files = chart({"a.yaml": hooked}, **{"values.schema.json": '{"$ref": "other.json"}'})
    unchecked, left_out = await warnings_of(files)
    assert unchecked.startswith("values.schema.json: values are not checked against other.json")
    assert "helm.sh/hook 'pre-instal' is unknown" in left_out
