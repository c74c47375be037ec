"""Sources that are no charts: plain YAML, kustomizations and Go templates."""

import json

import pytest
import yaml

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.files import list_files
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.deployed import P, config_map, deployment, files_of, manifest

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: out}\ndata:\n"


def printing(expression):
    return f"{HEAD}  v: {{{{ {expression} | toString | quote }}}}\n"


def test_every_function_gives_upstreams_result(render, api):
    api.create(CONFIG_MAP, "seen", metadata={"labels": {"a": "b"}}, data={"k": "found"})
    wanted = {
        ".text | upper": "HI",
        "add .number 1": "10000001",
        ".number": "10000000",
        ".nested.fromConfig": "default",
        ".nested.given": "spec",
        "name": "release",
        "namespace": api.namespace,
        "componentRevision": "1",
        "len componentDigest": "64",
        "component.Spec.Name": "release",
        "(component).Name": "app",
        "kubernetesVersion.Major": "1",
        'kubernetesVersion | toString | hasPrefix "v1."': "true",
        'semverCompare ">=1.30-0" (toString kubernetesVersion)': "true",
        'printf "%s" (kubernetesVersion) | hasPrefix "v1."': "true",
        "(kubernetesVersion).Major": "1",
        "(kubernetesVersion | toJson | fromJson).Major": "1",
        'list (fromYaml "[a, b]") (fromJson "[1, 2]") (mustFromYaml "- a")': "[[a b] [1 2] [a]]",
        'list (fromYaml "a") (fromYaml "1.5") (fromJson "false")': "[a 1.5 false]",
        'fromYaml ""': "map[]",
        "gt (len apiResources) 10": "true",
        'readFile "data/a.txt" | toString': "A {b}\n",
        'print "data/" "b.txt" | readFile | b64enc': "Qg==",
        'readFile "../common/c.txt"': "C",
        'list (existsFile "data/a.txt") (existsFile "no")': "[true false]",
        'listFiles "data/*.txt" | join ","': "data/a.txt,data/b.txt",
        'include "greet" "you"': "hello you",
        'tpl "{{ name }}-{{ .text }}" .': "release-hi",
        'required "needed" .text': "hi",
        'dict "a" 1 | toYaml | trim': "a: 1",
        '(fromYaml "a: b").a': "b",
        '(mustFromYaml "a: b").a': "b",
        '(fromJson `{"a": "b"}`).a': "b",
        'fromJsonArray "[1, 2]" | len': "2",
        'fromYamlArray "[a]" | first': "a",
        'dict "a" 1 | mustToYaml | trim': "a: 1",
        "list (bitwiseAnd 12 10) (bitwiseOr 12 10) (bitwiseXor 12 10)": "[8 14 6]",
        "list (bitwiseShiftLeft 2 3) (bitwiseShiftRight 1 8)": "[12 4]",
        'parseIPv4Address "10.0.0.255" | add 1 | formatIPv4Address': "10.0.1.0",
        '(lookup "v1" "ConfigMap" namespace "seen").data.k': "found",
        '(mustLocalLookup "v1" "ConfigMap" namespace "seen").data.k': "found",
        'lookup "v1" "ConfigMap" namespace "absent" | empty': "true",
        'lookupList "v1" "ConfigMap" namespace "a=b" | len': "1",
        '(lookupWithKubeConfig "v1" "ConfigMap" namespace "seen" .kubeconfig).data.k': "found",
    }
    lines = (f"  k{at}: {{{{ {text} | toString | quote }}}}\n" for at, text in enumerate(wanted))
    config = {
        "values": {"nested": {"fromConfig": "default", "given": "default"}},
        "includedFiles": ["../common"],
    }
    files = {
        "app/out.yaml": HEAD
        + "".join(lines)
        + '  missing: "{{ .nothing | default `` }}"\n  version: {{ kubernetesVersion }}',
        "app/_helpers.tpl": '{{ define "greet" }}hello {{ . }}{{ end }}',
        "app/.component-config.yaml": yaml.safe_dump(config),
        "app/.component-ignore": "data/\n",
        "app/data/a.txt": "A {b}\n",
        "app/data/b.txt": "B",
        "app/data/ignored.yaml": "{{ fail `ignored` }}",
        "common/c.txt": "C",
    }
    values = {"text": "hi", "number": 10_000_000, "nested": {"given": "spec"}}
    values["kubeconfig"] = api.plane.kubeconfig.read_text()
    data = render(files, path="./app/", name="release", values=values)["out"]["data"]
    assert {text: data[f"k{at}"] for at, text in enumerate(wanted)} == wanted
    assert (data["missing"], data["version"]) == (
        "",
        api.request("GET", "/version").json()["gitVersion"],
    )


def test_values_are_data_and_never_template_text(render):
    nasty = '{{ fail "ran" }} ` " \\ }} \n é \U0001f600 \x7f ${x}'
    files = {"out.yaml": HEAD + "  v: {{ toJson . | b64enc }}"}
    values = {"a": nasty, nasty: [None, 1.5, True, {}]}
    encoded = render(files, values=values)["out"]["data"]["v"]
    assert json.loads(yaml.safe_load(f"!!binary {encoded}")) == values


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ('{{ env "HOME" }}', '"env" not defined'),
        ('{{ expandenv "$HOME" }}', '"expandenv" not defined'),
        ('{{ getHostByName "localhost" }}', "getHostByName: Holdfast does not offer"),
        ('{{ readFile "../../component.yaml" }}', "neither under spec.path"),
        ('{{ readFile "../secret.txt" }}', "neither under spec.path"),
        ('{{ required "set the colour" .colour }}', "set the colour"),
        ('{{ .colour | required (print "set the " name) | upper }}', "set the app"),
        ('{{ fail "no way" }}', "no way"),
        ('{{ printf "no %s" "way" | fail }}', "no way"),
        ('{{ parseIPv4Address "x" }}', "no IPv4 address"),
        ("{{ nosuch 1 }}", '"nosuch" not defined'),
        ("{{ .a.b.c }}", "nil pointer"),
        ('{{ mustLookup "v1" "Secret" "default" "absent" }}', "does not exist"),
        ('{{ fromYaml "a: [" }}', "fromYaml"),
        ("{{ if }}", "missing value for if"),
    ],
)
def test_an_error_names_the_users_file_and_line(refusal, template, complaint):
    files = {"app/sub/bad.yaml": f"# one\n# {{{{ name }}}}\n{template}\n", "secret.txt": "s"}
    errors = refusal(files, path="app")
    assert "app/sub/bad.yaml:3: " in errors and complaint in errors
    assert "holdfast." not in errors and "/tmp" not in errors


def test_suffix_delimiters_and_included_kustomizations(render):
    config = {
        "TemplateSuffix": ".tpl",
        "leftTemplateDelimiter": "<%",
        "rightTemplateDelimiter": "%>",
        "includedKustomizations": ["../base"],
    }
    files = {
        "app/.component-config.yaml": yaml.safe_dump(config),
        "app/kustomization.yaml.tpl": "namePrefix: <% .x %>-\nresources: [../base, a.yaml, b.yaml]",
        "app/a.yaml.tpl": yaml.safe_dump(config_map("a", "{{ kept }} <%- .x | upper %>")),
        "app/b.yaml": yaml.safe_dump(config_map("b", "<% kept %>")),
        "base/c.yaml": printing(".x"),
    }
    objects = render(files, path="app", values={"x": "p"})
    assert {name: each["data"]["v"] for name, each in objects.items()} == {
        "p-a": "{{ kept }}P",
        "p-b": "<% kept %>",
        "p-out": "p",
    }


@pytest.mark.parametrize(
    ("kustomization", "complaint"),
    [
        ("resources: [../absent]", "there is no '../absent'"),
        ("resources: [../base]", "base/kustomization.yaml: '../../component.yaml' is remote or"),
        ("resources: [../../../x]", "outside the artifact"),
        ("resources: ['http://127.0.0.1:1/x.yaml']", "remote"),
        ("Resources: ['127.0.0.1/org/repo']", "Remote bases are refused"),
        ("configMapGenerator: [{name: a, files: [k=/x]}]", "outside the artifact"),
        ("generators: [plugin.yaml]", "the plugin Run is refused"),
        ("helmCharts: [{name: a}]", "helmCharts is refused"),
        ("resources: [broken.yaml]", "app/broken.yaml:2"),
        ("resourcez: []", "resourcez"),
    ],
)
def test_kustomize_reaches_nothing_but_the_artifact(refusal, kustomization, complaint):
    files = {
        "app/kustomization.yaml": kustomization,
        "app/plugin.yaml": "{apiVersion: example.com/v1, kind: Run, metadata: {name: a}}",
        "app/broken.yaml": "a: b\n  c: d: e\n",
        "base/kustomization.yaml": "resources: [../../component.yaml]",
    }
    assert complaint in refusal(files, path="app")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("built_by", ["nothing", "kustomize", "template"])
def test_files_from_windows_give_the_same_objects(render, encoding, built_by):
    text = f"---\n---\n{HEAD}  day: 2026-01-02\n  text: |\n    é\n    b\n"
    files = {"out.yaml": text + ("# {{ 1 }}\n" if built_by == "template" else "")}
    if built_by == "kustomize":
        files["kustomization.yaml"] = "resources:\n- out.yaml\n"
    saved = {name: each.replace("\n", "\r\n").encode(encoding) for name, each in files.items()}
    assert render(saved)["out"]["data"] == {"day": "2026-01-02", "text": "é\nb\n"}


@pytest.mark.parametrize(
    ("template", "limits", "complaint"),
    [
        ("{{ range until 99999 }}{{ range until 99999 }}{{end}}{{end}}", {"timeout": "1s"}, "1s"),
        ('{{ repeat 99999 "# x" }}', {"maxOutput": "64Ki"}, "rendering.maxOutput"),
        ('{{ repeat 900000000 "x" | len }}', {"maxMemory": "512Mi"}, "rendering.maxMemory"),
        ("{{ 1 }}", {"helm": "no-such-helm"}, "no-such-helm is not installed"),
    ],
)
def test_a_render_has_limits(refusal, template, limits, complaint):
    assert complaint in refusal({"a.yaml": template}, config={"rendering": limits})


def test_post_build_substitutes_then_patches(render):
    untouched = config_map("raw", "${A}", {"disableSubstitution": "true"})
    files = files_of(
        config_map("a", "${A}-${B}-${C:=c}-${D:-}"), untouched, deployment("web", "app")
    )
    secret = manifest(SECRET, "vars", stringData={"A": "secret", "B": "secret"})
    add = [{"op": "add", "path": "/data/w", "value": "${A}"}]
    merge = manifest(CONFIG_MAP, "raw", data={"merged": "yes"})
    post_build = {
        "substitute": {"B": "inline"},
        "substituteFrom": [{"name": "vars"}],
        "patches": [
            {"patch": json.dumps(add), "target": {"kind": "ConfigMap", "name": "a"}},
            {"patch": yaml.safe_dump(merge)},
        ],
        "images": [{"name": "app", "newName": "mirror/app", "newTag": "2"}],
    }
    objects = render(files, given=[secret], postBuild=post_build)
    assert objects["a"]["data"] == {"v": "secret-inline-c-", "w": "${A}"}
    assert objects["raw"]["data"] == {"v": "${A}", "merged": "yes"}
    assert objects["raw"]["metadata"]["annotations"] == {f"{P}/disableSubstitution": "true"}
    assert objects["web"]["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror/app:2"


def test_values_merge_in_upstreams_order_and_stay_out_of_errors(render, refusal):
    first = manifest(SECRET, "a", stringData={"values.yaml": "{m: {a: 1, b: 1, c: 1}, l: [1, 2]}"})
    second = manifest(SECRET, "b", stringData={"own": "{m: {b: 2, c: 2}, l: [3], p: hunter2-x}"})
    spec = {"valuesFrom": [{"name": "a"}, {"name": "b", "key": "own"}], "values": {"m": {"c": 3}}}
    out = render({"a.yaml": printing("list .m .l | toJson")}, given=[first, second], **spec)
    assert json.loads(out["out"]["data"]["v"]) == [{"a": 1, "b": 2, "c": 3}, [3]]
    assert "hunter2" not in refusal({"a.yaml": "{{ fail .p }}"}, given=[first, second], **spec)


def test_a_config_map_with_values_is_watched(api, app, start):
    reference = {"kind": "ConfigMap", "name": "given", "key": "k", "targetPath": "a"}
    start()
    app.deploy(
        files={"a.yaml": printing(".a | default 0")}, valuesFrom=[reference | {"optional": True}]
    )
    app.wait("Ready", revision=1)
    api.create(CONFIG_MAP, "given", data={"k": "007"})
    app.wait("Ready", revision=2)
    assert app.value("out") == "007"


def test_an_overlay_names_bases_and_files_anywhere_in_the_artifact(render):
    def labeller(path):
        return yaml.safe_dump(
            {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}}
            | {"path": path}
        )

    generator = {"name": "made", "envs": ["../../common/a.env"], "files": ["../../common/b.txt"]}
    overlay = {
        "resources": ["../../base", "../../common/single.yaml"],
        "components": ["../../extra"],
        "configMapGenerator": [generator | {"options": {"disableNameSuffixHash": True}}],
        "transformers": ["../../common/plugin.yaml"],
    }
    files = {
        "overlays/prod/kustomization.yaml": yaml.safe_dump(overlay),
        "overlays/broken/a.yaml": "{{ never run",
        "base/kustomization.yaml": "resources: [../deep, web]",
        "base/web/kustomization.yaml": "resources: [../web.yaml]",
        "base/web.yaml": yaml.safe_dump(config_map("web")),
        "deep/kustomization.yaml": "resources: [out.yaml]",
        "deep/out.yaml": printing(".x"),
        "extra/kustomization.yaml": "{kind: Component, patches: [{path: ../common/patch.yaml}]}",
        "common/single.yaml": yaml.safe_dump(config_map("single", "x-{{ .x }}")),
        "common/patch.yaml": yaml.safe_dump(config_map("web", "patched")),
        "common/plugin.yaml": labeller("../../common/more.yaml"),
        "common/more.yaml": yaml.safe_dump(manifest(CONFIG_MAP, "web", data={"w": "more"})),
        "common/a.env": "a=1",
        "common/b.txt": "2",
        "common/unused.yaml": "{{ never run",
    }
    objects = render(files, path="overlays/prod", values={"x": "given"})
    assert {name: each["data"] for name, each in objects.items()} == {
        "web": {"v": "patched", "w": "more"},
        "out": {"v": "given"},
        "single": {"v": "x-given"},
        "made": {"a": "1", "b.txt": "2"},
    }


def test_without_templating_actions_stay_text(render, refusal):
    text = "{{ .Status }} {{ $labels.instance }} {{ .CommonLabels.alertname }} {{pod}}"
    files = {
        "app/kustomization.yaml": "resources: [a.yaml, ../b.yaml]",
        "app/a.yaml": yaml.safe_dump(config_map("a", text)),
        "b.yaml": yaml.safe_dump(config_map("b", text)),
    }
    objects = render(files, path="app", templating="Disabled")
    assert [each["data"]["v"] for each in objects.values()] == [text, text]
    assert "set spec.templating: Disabled" in refusal(files, path="app")


async def test_an_action_without_a_value_is_an_error(warnings_of):
    files = {"rules.yaml": yaml.safe_dump(config_map("a", "is {{ .Status }}")), "a.md": "{{ .a }}"}
    with pytest.raises(ComponentError, match=r"of rules\.yaml: .*spec\.templating: Disabled"):
        await warnings_of(files)
    assert await warnings_of(files, values={"Status": "up"}) == ()
    (warning,) = await warnings_of(files, values={"Status": "up"}, templating="Disabled")
    assert "values are not used" in warning


def test_a_chart_among_other_files_is_pointed_out(refusal):
    files = {"README.md": "", "charts/demo/Chart.yaml": "name: demo"}
    assert "set spec.path: charts/demo" in refusal(files)


async def test_one_error_lists_the_files_that_print_missing_values(warnings_of):
    actions = {
        "a": '"{{ range .Alerts }}{{ .summary }}{{ end }}"',
        "b": "{{ .Status | quote }}",
        "c": """'{{ .Value | printf "%.2f" }}'""",
        "d": '"{{ range list (dict "a" "x.y") }}{{ .a }}{{ end }} {{ print " .b" }} <nil>"',
    }
    files = {f"{name}.yaml": f"{HEAD}  v: {text}\n" for name, text in actions.items()}
    with pytest.raises(ComponentError, match=r"^line 5 .* of b\.yaml.*, line 5 .* of c\.yaml "):
        await warnings_of(files)
    (warning,) = await warnings_of({name: files[name] for name in ("a.yaml", "d.yaml")})
    assert warning.startswith("a.yaml: ")


@pytest.mark.parametrize("action", [".Status | upper", 'index .Labels "a"', "len .Alerts"])
def test_a_function_that_fails_on_a_missing_value_points_to_templating(refusal, action):
    assert "set spec.templating: Disabled" in refusal({"a.yaml": printing(action)})


@pytest.mark.parametrize("order", ["../b, ../b/x, ../b/y", "../b/y, ../b/x, ../b"])
def test_a_nested_base_follows_the_nearest_configuration(render, order):
    files = {"o/kustomization.yaml": f"resources: [{order}]"}
    for folder in ("b", "b/x", "b/y"):
        files[f"{folder}/kustomization.yaml"] = "resources: [a.yaml]"
        files[f"{folder}/a.yaml"] = yaml.safe_dump(config_map(folder[-1], "is {{ .v }}"))
    files["b/.component-config.yaml"] = "values: {v: outer}"
    files["b/x/.component-config.yaml"] = "values: {v: own}"
    found = {name: each["data"]["v"] for name, each in render(files, path="o").items()}
    assert found == {"b": "is outer", "x": "is own", "y": "is outer"}


def test_a_failing_template_outside_the_path_matters_only_if_used(render, refusal):
    files = {
        "o/kustomization.yaml": "resources: [../b]",
        "b/kustomization.yaml": 'resources: [{{ "a.yaml" }}]',
        "b/a.yaml": printing('include "word" .'),
        "b/_helpers.tpl": '{{ define "word" }}helped{{ end }}',
        "b/README.md": "Use {{ $labels.x }}",
        "b/chart/templates/x.yaml": "{{ .Values.a.b }}",
    }
    assert render(files, path="o")["out"]["data"] == {"v": "helped"}
    included = {"o/.component-config.yaml": "includedKustomizations: [../b]"}
    assert "b/README.md:1" in refusal(files | included, path="o")
    files["b/kustomization.yaml"] = "resources: [a.yaml, chart/templates/x.yaml]"
    assert "b/chart/templates/x.yaml:1" in refusal(files, path="o")


def test_a_local_source_has_the_files_of_linked_folders_inside_it(tmp_path):
    for name in ("source/b/a.yaml", "source/o/x.yaml", "other/c.yaml"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for link, target in {"o/b": "../b", "b/loop": "../o", "o/out": "../../other"}.items():
        (tmp_path / "source" / link).symlink_to(target)
    listed = list_files(tmp_path / "source", "o")
    assert [name for name in listed if name.endswith(".yaml")] == ["o/b/a.yaml", "o/x.yaml"]
    assert {"o/b/loop", "o/out"} < set(listed), "a render that needs one of them must fail"


@pytest.mark.parametrize("path", ["p.yaml", "../p.yaml"])
def test_a_folder_of_transformers_has_paths_from_the_kustomization_that_names_it(render, path):
    plugin = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "t"}}
    files = {
        "o/kustomization.yaml": "{resources: [a.yaml], transformers: [t]}",
        "o/a.yaml": yaml.safe_dump(config_map("a")),
        "o/t/kustomization.yaml": "resources: [t.yaml]",
        "o/t/t.yaml": yaml.safe_dump(plugin | {"path": path}),
        "o/p.yaml": yaml.safe_dump(config_map("a", "p.yaml")),
        "p.yaml": yaml.safe_dump(config_map("a", "../p.yaml")),
    }
    assert render(files, path="o")["a"]["data"] == {"v": path}


def test_a_base_without_a_kustomization_and_a_packed_chart_are_explained(refusal):
    files = {"o/kustomization.yaml": "resources: [../d]", "d/a.yaml": HEAD}
    assert "d is named as a base, but has no kustomization.yaml" in refusal(files, path="o")
    assert "demo-1.0.0.tgz is packed" in refusal({"demo-1.0.0.tgz": b"\x1f\x8b"})


@pytest.mark.parametrize("action", [".pasword", ".pasword | quote", 'printf "%s" .pasword'])
def test_an_action_that_gives_no_value_is_an_error(refusal, action):
    files = {
        "a.yaml": f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\ntype: x{{{{ {action} }}}}"
    }
    told = refusal(files, values={"password": "hunter2"})
    assert "line 4 of the output of a.yaml" in told and "action gives no value" in told


def test_a_variable_without_a_value_is_named(refusal):
    files = files_of(config_map("a", "${DB_HOST:?must be set}"))
    told = refusal(files, postBuild={"substitute": {"OTHER": "1"}})
    assert "data.v: the variable DB_HOST has no value (must be set)" in told


async def test_no_function_hides_a_misspelt_value(warnings_of):
    actions = [
        *(".pasword | quote | b64enc", 'include "inner" . | b64enc', "tpl .url ."),
        *('printf "u:%s" .pasword | b64enc', "$.pasword | toString | b64enc", ".pasword | int"),
        *("toYaml .pasword | nindent 4", 'cat "a" .pasword', 'print "a" (toJson .pasword)'),
    ]
    helpers = {"_h.tpl": '{{ define "inner" }}u:{{ .pasword }}{{ end }}'}
    for action in actions:
        files = helpers | {"a.yaml": f"{HEAD}  v: {{{{ {action} }}}}\n"}
        values = {"url": "pg://u:{{ .pasword }}@db"}
        with pytest.raises(ComponentError, match="a template action gives no value"):
            await warnings_of(files, values=values)
        assert await warnings_of(files, values=values | {"pasword": "1"}) == ()
    with pytest.raises(ComponentError, match=r"of a\.yaml \(\.replcas\): "):
        await warnings_of({"a.yaml": HEAD + "  v: {{- .replcas | int }}"})
    guarded = (
        '{{ .a | int | default 3 }}{{ if eq (toString .a) "b" }}{{ end }}{{ (dict).a | empty }}'
    )
    assert await warnings_of({"a.yaml": f"{HEAD}  v: a{guarded}"}, values={"b": 1}) == ()
